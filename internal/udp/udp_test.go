package udp_test

import (
	"bytes"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/udp"
)

func listen(t *testing.T, host string, o udp.Options) *udp.Socket {
	t.Helper()
	s, err := udp.Listen("udp://"+host+":0", o)
	if err != nil && host == "[::1]" {
		t.Skip("no IPv6 on loopback:", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func send(t *testing.T, s *udp.Socket, datagrams int) {
	t.Helper()
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(s.Address()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	for i := range datagrams {
		if _, err := conn.Write(bytes.Repeat([]byte{byte(i)}, 7824-i)); err != nil {
			t.Fatal(err)
		}
	}
}

// drain checks that the datagrams are send's, in order, and counts them.
func drain(t *testing.T, s *udp.Socket) (count int) {
	t.Helper()
	for batch := udp.NewBatch(); ; {
		s.Wait(50 * time.Millisecond)
		n, err := s.Receive(batch)
		if err != nil {
			t.Fatal(err)
		}
		if n == 0 {
			return count
		}
		for i := range n {
			age := batch.Age(i, time.Now())
			want := bytes.Repeat([]byte{byte(count)}, 7824-count)
			if !bytes.Equal(batch.Datagram(i), want) || age <= 0 || age > time.Hour {
				t.Fatalf("datagram %d has %d bytes, and is %v old", count, len(batch.Datagram(i)), age)
			}
			count++
		}
	}
}

func TestEveryDatagramIsReceivedInOrderOrCountedAsDropped(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		t.Run(host, func(t *testing.T) {
			s := listen(t, host, udp.Options{BufferBytes: 200000})
			send(t, s, 200)
			if got := drain(t, s); got == 0 || got == 200 || got+int(s.Drops()) != 200 || s.BufferBytes() != 200000 {
				t.Errorf("%d received and %d dropped, with a buffer of %d", got, s.Drops(), s.BufferBytes())
			}
			batch := udp.NewBatch()
			if n := testing.AllocsPerRun(10, func() { _, _ = s.Receive(batch) }); n != 0 {
				t.Errorf("%v allocations a batch", n)
			}
		})
	}
}

func TestAMulticastGroupIsJoinedOnTheNamedInterface(t *testing.T) {
	s := listen(t, "239.255.43.46", udp.Options{Interface: "lo"})
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.SetsockoptInet4Addr(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_IF, [4]byte{127, 0, 0, 1}); err != nil {
		t.Fatal(err)
	}
	group := &unix.SockaddrInet4{Addr: s.Address().Addr().As4(), Port: int(s.Address().Port())}
	if err := unix.Sendto(fd, make([]byte, 7824), 0, group); err != nil {
		t.Fatal(err)
	}
	if got := drain(t, s); got != 1 {
		t.Errorf("%d datagrams", got)
	}
}

func TestASourceThatCannotBeBoundSaysWhatToDo(t *testing.T) {
	taken := "udp://" + listen(t, "127.0.0.1", udp.Options{}).Address().String()
	for url, want := range map[string]string{
		taken:                   "what is using the port",
		"udp://192.0.2.77:0":    "not an address of this machine",
		"udp://239.255.43.46:0": `no interface "absent0"`,
		"udp://:0":              "names no host",
		"station.raw":           "udp://HOST:PORT",
	} {
		_, err := udp.Listen(url, udp.Options{Interface: "absent0"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", url, err)
		}
	}
}
