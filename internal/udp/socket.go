// Package udp receives datagrams in batches, without allocating. Its sockets stay out of Go's poller, so that
// a packet wakes nobody unless the receiver has asked to wait.
package udp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Scheme starts the URL of a socket.
const Scheme = "udp://"

// Options are the settings of a socket.
type Options struct {
	BufferBytes int    // of the kernel's queue; 0 leaves the system's default
	Interface   string // on which a multicast group is joined; empty: by the routing table
}

// Socket is a bound UDP socket.
type Socket struct {
	fd      int
	address netip.AddrPort
	buffer  int
}

// Listen binds udp://HOST:PORT, and joins HOST if it is a multicast group. Port 0 takes a free one.
func Listen(url string, o Options) (*Socket, error) {
	s := &Socket{fd: -1}
	err := s.open(url, o)
	if err == nil {
		return s, nil
	}
	s.Close()
	advice := ""
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		advice = ": stop what is using the port (`ss -ulpn` names it), or choose another"
	case errors.Is(err, unix.EADDRNOTAVAIL):
		advice = ": it is not an address of this machine; name the one that the station sends to, not the station's"
	case errors.Is(err, unix.EACCES):
		advice = ": choose a port above 1023"
	case errors.Is(err, unix.ENODEV):
		advice = ": set input.interface to the one on which the group arrives"
	}
	return nil, fmt.Errorf("cannot receive on %q: %w%s", url, err, advice)
}

func (s *Socket) open(url string, o Options) error {
	text, ok := strings.CutPrefix(url, Scheme)
	if !ok {
		return errors.New("a live source is udp://HOST:PORT")
	}
	resolved, err := net.ResolveUDPAddr("udp", text)
	if err != nil {
		return err
	}
	ip := resolved.AddrPort().Addr().Unmap()
	if !ip.IsValid() {
		return errors.New("it names no host: 0.0.0.0 stands for every interface")
	}
	device := 0
	if name := ip.Zone(); name != "" {
		device, err = interfaceIndex(name)
	} else if o.Interface != "" && (ip.IsMulticast() || ip.IsLinkLocalUnicast()) {
		device, err = interfaceIndex(o.Interface)
	}
	if err != nil {
		return err
	}
	family := unix.AF_INET6
	var local unix.Sockaddr = &unix.SockaddrInet6{Addr: ip.As16(), Port: resolved.Port, ZoneId: uint32(device)}
	if ip.Is4() {
		family, local = unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: resolved.Port}
	}
	if s.fd, err = unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	if err := s.configure(o.BufferBytes, ip.IsMulticast()); err != nil {
		return err
	}
	if err := unix.Bind(s.fd, local); err != nil {
		return err
	}
	if local, err = unix.Getsockname(s.fd); err != nil {
		return err
	}
	switch bound := local.(type) {
	case *unix.SockaddrInet4:
		s.address = netip.AddrPortFrom(ip, uint16(bound.Port))
	case *unix.SockaddrInet6:
		s.address = netip.AddrPortFrom(ip, uint16(bound.Port))
	}
	return s.join(ip, device)
}

func interfaceIndex(name string) (int, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return 0, fmt.Errorf("there is no interface %q (`ip link` lists them): %w", name, err)
	}
	return device.Index, nil
}

func (s *Socket) configure(buffer int, shared bool) (err error) {
	set := func(option, value int) error { return unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, option, value) }
	if shared {
		err = set(unix.SO_REUSEADDR, 1)
	}
	if buffer > 0 && set(unix.SO_RCVBUFFORCE, buffer) != nil {
		err = errors.Join(err, set(unix.SO_RCVBUF, buffer))
	}
	_ = set(unix.SO_TIMESTAMP, 1) // without it, packets count as arriving when they are read
	doubled, getErr := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	s.buffer = doubled / 2
	return errors.Join(err, getErr)
}

func (s *Socket) join(group netip.Addr, device int) error {
	switch {
	case !group.IsMulticast():
		return nil
	case group.Is4():
		return unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP,
			&unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(device)})
	}
	return unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP,
		&unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(device)})
}

// Address is the one that is bound.
func (s *Socket) Address() netip.AddrPort { return s.address }

// BufferBytes is what the kernel granted. It allows as much again for its own bookkeeping.
func (s *Socket) BufferBytes() int { return s.buffer }

// Drops counts, modulo 2^32, the datagrams that the kernel dropped at this socket. It is 0 where it will not say.
func (s *Socket) Drops() uint32 {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(s.fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info[unix.SK_MEMINFO_DROPS]
}

// Close frees the port. Nothing may be using the socket. It may be called again.
func (s *Socket) Close() {
	if s.fd >= 0 {
		_ = unix.Close(s.fd) // nothing was written
		s.fd = -1
	}
}
