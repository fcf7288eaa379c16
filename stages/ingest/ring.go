package ingest

import (
	"math/bits"
	"slices"

	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/kernels"
)

// maxFrameSamples is the width of a tag's masks.
const maxFrameSamples = 64

// tag says what one place in a ring holds. A new frame number voids the old bits, so nothing needs clearing.
type tag struct {
	frame            int64
	present, invalid uint64 // a bit for each sample
}

// ring holds the recent frames of one station's lane, by sample index. Frame f starts at sample f × length +
// phase. Its user must not write so far ahead that the ring wraps onto frames that are still needed.
type ring struct {
	memory []byte
	tags   []tag
	holes  []span // left by packets without a usable stamp; these can lie beyond the frames

	// Packed frames have runs in place of tags. A live input uses the second of each for a second thread.
	movers [2]*mover
	runs   [2]runs

	length, packet        int64 // samples in a frame, and in a whole packet
	frameBytes, slotBytes int
	phase                 int64
	phased                bool
	streams               bool // whole frames go past the caches, so its user must call bulk.Fence

	due      int64 // the frame after the last one written
	duePlace int   // and its place, which spares a stream in order all divisions
}

func newRing(memory []byte, frames int, format kernels.Format, slots int) *ring {
	frameBytes := slots * format.SlotBytes()
	return &ring{
		memory: memory[:frames*frameBytes], tags: make([]tag, frames),
		length: int64(format.FrameSamples), packet: int64(format.FrameSamples),
		frameBytes: frameBytes, slotBytes: format.SlotBytes(),
	}
}

// rephase drops all frames, so that the next packet sets the phase and takes the fast path.
func (r *ring) rephase() {
	if r.packed() { // its phase is shared, and its runs cannot be taken for later ones
		return
	}
	clear(r.tags)
	r.phased = false
}

func (r *ring) frameAt(index int64) int64 { return floorDiv(index-r.phase, r.length) }
func (r *ring) start(frame int64) int64   { return frame*r.length + r.phase }

func (r *ring) place(frame int64) int {
	frames := int64(len(r.tags))
	return int(frame - floorDiv(frame, frames)*frames)
}

// put stores a packet's samples where there are none yet, and reports whether there were such places.
// Without a payload it marks them as invalid, which holds until samples come.
func (r *ring) put(index int64, payload []byte) (stored bool) {
	if !r.phased {
		r.phase, r.phased = index%r.length, true
	}
	if t := &r.tags[r.duePlace]; index == r.start(r.due) && t.frame != r.due && payload != nil {
		*t = tag{frame: r.due, present: sampleBits(span{0, r.length})}
		if frame := r.memory[r.duePlace*r.frameBytes:][:r.frameBytes]; r.streams {
			bulk.Stream(frame, payload)
		} else {
			copy(frame, payload)
		}
		r.wrote(r.due, r.duePlace)
		return true
	}
	packet := span{index, index + r.length}
	for frame := r.frameAt(index); r.start(frame) < packet.to; frame++ {
		start, place := r.start(frame), r.place(frame)
		r.wrote(frame, place)
		t := &r.tags[place]
		if t.frame != frame {
			*t = tag{frame: frame}
		}
		covered := sampleBits(packet.shift(-start).within(span{0, r.length}))
		if payload == nil {
			t.invalid |= covered
			continue
		}
		fresh := covered &^ t.present
		t.present |= fresh
		stored = stored || fresh != 0
		r.copySamples(r.memory[place*r.frameBytes:][:r.frameBytes], payload, fresh, start-index)
	}
	return stored
}

func (r *ring) wrote(frame int64, place int) {
	r.due, r.duePlace = frame+1, place+1
	if r.duePlace == len(r.tags) {
		r.duePlace = 0
	}
}

// holds reports whether every sample of a span is present.
func (r *ring) holds(over span) bool {
	if r.packed() {
		return len(subtract([]span{over}, r.surveyRuns(over).present)) == 0
	}
	for frame := r.frameAt(over.from); !over.empty() && r.start(frame) < over.to; frame++ {
		wanted := sampleBits(over.shift(-r.start(frame)).within(span{0, r.length}))
		if t := &r.tags[r.place(frame)]; t.frame != frame || t.present&wanted != wanted {
			return false
		}
	}
	return true
}

