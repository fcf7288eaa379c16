package beam

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The states of a stretch.
const (
	Filled  = "filled"  // lost, and replaced
	Partial = "partial" // made from only some stations or spectra
	Padded  = "padded"  // a gap between subbands
)

type state byte

const (
	whole state = iota
	filled
	partial
	padded
)

func stateOf(weight float32) state {
	switch {
	case weight == 0:
		return filled
	case weight < 1:
		return partial
	}
	return whole
}

// MaskVersion is that of a mask's format.
const MaskVersion = "1"

const (
	maskMagic   = "# skyledger.beam-mask " + MaskVersion + " "
	maskColumns = "first_sample,samples,low_hz,high_hz,state"
	// countFormat has a fixed width, so that a row can grow in place while its stretch lasts.
	countFormat     = "%013d"
	maskBufferBytes = 16 << 10
)

// Origin is what a mask says of its beam, because a filterbank's header cannot.
type Origin struct {
	Start       time.Time `json:"start"`
	Telescope   string    `json:"telescope"`
	Observation string    `json:"observation"`
}

// edgeChannels places those that hold both edges of a subband, and so echo a dispersed pulse.
type edgeChannels struct {
	LowestHz float64 `json:"lowest_hz"`
	StepHz   float64 `json:"step_hz"`
	Every    int     `json:"every"`
}

// Beside names a companion of a beam file: a.fil and ".mask.csv" give a.mask.csv.
func Beside(beamPath, suffix string) string {
	return strings.TrimSuffix(beamPath, filepath.Ext(beamPath)) + suffix
}

// MaskPath names a beam file's mask.
func MaskPath(beamPath string) string { return Beside(beamPath, ".mask.csv") }

// run is a stretch that has not ended: the parts of slots [from, to) in one state.
type run struct {
	from, to int
	state    state
	first    int64
	countAt  int64 // the offset of its count in the file
}

// Mask lists a beam's lost, partial and padded stretches, in order of their first sample.
type Mask struct {
	header     Header
	grid       Grid
	file       *os.File
	pending    []byte // rows that follow the first written bytes
	written    int64
	slots      []state // [slot], at the latest sample, flagged channels aside
	states     []state // [slot][part], likewise but with them
	open, next []run   // in order of slot
	err        error
}

// MaskHeapBytes is the memory that a mask keeps.
func MaskHeapBytes(g Grid) int64 { return int64(2*bufferBytes(g) + 256*len(g.Slots)*g.Parts) }

// bufferBytes has room for the rows of flagged channels, so that most have ended before they are written.
func bufferBytes(g Grid) int { return maskBufferBytes + 32*len(g.Slots)*(g.Parts-1) }

// CreateMask starts the mask of the beam file at a path.
func CreateMask(beamPath string, h Header, g Grid) (*Mask, error) {
	comment := struct {
		Origin
		Edges *edgeChannels `json:"edge_channels,omitempty"`
	}{Origin: Origin{h.Start.UTC(), h.Telescope, h.Observation}}
	if h.Channels > 1 {
		comment.Edges = &edgeChannels{g.LowHz, float64(h.Channels) * h.ChannelWidthHz, h.Channels}
	}
	origin, err := json.Marshal(comment)
	if err != nil {
		return nil, err
	}
	m := &Mask{header: h, grid: g, slots: make([]state, len(g.Slots)), states: make([]state, len(g.Slots)*g.Parts)}
	if m.file, err = os.Create(MaskPath(beamPath)); err != nil {
		return nil, err
	}
	m.pending = fmt.Appendf(nil, "%s%s\n%s\n", maskMagic, origin, maskColumns)
	if m.flush(); m.err != nil {
		return nil, cmp.Or(m.err, m.file.Close())
	}
	return m, nil
}

// Write records a checked chunk. Call it before storing the samples, so that a kill leaves no filling unlisted.
func (m *Mask) Write(c Chunk) error {
	for t := range c.Samples {
		if m.classify(c, t) {
			m.regroup(c.First + int64(t))
		}
	}
	for _, r := range m.open {
		m.extend(r, c.First+int64(c.Samples))
	}
	m.flush()
	return m.err
}

func (m *Mask) classify(c Chunk, t int) (changed bool) {
	for slot, i := range m.grid.Slots {
		s, common := &Subband{}, padded
		if i != Gap {
			s = &c.Subbands[i]
			common = stateOf(s.Weight(t))
		}
		// Within a chunk the same channels are listed, so the others need a visit only when their state changes.
		states, others, next := m.states[slot*m.grid.Parts:][:m.grid.Parts], t == 0 || common != m.slots[slot], 0
		set := func(end int, to state) {
			for ; next < end; next++ {
				changed, states[next] = changed || states[next] != to, to
			}
		}
		for j := 0; s.Data != nil && j < len(s.Flagged); j++ {
			if others {
				set(int(s.Flagged[j]), common)
			}
			next = int(s.Flagged[j])
			set(next+1, stateOf(s.FlaggedWeight(j, t)))
		}
		if m.slots[slot] = common; others {
			set(len(states), common)
		}
	}
	return changed
}

// regroup ends the runs that no longer hold at a sample, and starts the new ones.
func (m *Mask) regroup(sample int64) {
	m.next = m.next[:0]
	for from, to := 0, 0; from < len(m.states); from = to {
		state := m.states[from]
		for to < len(m.states) && m.states[to] == state {
			to++
		}
		if state == whole {
			continue
		}
		i, found := slices.BinarySearchFunc(m.open, from, func(r run, from int) int { return r.from - from })
		if found && m.open[i].to == to && m.open[i].state == state {
			m.next = append(m.next, m.open[i])
			m.open[i].state = whole
		} else {
			m.next = append(m.next, m.begin(run{from: from, to: to, state: state, first: sample}))
		}
	}
	for _, r := range m.open {
		if r.state != whole {
			m.extend(r, sample)
		}
	}
	m.open, m.next = m.next, m.open
}

func (m *Mask) begin(r run) run {
	if len(m.pending) >= bufferBytes(m.grid) {
		m.flush()
	}
	edge := func(part int) float64 {
		return m.grid.LowHz + (float64(part*(m.header.Channels/m.grid.Parts))-0.5)*m.header.ChannelWidthHz
	}
	m.pending = fmt.Appendf(m.pending, "%d,", r.first)
	r.countAt = m.written + int64(len(m.pending))
	m.pending = fmt.Appendf(m.pending, countFormat+",%.6f,%.6f,%s\n", 1, edge(r.from), edge(r.to),
		[...]string{filled: Filled, partial: Partial, padded: Padded}[r.state])
	return r
}

func (m *Mask) extend(r run, end int64) {
	count := fmt.Appendf(nil, countFormat, end-r.first)
	if r.countAt >= m.written {
		copy(m.pending[r.countAt-m.written:], count)
	} else if m.err == nil {
		_, m.err = m.file.WriteAt(count, r.countAt)
	}
}

func (m *Mask) flush() {
	if m.err == nil && len(m.pending) > 0 {
		if _, m.err = m.file.WriteAt(m.pending, m.written); m.err != nil {
			_ = m.file.Truncate(m.written) // half a row would spoil the rest
		}
	}
	m.written += int64(len(m.pending))
	m.pending = m.pending[:0]
}

// Close syncs the file.
func (m *Mask) Close() error { return cmp.Or(m.err, m.file.Sync(), m.file.Close()) }
