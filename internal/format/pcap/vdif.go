package pcap

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/vdif"
)

// vdifHeader finds the frame in a datagram, with or without a VTP prefix, even if its end was snapped.
func vdifHeader(d datagram) (h vdif.Header, frame []byte, ok bool) {
	for _, prefix := range []int{0, 8} {
		frame = d.payload[min(prefix, len(d.payload)):]
		if h, ok = vdif.ParseHeader(frame); ok && h.Version <= 1 && h.PayloadBytes() > 0 && h.FrameBytes == d.size-prefix {
			return h, frame, true
		}
	}
	return h, nil, false
}

type stamp struct {
	station, thread, epoch int
	seconds, number        int64
}

type vdifCensus struct {
	packets int
	layouts map[vdif.Layout]int
	senders map[stamp]flow
	rivals  []flow // that sent a frame which another sent too
	taken   map[int]bool
}

func (c *vdifCensus) add(d datagram) bool {
	h, _, ok := vdifHeader(d)
	if !ok {
		return false
	}
	if c.packets++; c.senders == nil {
		c.senders, c.taken, c.layouts = map[stamp]flow{}, map[int]bool{}, map[vdif.Layout]int{}
	}
	c.taken[h.Station] = true
	c.layouts[h.Layout]++
	s := stamp{h.Station, h.Thread, h.Epoch, h.Seconds, h.Number}
	switch other, sent := c.senders[s]; {
	case h.Invalid:
	case !sent:
		c.senders[s] = d.flow
	case other != d.flow && len(c.rivals) <= format.MaxThreads:
		for _, f := range []flow{other, d.flow} {
			if !slices.Contains(c.rivals, f) {
				c.rivals = append(c.rivals, f)
			}
		}
	}
	return true
}

// vdifReader is the VDIF reader, over a capture's frames joined end to end.
type vdifReader struct {
	format.Recording
	description format.Description

	source   *datagrams
	stations map[flow]int // the ids of senders whose headers do not tell them apart
	frame    []byte
	unread   []byte
}

func (c *vdifCensus) open(source *datagrams, s format.Settings, warnings []string) (format.Recording, error) {
	const lone = 2
	kinds := 0
	for _, count := range c.layouts {
		if count > lone {
			kinds++
		}
	}
	if kinds > 1 && s.Port == 0 {
		return nil, &format.Unset{Key: "input.port",
			Reason: "it has captured VDIF frames of different lengths or sample widths, so one port must be chosen"}
	}
	r := &vdifReader{source: source, stations: map[flow]int{}}
	slices.SortFunc(c.rivals, func(a, b flow) int {
		return cmp.Or(a.from.Compare(b.from), a.port-b.port, a.to.Compare(b.to))
	})
	id := 0
	for _, f := range c.rivals {
		for id++; c.taken[id]; id++ {
		}
		r.stations[f] = id
		warnings = append(warnings, fmt.Sprintf("what %v sent to port %d has the same station and thread ids as another "+
			"sender's, and is taken as station %d", f.from, f.port, id))
	}
	var err error
	if r.Recording, err = vdif.Open(format.NewWindow(r), s); errors.Is(err, format.ErrUnrecognised) {
		return nil, errors.New("its datagrams have the lengths of VDIF frames, but their headers do not agree with each other")
	} else if err != nil {
		return nil, err
	}
	r.description = *r.Recording.Describe()
	r.description.Name, r.description.Warnings = "pcap", append(warnings, r.description.Warnings...)
	return r, nil
}

func (r *vdifReader) Describe() *format.Description { return &r.description }

func (r *vdifReader) Resync() error { return errors.ErrUnsupported }

func (r *vdifReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		d, ok := r.source.next()
		if !ok {
			return 0, r.source.err
		}
		h, frame, ok := vdifHeader(d)
		id, renamed := r.stations[d.flow]
		if r.unread = frame; !ok || len(frame) == h.FrameBytes && !renamed {
			continue
		}
		r.frame = append(append(r.frame[:0], frame...), make([]byte, h.FrameBytes-len(frame))...)
		if r.unread = r.frame; len(frame) < h.FrameBytes {
			r.frame[3] |= 0x80 // invalid
		}
		if renamed {
			binary.LittleEndian.PutUint16(r.frame[12:], uint16(id))
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
