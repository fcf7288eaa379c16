package ingest_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

type sent struct {
	index         int64
	damaged, wild bool
	payload       []byte
}

// arrivals makes one source's packets: lost, repeated, in shifting phases, damaged, and shuffled within the window.
// Either its clock jumps forwards once, or some packets are late.
func arrivals(random *rand.Rand, count int, window, jump int64, payloadBytes int) []sent {
	type delayed struct {
		sent
		at int64
	}
	var list []delayed
	trouble := []float64{0, 0.001, 0.02, 0.2}[random.IntN(4)]
	happens := func(scale float64) bool { return random.Float64() < trouble*scale }
	ahead := jump
	for index := base + random.Int64N(300); len(list) < count; index += 16 {
		switch {
		case ahead > 0 && len(list) >= 40:
			index, ahead = index+ahead+random.Int64N(16), 0
		case happens(1):
			index += 16 * random.Int64N(20)
		case happens(0.2):
			index += random.Int64N(30) - 14
		}
		for again := true; again; again = happens(1) {
			p := sent{index: index, damaged: happens(0.5), payload: make([]byte, payloadBytes)}
			for i := range p.payload {
				p.payload[i] = byte(random.Uint32())
			}
			list = append(list, delayed{p, index + random.Int64N(window+1)})
		}
	}
	slices.SortStableFunc(list, func(a, b delayed) int { return cmp.Compare(a.at, b.at) })
	var packets []sent
	for i, p := range list {
		if happens(0.3) {
			packets = append(packets, sent{index: p.index + (random.Int64N(2)*2-1)<<40, wild: true, payload: p.payload})
		}
		if packets = append(packets, p.sent); jump == 0 && i > 40 && happens(0.3) {
			packets = append(packets, sent{index: list[i-40].index - window - 1, payload: p.payload})
		}
	}
	return packets
}

// model is one source, a sample at a time, with no ring and no blocks.
type model struct {
	cells      map[int64][]byte // [slot]
	invalid    map[int64]bool
	first, end int64
	counts     flagging.Packets
}

func newModel(packets []sent, window int64, s shape) *model {
	m := &model{cells: map[int64][]byte{}, invalid: map[int64]bool{}, first: math.MaxInt64}
	var newest, previous, wild int64
	mark := func(from, to int64) {
		for i := from; i < to; i++ {
			m.invalid[i] = true
		}
	}
	for _, p := range packets {
		if p.wild {
			m.counts.Invalid++
			wild++
			continue
		}
		if p.index < newest-window {
			m.counts.Late++
			continue
		}
		if newest == 0 {
			mark(p.index-16*wild, p.index)
		} else {
			mark(previous+16, min(previous+16+16*wild, max(m.end, p.index)))
		}
		switch {
		case p.damaged:
			m.counts.Invalid++
			mark(p.index, p.index+16)
		case !m.store(p, s):
			m.counts.Repeated++
		case p.index < newest:
			m.counts.Reordered++
		}
		newest, previous, wild = max(newest, p.index), p.index, 0
		m.first, m.end = min(m.first, p.index), newest+16
	}
	return m
}

func (m *model) store(p sent, s shape) (fresh bool) {
	for i := range 16 {
		if m.cells[p.index+int64(i)] == nil {
			m.cells[p.index+int64(i)], fresh = cells(p.payload, i, s), true
		}
	}
	return fresh
}

func cells(frame []byte, sample int, s shape) (all []byte) {
	for slot := range s.slots {
		all = append(all, frame[(slot*16+sample)*s.bits/2:][:s.bits/2]...)
	}
	return all
}

func (m *model) flags(b *stages.Block, station int, s shape) (flags []flagging.Flag) {
	for _, cause := range []flagging.Cause{flagging.Missing, flagging.Invalid} {
		f := flagging.Flag{Station: station, Cause: cause}
		for i := range b.Record.Samples {
			index := b.Origin + b.Record.First + i
			if m.cells[index] != nil || m.invalid[index] != (cause == flagging.Invalid) {
				continue
			}
			f.Samples += int64(s.slots)
			if last := len(f.Ranges) - 1; last >= 0 && f.Ranges[last].To == i {
				f.Ranges[last].To++
			} else {
				f.Ranges = append(f.Ranges, flagging.Range{From: i, To: i + 1})
			}
		}
		if f.Samples > 0 {
			flags = append(flags, f)
		}
	}
	return flags
}

