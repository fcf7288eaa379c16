package send

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/format/lofar"
)

const (
	burstPackets = 16
	maxDatagram  = 65507
)

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	bytes  uint32
}

// socket gathers a burst of packets of one size for one address, and sends it in one call.
type socket struct {
	fd       int
	to       netip.AddrPort
	name     unsafe.Pointer // the address as the kernel wants it
	nameSize uint32
	segments int // packets in a message, which the kernel splits

	queued   int
	headers  [burstPackets][lofar.HeaderBytes]byte
	copies   [burstPackets][]byte
	vectors  [2 * burstPackets]unix.Iovec // header, payload, header, ...
	messages [burstPackets]message
}

// openSocket leaves the socket unconnected, so that the kernel does not report that nobody listens.
func openSocket(to netip.AddrPort, packetBytes int, multicast *net.Interface) (*socket, error) {
	s, family := &socket{to: to, segments: 1}, unix.AF_INET
	var port *uint16
	if to.Addr().Is4() {
		name := &unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.Addr().As4()}
		s.name, s.nameSize, port = unsafe.Pointer(name), unix.SizeofSockaddrInet4, &name.Port
	} else {
		name := &unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: to.Addr().As16(), Scope_id: uint32(multicast.Index)}
		s.name, s.nameSize, port, family = unsafe.Pointer(name), unix.SizeofSockaddrInet6, &name.Port, unix.AF_INET6
	}
	*(*[2]byte)(unsafe.Pointer(port)) = [2]byte{byte(to.Port() >> 8), byte(to.Port())}
	var err error
	if s.fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return nil, s.explain(err)
	}
	switch {
	case !to.Addr().IsMulticast():
	case to.Addr().Is4():
		request := &unix.IPMreqn{Ifindex: int32(multicast.Index)}
		if multicast.Flags&net.FlagLoopback != 0 {
			request.Address = [4]byte{127, 0, 0, 1}
		}
		err = unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_MULTICAST_IF, request)
	default:
		err = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_IF, multicast.Index)
	}
	if err != nil {
		s.close()
		return nil, s.explain(err)
	}
	// Reading the option back finds out sandboxes that accept it and do nothing.
	if unix.SetsockoptInt(s.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, packetBytes) == nil {
		if size, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT); size == packetBytes {
			s.segments = min(burstPackets, maxDatagram/packetBytes)
		}
	}
	return s, nil
}

func (s *socket) close() { _ = unix.Close(s.fd) }

func (s *socket) explain(err error) error {
	return fmt.Errorf("cannot send to udp://%v: %w", s.to, err)
}

// add queues a packet. Unless it is stable, its payload is copied.
func (s *socket) add(header lofar.Header, payload []byte, stable bool) error {
	return s.addBytes(header.Append(s.headers[s.queued][:0]), payload, stable)
}

// addBytes is add for any header that is no longer than LOFAR's.
func (s *socket) addBytes(header, payload []byte, stable bool) error {
	i := s.queued
	copy(s.headers[i][:], header)
	if !stable {
		s.copies[i] = append(s.copies[i][:0], payload...)
		payload = s.copies[i]
	}
	s.vectors[2*i] = unix.Iovec{Base: &s.headers[i][0], Len: uint64(len(header))}
	s.vectors[2*i+1] = unix.Iovec{Base: &payload[0], Len: uint64(len(payload))}
	if s.queued++; s.queued == burstPackets {
		return s.flush()
	}
	return nil
}

func (s *socket) flush() error {
	for done := 0; done < s.queued; {
		count := 0
		for i := done; i < s.queued; i += s.segments {
			s.messages[count].header = unix.Msghdr{Name: (*byte)(s.name), Namelen: s.nameSize, Iov: &s.vectors[2*i],
				Iovlen: uint64(2 * min(s.segments, s.queued-i))}
			count++
		}
		sent, _, errno := syscall.Syscall6(unix.SYS_SENDMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&s.messages[0])),
			uintptr(count), 0, 0, 0)
		switch {
		case errno == 0:
			done += int(sent) * s.segments
		case errors.Is(errno, unix.EINTR):
		case s.segments > 1: // the route's MTU is under a packet, or its device cannot split
			s.segments = 1
			_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, 0) // the next try reports any error
		default:
			return s.explain(errno)
		}
	}
	s.queued = 0
	return nil
}
