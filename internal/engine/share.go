package engine

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// Where the runs that share an observation write, and what each says of itself.
const partsFolder, partFile = "parts", "part.json"

// PartFolder is the output folder of one of the runs that share an observation's.
func PartFolder(out, name string) string { return filepath.Join(out, partsFolder, name) }

// share is some lanes of an observation. Its stages see a whole observation that has only those, so lanes, subbands
// and blocks have other numbers there than in the ledger. A nil share is all lanes.
type share struct {
	whole    *stages.Observation
	lanes    []int // rising
	subbands []int // rising
}

func newShare(whole *stages.Observation, lanes []int) (*share, error) {
	s := &share{whole: whole, lanes: slices.Compact(slices.Sorted(slices.Values(lanes)))}
	for _, lane := range s.lanes {
		if lane < 0 || lane >= len(whole.Lanes) {
			return nil, fmt.Errorf("there is no lane %d: the observation has %d", lane, len(whole.Lanes))
		}
		s.subbands = append(s.subbands, whole.Lanes[lane]...)
	}
	slices.Sort(s.subbands)
	return s, nil
}

// pick takes the items at some positions of a list, which may be empty.
func pick[T any](all []T, positions []int) (some []T) {
	for i := 0; i < len(positions) && len(all) > 0; i++ {
		some = append(some, all[positions[i]])
	}
	return some
}

// own renumbers those of some subbands that are the share's.
func (s *share) own(subbands []int) (own []int) {
	for _, subband := range subbands {
		if i, found := slices.BinarySearch(s.subbands, subband); found {
			own = append(own, i)
		}
	}
	return own
}

// input narrows the input of the whole observation, and that observation with it.
func (s *share) input(in ingest.Options) ingest.Options {
	o := *s.whole
	o.Subbands, o.Lanes = pick(o.Subbands, s.subbands), pick(o.Lanes, s.lanes)
	o.Plan.Lanes, o.Calibration = pick(o.Plan.Lanes, s.lanes), pick(o.Calibration, s.lanes)
	for i, subbands := range o.Lanes {
		o.Lanes[i] = s.own(subbands)
	}
	in.Observation, in.Sources = &o, slices.Clone(in.Sources)
	for i, sources := range in.Sources {
		in.Sources[i] = pick(sources, s.lanes)
	}
	in.Strands = slices.Clone(in.Strands)
	for i, strands := range in.Strands {
		in.Strands[i] = pick(strands, s.lanes)
	}
	if in.Steering != nil {
		in.Steering = sharedSteering{in.Steering, s.lanes}
	}
	return in
}

type sharedSteering struct {
	whole stages.Steering
	lanes []int
}

func (s sharedSteering) At(origin, step int64) stages.Setting {
	setting := s.whole.At(origin, step)
	setting.Calibration = pick(setting.Calibration, s.lanes)
	return setting
}

// scans narrows the geometry of each scan.
func (s *share) scans(whole func(int) *array.Array) func(int) *array.Array {
	if s == nil {
		return whole
	}
	return func(scan int) *array.Array {
		a := *whole(scan)
		a.Pointings = slices.Clone(a.Pointings)
		for i := range a.Pointings {
			a.Pointings[i].Subbands = s.own(a.Pointings[i].Subbands)
		}
		return &a
	}
}

// lane and number give the whole observation's for the share's.
func (s *share) lane(lane int) int {
	if s == nil || lane < 0 {
		return lane
	}
	return s.lanes[lane]
}

func (s *share) number(block int64) int64 {
	if s == nil {
		return block
	}
	own := int64(len(s.lanes))
	return block/own*int64(len(s.whole.Lanes)) + int64(s.lanes[block%own])
}

func (s *share) block(b flagging.Block) flagging.Block {
	b.Number, b.Lane = s.number(b.Number), s.lane(b.Lane)
	return b
}

func (s *share) event(e flagging.Event) flagging.Event {
	e.Lane = s.lane(e.Lane)
	return e
}

func (s *share) loss(l flagging.Loss) flagging.Loss {
	l.Lane = s.lane(l.Lane)
	return l
}

func (s *share) fault(f flagging.Fault) flagging.Fault {
	f.Blocks = slices.Clone(f.Blocks)
	for i, block := range f.Blocks {
		f.Blocks[i] = s.number(block)
	}
	return f
}

// drills keeps those of the share's blocks, under their numbers in it.
func (s *share) drills(whole map[int64][]kernels.Drill) map[int64][]kernels.Drill {
	own, lanes := map[int64][]kernels.Drill{}, int64(len(s.whole.Lanes))
	for block, drills := range whole {
		if i := slices.Index(s.lanes, int(block%lanes)); i >= 0 {
			own[block/lanes*int64(len(s.lanes))+int64(i)] = drills
		}
	}
	return own
}

func (s *share) describe(w io.Writer) error {
	return json.NewEncoder(w).Encode(map[string]any{"version": 1, "lanes": s.lanes, "subbands": s.subbands})
}

// narrow leaves a planned run only the lanes of its options. Steering keeps the whole observation.
func (r *pipeline) narrow() error {
	s, err := newShare(r.observation, r.options.Lanes)
	if err != nil {
		return err
	}
	r.ledger.share, r.input.Options, r.options.Drills = s, s.input(r.input.Options), s.drills(r.options.Drills)
	r.observation, r.array = r.input.Observation, s.scans(oneScan(r.array))(0)
	g := *r.lanes
	g.subbands, g.lanes, g.sources = r.observation.Lanes, r.observation.Plan.Lanes, r.input.Sources
	g.bytesPerSecond *= float64(len(s.subbands)) / float64(len(s.whole.Subbands))
	r.lanes = &g
	return nil
}
