package ingest

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/skyledger/skyledger/internal/wiring"
	"github.com/skyledger/skyledger/kernels"
)

// A ring of packed frames takes packets of any length at any sample, so it keeps lists of runs in place of tags.
// Where a station's frame is several threads side by side, a replay gives each a ring of its own over the same
// memory.

// runs is what a ring of packed frames holds. The lists are in order.
type runs struct{ present, invalid []span }

// mover copies samples from one thread's payloads to its place in a frame.
type mover struct {
	format kernels.Format
	strand wiring.Strand

	// So many time steps take so many whole bytes of each row, which starts at a byte. Without rows, there is no
	// such unit.
	unitSamples, unitBytes int64
	rows                   []int64
}

func newPackedRing(memory []byte, frames int, plan *kernels.Plan, lane int, strand wiring.Strand) *ring {
	frameBytes := plan.FrameBytes(lane)
	return &ring{
		memory: memory[:frames*frameBytes], tags: make([]tag, frames), frameBytes: frameBytes,
		length: int64(plan.Format.FrameSamples), packet: int64(strand.Samples), movers: [2]*mover{newMover(plan.Format, strand)},
	}
}

func newMover(f kernels.Format, strand wiring.Strand) *mover {
	m, k := &mover{format: f, strand: strand}, f.Packing
	samples, bits := k.Run, k.RunStep
	if k.Run == 0 {
		for samples = 1; samples*k.Step%8 != 0; {
			samples *= 2
		}
		bits = samples * k.Step
	}
	if bits <= 0 || bits%8 != 0 {
		return m
	}
	var rows []int64
	for _, start := range strand.Starts {
		for _, field := range []int{0, k.Offset(samples - 1)} {
			field += start % bits
			imag := field
			if !f.Real {
				imag += k.Imag
			}
			if min(field, imag) < 0 || max(field, imag)+f.Bits > bits {
				return m
			}
		}
		rows = append(rows, int64(start/bits*bits/8))
	}
	m.unitSamples, m.unitBytes, m.rows = int64(samples), int64(bits/8), slices.Compact(slices.Sorted(slices.Values(rows)))
	return m
}

// move sets some samples of a frame to the payload's samples from one on.
func (m *mover) move(frame, payload []byte, to span, from int64) {
	frame = frame[m.strand.Offset:][:m.strand.Bytes]
	if to.length() == int64(m.format.FrameSamples) && len(payload) == len(frame) {
		copy(frame, payload)
		return
	}
	if u := m.unitSamples; m.rows != nil && to.from%u == 0 && from%u == 0 {
		units := to.length() / u
		for _, row := range m.rows {
			copy(frame[row+to.from/u*m.unitBytes:][:units*m.unitBytes], payload[row+from/u*m.unitBytes:])
		}
		to.from, from = to.from+units*u, from+units*u
	}
	k := m.format.Packing
	for ; !to.empty(); to.from, from = to.from+1, from+1 {
		target, origin := k.Offset(int(to.from)), k.Offset(int(from))
		for _, start := range m.strand.Starts {
			if m.moveField(frame, payload, start+target, start+origin); !m.format.Real {
				m.moveField(frame, payload, start+target+k.Imag, start+origin+k.Imag)
			}
		}
	}
}

func (m *mover) moveField(frame, payload []byte, to, from int) {
	order, mask := binary.LittleEndian, uint32(uint64(1)<<m.format.Bits-1)
	code, word := order.Uint32(payload[from/32*4:])>>(from%32)&mask, frame[to/32*4:]
	order.PutUint32(word, order.Uint32(word)&^(mask<<(to%32))|code<<(to%32))
}

func (r *ring) packed() bool { return r.movers[0] != nil }

// surveyRuns lists what is present and what is invalid within a span.
func (r *ring) surveyRuns(over span) holding {
	h := holding{present: clip(r.runs[0].present, over), invalid: clip(r.runs[0].invalid, over)}
	if r.movers[1] != nil {
		h.combine(holding{present: clip(r.runs[1].present, over), invalid: clip(r.runs[1].invalid, over)})
	}
	return h
}

// putRun is put for a ring of packed frames.
func (r *ring) putRun(strand uint8, packet span, payload []byte) (stored bool) {
	own, oldest := &r.runs[strand], packet.from-int64(len(r.tags))*r.length
	if payload == nil {
		own.invalid = include(own.invalid, packet, oldest)
		return false
	}
	fresh := []span{packet}
	if later := after(own.present, packet.from); len(later) > 0 {
		fresh = subtract(fresh, later)
	}
	own.present = include(own.present, packet, oldest)
	for _, run := range fresh {
		for frame := r.frameAt(run.from); r.start(frame) < run.to; frame++ {
			start := r.start(frame)
			piece := run.within(span{start, start + r.length})
			r.movers[strand].move(r.memory[r.place(frame)*r.frameBytes:], payload, piece.shift(-start), piece.from-packet.from)
		}
	}
	return len(fresh) > 0
}

// after is the runs of a list that end after an index.
func after(list []span, index int64) []span {
	if len(list) == 0 || list[len(list)-1].to <= index {
		return nil
	}
	return list[sort.Search(len(list), func(i int) bool { return list[i].to > index }):]
}

// include adds a run to a list, and drops those that end by an index.
func include(list []span, run span, oldest int64) []span {
	for len(list) > 0 && list[0].to <= oldest {
		list = list[1:]
	}
	later := len(list) - len(after(list, run.from-1))
	if later == len(list) || later == len(list)-1 && list[later].from <= run.from {
		return extend(list, run)
	}
	list = append(list, run)
	return list[:later+len(union(list[later:]))]
}

// clip returns a copy of the part of a list that lies in a span.
func clip(list []span, over span) (part []span) {
	for _, run := range after(list, over.from) {
		if run.from >= over.to {
			break
		}
		part = extend(part, run.within(over))
	}
	return part
}

// combine adds another thread of the same frames. A sample needs both, and is missing if either is.
func (h *holding) combine(other holding) {
	both := func(a, b []span) []span { return subtract(a, subtract(a, b)) }
	came := both(union(slices.Concat(h.present, h.invalid)), union(slices.Concat(other.present, other.invalid)))
	h.present = both(h.present, other.present)
	h.invalid = subtract(came, h.present)
	addCounts(&h.counts, other.counts)
	h.counts.JunkBytes += other.counts.JunkBytes
}

// peak is that of the float32 samples in the frames that hold some runs.
func (r *ring) peak(present []span) (peak float32) {
	for _, run := range present {
		_, frames := r.frames(run)
		peak = max(peak, kernels.FloatPeak(frames[0]), kernels.FloatPeak(frames[1]))
	}
	return peak
}
