package send

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strings"
)

// Scheme starts an address.
const Scheme = "udp://"

// Addresses resolves one URL for each source, or gives sources consecutive ports from a single URL.
// An address that stands for every interface, as a receiver's may, becomes loopback.
func Addresses(urls []string, sources int) ([]netip.AddrPort, error) {
	if len(urls) != 1 && len(urls) != sources {
		return nil, fmt.Errorf("there are %d addresses for %d sources: give one for each, or one to count ports from",
			len(urls), sources)
	}
	var all []netip.AddrPort
	for _, url := range urls {
		hostPort, ok := strings.CutPrefix(url, Scheme)
		if !ok {
			return nil, fmt.Errorf("%q is not an address: write udp://HOST:PORT", url)
		}
		resolved, err := net.ResolveUDPAddr("udp", hostPort)
		if err != nil || resolved.Port == 0 {
			return nil, fmt.Errorf("cannot send to %q: write udp://HOST:PORT, with a known host and a port from 1 "+
				"to %d", url, math.MaxUint16)
		}
		host := resolved.AddrPort().Addr().Unmap()
		if !host.IsValid() || host.IsUnspecified() {
			host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		all = append(all, netip.AddrPortFrom(host, uint16(resolved.Port)))
	}
	for len(all) < sources {
		last := all[len(all)-1]
		if last.Port() == math.MaxUint16 {
			return nil, fmt.Errorf("%d ports from %q pass %d: start lower", sources, urls[0], math.MaxUint16)
		}
		all = append(all, netip.AddrPortFrom(last.Addr(), last.Port()+1))
	}
	return all, nil
}

// Interface finds a network interface by name, or with no name the loopback.
func Interface(name string) (*net.Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("cannot list the network interfaces: %w", err)
	}
	var names []string
	for _, i := range all {
		if i.Name == name || name == "" && i.Flags&net.FlagLoopback != 0 {
			return &i, nil
		}
		names = append(names, i.Name)
	}
	if name == "" {
		return nil, errors.New("there is no loopback interface: name one")
	}
	return nil, fmt.Errorf("there is no network interface %q: use one of %s", name, strings.Join(names, ", "))
}
