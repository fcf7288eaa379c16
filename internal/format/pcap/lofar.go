package pcap

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
)

// lane tells the streams of LOFAR packets apart. Each is a thread.
type lane struct {
	flow
	station, board           int
	clockMHz, bits, beamlets int
}

func lofarHeader(d datagram) (lofar.Header, lane, bool) {
	h, err := lofar.ParseHeader(d.payload)
	return h, lane{d.flow, h.StationID(), h.Board, h.ClockMHz, h.Bits, h.Beamlets}, err == nil && h.PacketBytes() == d.size
}

type lofarCensus struct {
	packets int
	counts  map[lane]int
	indices []int64
}

func (c *lofarCensus) add(d datagram) bool {
	h, l, ok := lofarHeader(d)
	if !ok {
		return false
	}
	if c.packets++; c.counts == nil {
		c.counts = map[lane]int{}
	}
	if c.counts[l]++; h.Timed() {
		c.indices = append(c.indices, h.Index())
	}
	return true
}

// lanes lists them by station and port. One with a single packet, where another has many, is a spoilt header.
func (c *lofarCensus) lanes() []lane {
	const lone = 8
	most := slices.Max(slices.Collect(maps.Values(c.counts)))
	maps.DeleteFunc(c.counts, func(_ lane, count int) bool { return count == 1 && most >= lone })
	return slices.SortedFunc(maps.Keys(c.counts), func(a, b lane) int {
		return cmp.Or(a.station-b.station, a.port-b.port, a.board-b.board, a.from.Compare(b.from), a.to.Compare(b.to),
			a.beamlets-b.beamlets)
	})
}

// field names a lane's station. A core station's second field has the ports that end in 6 to 9.
func (l lane) field() string {
	if l.port >= 10000 && l.port < 15020 && l.port%10 >= 6 && (l.board >= 6 || l.port%10-l.board == 6) {
		return fmt.Sprint(l.station, "-HBA1")
	}
	return fmt.Sprint(l.station)
}

type lofarReader struct {
	description format.Description
	source      *datagrams
	threads     map[lane]int
	padded      []byte
	origin      int64 // LOFAR's own index of the epoch
}

func (c *lofarCensus) open(source *datagrams, warnings []string) (format.Recording, error) {
	lanes := c.lanes()
	first := lanes[0]
	switch {
	case len(c.indices) == 0:
		return nil, errors.New("none of its first LOFAR packets has a usable time stamp: was the station's clock set?")
	case len(lanes) > format.MaxThreads/4:
		return nil, fmt.Errorf("it has captured %d lanes, and the limit is %d", len(lanes), format.MaxThreads/4)
	case slices.ContainsFunc(lanes, func(l lane) bool { return l.bits != first.bits || l.clockMHz != first.clockMHz }):
		return nil, &format.Unset{Key: "input.port",
			Reason: "it has captured LOFAR packets of different clocks or sample widths, so one port must be chosen"}
	}
	r := &lofarReader{source: source, threads: map[lane]int{}}
	d := &r.description
	*d = format.Description{Name: "pcap", Observation: "lofar", Rate: lofar.Rate(first.clockMHz), ClockMHz: first.clockMHz,
		Warnings: warnings, Format: kernels.Format{Bits: first.bits, FrameSamples: lofar.PacketSamples,
			Packing: &kernels.Packing{Step: 4 * first.bits, Imag: first.bits, Levels: format.SignedLevels(first.bits)}}}
	slices.Sort(c.indices)
	earliest, _ := slices.BinarySearch(c.indices, c.indices[len(c.indices)/2]-60*int64(d.Rate.Hz()))
	// The epoch is near, so that no leap second lies between. Every even second starts on a sample.
	r.origin = c.indices[earliest] - c.indices[earliest]%d.Rate.Count(2*time.Second)
	d.First, d.Rate.Epoch = c.indices[earliest]-r.origin, d.Rate.Time(r.origin).UnixNano()

	boards, ports := map[string]int{}, map[int]int{}
	for i, l := range lanes {
		slotBits := 8 * lofar.Format(l.bits).SlotBytes()
		thread := format.Thread{ID: l.port, Station: l.field(), Streams: make([]format.Stream, 2*l.beamlets)}
		for j := range thread.Streams {
			thread.Streams[j] = format.Stream{Channel: j / 2, Pol: j % 2, Start: j/2*slotBits + j%2*2*l.bits}
		}
		// A station has each board once, so one that comes again is another's, whatever its id.
		board := fmt.Sprint(thread.Station, " ", l.board)
		if boards[board]++; boards[board] > 1 {
			thread.Station += fmt.Sprint("-", boards[board])
		}
		ports[l.port]++
		r.threads[l], d.Threads, d.PayloadBytes = i, append(d.Threads, thread), max(d.PayloadBytes, l.beamlets*slotBits/8)
	}
	if len(ports) < len(lanes) {
		for i := range d.Threads {
			d.Threads[i].ID = i
		}
	}
	r.padded = make([]byte, d.PayloadBytes)
	return r, nil
}

func (r *lofarReader) Describe() *format.Description { return &r.description }

func (r *lofarReader) Resync() error { return errors.ErrUnsupported }

func (r *lofarReader) Next() (format.Frame, error) {
	for d, ok := r.source.next(); ok; d, ok = r.source.next() {
		h, l, ok := lofarHeader(d)
		if !ok {
			continue
		}
		thread, known := r.threads[l]
		f := format.Frame{Thread: thread, Packet: format.Packet{Index: h.Index() - r.origin, Offset: r.source.offset}}
		switch payload := d.payload[lofar.HeaderBytes:]; {
		case !known:
			f.Thread, f.Condition = format.OtherThread, format.Untimed
		case !h.Timed():
			f.Condition = format.Untimed
		case h.PayloadError || len(d.payload) < d.size:
			f.Condition = format.Damaged
		case len(payload) < len(r.padded):
			clear(r.padded[copy(r.padded, payload):])
			f.Payload = r.padded
		default:
			f.Payload = payload
		}
		return f, nil
	}
	return format.Frame{}, r.source.err
}
