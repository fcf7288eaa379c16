package pcap

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
)

// surveyBytes is how much of a capture is searched for its streams.
const surveyBytes = 24 << 20

// Open is the format's format.Opener.
func Open(w *format.Window, s format.Settings) (format.Recording, error) {
	if !isCapture(w.View(4)) {
		return nil, format.ErrUnrecognised
	}
	found := census{ports: map[int]bool{}}
	ahead := newCapture(&lookahead{window: w})
	for d, ok := ahead.next(); ok; d, ok = ahead.next() {
		found.add(d, s.Port)
	}
	if err := found.check(ahead, s.Port); err != nil {
		return nil, err
	}
	source := &datagrams{capture: newCapture(w), window: w, port: s.Port}
	if found.lofar.packets > 0 {
		return found.lofar.open(source, found.warnings(ahead))
	}
	return found.vdif.open(source, s, found.warnings(ahead))
}

// lookahead reads a window's first bytes without consuming them.
type lookahead struct {
	window *format.Window
	at     int
}

func (l *lookahead) Read(p []byte) (int, error) {
	n := copy(p, l.window.View(l.at + 1)[l.at:])
	if l.at += n; n == 0 {
		return 0, l.window.Err()
	}
	if l.at > surveyBytes {
		return n, io.EOF
	}
	return n, nil
}

// census is what the start of a capture holds.
type census struct {
	lofar           lofarCensus
	vdif            vdifCensus
	ports           map[int]bool
	others, snapped int
	size, kept      int // of the longest datagram that is snapped
}

func (c *census) add(d datagram, port int) {
	if c.ports[d.port] = true; port != 0 && d.port != port {
		return
	}
	if !c.lofar.add(d) && !c.vdif.add(d) {
		c.others++
	} else if len(d.payload) < d.size {
		c.snapped++
	}
	if len(d.payload) < d.size && d.size > c.size {
		c.size, c.kept = d.size, len(d.payload)
	}
}

func (c *census) check(ahead *capture, port int) error {
	// Other traffic can pass for a few packets of either kind.
	const stray = 16
	if c.vdif.packets*stray < c.lofar.packets {
		c.vdif = vdifCensus{}
	} else if c.lofar.packets*stray < c.vdif.packets {
		c.lofar = lofarCensus{}
	}
	ports := slices.Sorted(maps.Keys(c.ports))
	ports = ports[:min(len(ports), 16)]
	switch packets := c.lofar.packets + c.vdif.packets; {
	case c.lofar.packets > 0 && c.vdif.packets > 0:
		return &format.Unset{Key: "input.port", Reason: fmt.Sprintf("it has captured both LOFAR and VDIF packets, "+
			"so one of its ports %v must be chosen", ports)}
	case packets > c.snapped:
		return nil
	case c.size > 0:
		return fmt.Errorf("its packets were snapped (truncated) by the capture, which kept %d bytes of datagrams of %d: "+
			"capture again with tcpdump -s 0", c.kept, c.size)
	case !errors.Is(ahead.err, io.EOF):
		return ahead.err
	case ahead.network.unknownLink != nil:
		return fmt.Errorf("it is a capture of link type %d; only Ethernet, Linux cooked, loopback and raw IP are read",
			*ahead.network.unknownLink)
	case port != 0 && len(ports) > 0 && !c.ports[port]:
		return fmt.Errorf("it has captured nothing for input.port %d, only for %v", port, ports)
	case ahead.network.fragments.pieces > 0 && c.others == 0:
		return errors.New("it has captured IP fragments that make no whole datagram: a filter by port keeps only " +
			"the first of each, so filter by host")
	}
	return fmt.Errorf("it is a capture, but none of the %d UDP datagrams in its first %d MiB is a LOFAR packet or a VDIF frame",
		c.others, surveyBytes>>20)
}

func (c *census) warnings(ahead *capture) (list []string) {
	for _, w := range []struct {
		count int
		what  string
	}{
		{c.snapped, "packets that the capture snapped, which count as invalid"},
		{c.others, "datagrams of other kinds, which are passed over"},
		{int(ahead.network.fragments.lost), "datagrams that lack a fragment, which count as missing"},
	} {
		if w.count > 0 {
			list = append(list, fmt.Sprintf("%s: %d in its first %d MiB", w.what, w.count, surveyBytes>>20))
		}
	}
	return list
}

// datagrams are those of a capture that the settings ask for. It tells the window of a cut last record.
type datagrams struct {
	*capture
	window *format.Window
	port   int
}

func (s *datagrams) next() (datagram, bool) {
	for s.err == nil {
		d, ok := s.capture.next()
		if !ok {
			s.window.Cut(s.cut())
		} else if s.port == 0 || d.port == s.port {
			return d, true
		}
	}
	return datagram{}, false
}