func TestBlocksMatchANaiveModel(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { compareWithModel(t, seed) })
	}
}

func compareWithModel(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	s := shape{
		stations: 1 + random.IntN(2), lanes: 1 + random.IntN(2), slots: 1 + random.IntN(2),
		clock: 160 + 40*random.IntN(2), bits: 4 << random.IntN(3),
		bank: kernels.FilterBank{Channels: 1 << (seed % 13), Taps: 1},
	}
	if s.bank.Channels > 1 {
		s.bank.Taps += random.IntN(min(16, 8192/s.bank.Channels))
	}
	s.bank.MaxSpectra = 1 + random.IntN(2+600/s.bank.Channels)
	s.integration = 1 + random.Int64N(int64(4+2000/s.bank.Channels))
	o, window := s.options(), []int64{0, 7, 16, 100, 1000}[random.IntN(5)]
	o.ReorderWindow, o.Depth = o.Observation.Rate.Duration(window), 1+random.IntN(4)
	if seed%3 != 0 {
		point(random, o.Observation)
	}
	var jump int64
	if seed%4 == 1 {
		jump, o.MaxGap = 20000+random.Int64N(5000), o.Observation.Rate.Duration(12000)
	}

	models := make([][]*model, s.stations)
	counts := make([]flagging.Packets, s.stations)
	first, end := int64(math.MaxInt64), int64(0)
	for station := range models {
		var paths []string
		for range s.lanes {
			beamlets := s.slots + random.IntN(2)
			packets := arrivals(random, 60+random.IntN(100)+s.bank.Window()/8, window, jump, beamlets*8*s.bits)
			var data []byte
			for _, p := range packets {
				h := lofar.NewHeader(p.index, s.clock, s.bits, beamlets)
				h.PayloadError = p.damaged
				data = append(h.Append(data), p.payload...)
			}
			m := newModel(packets, window, s)
			paths, models[station] = append(paths, save(t, data)), append(models[station], m)
			first, end = min(first, m.first), max(end, m.end)
			counts[station].Late += m.counts.Late
			counts[station].Invalid += m.counts.Invalid
			counts[station].Repeated += m.counts.Repeated
			counts[station].Reordered += m.counts.Reordered
		}
		o.Sources = append(o.Sources, paths)
	}
	o.ByLane = seed/2%2 == 0
	if random.IntN(3) == 0 {
		first += random.Int64N(1000) - 500
		o.Start, counts = o.Observation.Rate.Time(first), nil
	}
	if random.IntN(3) == 0 {
		end = first + 1 + random.Int64N(end-first+500)
		o.Duration, counts = o.Observation.Rate.Duration(end-first), nil
	}

	plan := &o.Observation.Plan
	sum := replay(t, o, func(b *stages.Block) {
		var flags []flagging.Flag
		valid, passes := 0, expectedPasses(o.Observation, b, end-first)
		for station := range models {
			flags = append(flags, models[station][b.Work.Lane].flags(b, station, s)...)
			for _, pass := range passes {
				valid += models[station][b.Work.Lane].checkSpectra(t, o.Observation, b, pass, station, s)
			}
		}
		if !reflect.DeepEqual(flags, b.Record.Flags) || (valid == 0) != (b.Record.Outcome != "") {
			t.Fatalf("%+v, want flags %+v and %d valid spectra", b.Record, flags, valid)
		}
		if b.Record.Outcome == flagging.Skipped || len(plan.Passes(&b.Work)) == 0 {
			return
		}
		if c := o.Observation.Calibration; len(c) > 0 && b.Work.Calibration != c[b.Work.Lane] {
			t.Fatalf("block %d has not its lane's calibration", b.Work.Number)
		}
		visibilities, beams := plan.ResultLengths(&b.Work)
		b.Work.Visibilities, b.Work.Beams = make([]float32, visibilities), make([]float32, beams)
		if err := plan.Check(&b.Work); err != nil {
			t.Fatal(err)
		}
	})
	if sum.origin != first || sum.length != end-first || (counts != nil && !slices.Equal(sum.packets, counts)) {
		t.Errorf("%d samples from %d, with %+v; want %d from %d, with %+v",
			sum.length, sum.origin, sum.packets, end-first, first, counts)
	}
}