// get is the reverse of put, for a packet that the ring holds.
func (r *ring) get(index int64, payload []byte) {
	packet := span{index, index + r.length}
	for frame := r.frameAt(index); r.start(frame) < packet.to; frame++ {
		shift := index - r.start(frame)
		chosen := sampleBits(span{-shift, r.length - shift}.within(span{0, r.length}))
		r.copySamples(payload, r.memory[r.place(frame)*r.frameBytes:][:r.frameBytes], chosen, shift)
	}
}

// copySamples sets each chosen sample i of a frame to the payload's sample i + shift, in every slot.
// A payload may have fewer slots than a frame, where another station uses higher ones.
func (r *ring) copySamples(frame, payload []byte, chosen uint64, shift int64) {
	if chosen == sampleBits(span{0, r.length}) {
		copy(frame, payload)
		return
	}
	cell := int64(r.slotBytes) / r.length
	for chosen != 0 {
		run := lowestRun(chosen)
		chosen &^= sampleBits(run)
		for slot := 0; slot < min(r.frameBytes, len(payload)); slot += r.slotBytes {
			copy(frame[slot:][run.from*cell:run.to*cell], payload[slot:][(run.from+shift)*cell:])
		}
	}
}

// addHole marks samples as invalid unless they come. The cap on the list only binds on a source that keeps
// repeating its stamps; what it leaves out counts as missing.
func (r *ring) addHole(hole span) {
	if len(r.holes) >= 2*len(r.tags) {
		r.holes = union(r.holes)
	}
	if !hole.empty() && len(r.holes) < 2*len(r.tags) {
		r.holes = append(r.holes, hole)
	}
}

// forgetHoles drops those that end by a sample index.
func (r *ring) forgetHoles(before int64) {
	r.holes = slices.DeleteFunc(r.holes, func(hole span) bool { return hole.to <= before })
}

// survey lists the runs of samples that are present within a span, and those that are invalid instead.
// It heeds only the frames of what its user has stored.
func (r *ring) survey(over, stored span) (present, invalid []span) {
	if stored = stored.within(over); !stored.empty() && r.packed() {
		h := r.surveyRuns(stored)
		present, invalid = h.present, h.invalid
	} else if !stored.empty() {
		frame, whole := r.frameAt(stored.from), sampleBits(span{0, r.length})
		for place := r.place(frame); r.start(frame) < stored.to; frame, place = frame+1, place+1 {
			if place == len(r.tags) {
				place = 0
			}
			switch t, start, last := r.tags[place], r.start(frame), len(present)-1; {
			case t.frame != frame:
			case t.present == whole && last >= 0 && present[last].to == start: // nearly always
				present[last].to = min(start+r.length, stored.to)
			default:
				present = appendRuns(present, t.present, start, stored)
				invalid = appendRuns(invalid, t.invalid, start, stored)
			}
		}
	}
	for _, hole := range r.holes {
		invalid = append(invalid, hole.within(over))
	}
	return present, subtract(union(invalid), present)
}

// frames returns those that hold a span, and the index of their first sample.
func (r *ring) frames(over span) (first int64, runs [2][]byte) {
	frame := r.frameAt(over.from)
	from := r.place(frame) * r.frameBytes
	to := from + int(r.frameAt(over.to-1)-frame+1)*r.frameBytes
	if to <= len(r.memory) {
		return r.start(frame), [2][]byte{r.memory[from:to]}
	}
	return r.start(frame), [2][]byte{r.memory[from:], r.memory[:to-len(r.memory)]}
}

func appendRuns(list []span, mask uint64, start int64, over span) []span {
	for mask != 0 {
		run := lowestRun(mask)
		mask &^= sampleBits(run)
		list = extend(list, run.shift(start).within(over))
	}
	return list
}

func lowestRun(mask uint64) span {
	from := bits.TrailingZeros64(mask)
	return span{int64(from), int64(from + bits.TrailingZeros64(^(mask >> from)))}
}

func sampleBits(s span) uint64 { return ^uint64(0) >> (maxFrameSamples - s.length()) << s.from }
