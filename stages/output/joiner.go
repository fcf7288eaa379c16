package output

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// place is where a subband lies in the blocks.
type place struct {
	lane   int
	index  int // in the lane
	before int // the beams of the lane's earlier subbands
}

// joinedLane is what one lane brought to a step.
type joinedLane struct {
	done bool
	data []float32 // as kernels.Block.Beams
	own  []float32 // the same, except while data is borrowed
	// weights is [pointing], nil for those of other lanes, and then [all stations, each fly's eye][sample], flat.
	weights [][]float32
	good    [][]int64 // [pointing][all stations, each fly's eye]: valid spectra
	counts  [][]int32 // shaped like weights: the spectra behind each
	cuts    [][]cut   // [subband of the lane][all stations, each fly's eye]; nil if nothing is ever flagged
}

// joiner gathers the lanes of one step, so that no product is held while its neighbours are awaited.
type joiner struct {
	plan   *kernels.Plan
	lanes  []joinedLane
	places [][]place // [pointing][its subbands, by rising position]

	borrows bool // see Options.Borrow

	origin, step int64
	scan         int
	first        int64 // the step's first beam sample
	samples      int   // 0 while there is nothing to write
}

// weightRows is how many sets of weights a pointing's beams have.
func weightRows(f *kernels.Beamformer, pointing int) int {
	if f.Beams[pointing].FlysEye {
		return 1 + len(f.Stations)
	}
	return 1
}

// weightRow is the set that one beam uses. The fly's eyes come last.
func weightRow(f *kernels.Beamformer, pointing, index int) int {
	return max(0, index-f.Count(pointing)+weightRows(f, pointing))
}

func joinerBytes(o *stages.Observation) (bytes int64) {
	f := o.Plan.Beamformer
	for lane, subbands := range o.Lanes {
		bytes += 4 * int64(o.Plan.BeamFloats(lane, len(subbands), f.Bank.MaxSpectra))
		for pointing, n := range subbandsByPointing(o, lane) {
			bytes += int64(n)*cutBytes(&o.Plan, pointing) + 8*int64(min(n, 1)*weightRows(f, pointing)*f.Bank.MaxSpectra/f.Average)
			bytes += int64(n*f.Count(pointing)) * int64(unsafe.Sizeof(beam.Subband{}))
		}
	}
	return bytes + 4*int64(f.Bank.MaxSpectra)
}

func newJoiner(o *stages.Observation) *joiner {
	plan, f := &o.Plan, o.Plan.Beamformer
	j := &joiner{plan: plan, places: make([][]place, plan.PointingCount())}
	places, pointings := make([]place, len(o.Subbands)), make([]int, len(o.Subbands))
	for lane, subbands := range o.Lanes {
		l := joinedLane{
			data:    bulk.Make[float32](plan.BeamFloats(lane, len(subbands), f.Bank.MaxSpectra)),
			weights: make([][]float32, plan.PointingCount()),
			good:    make([][]int64, plan.PointingCount()),
			counts:  make([][]int32, plan.PointingCount()),
		}
		l.own = l.data
		before := 0
		for i, subband := range subbands {
			pointing := plan.Lanes[lane].Pointing(i)
			places[subband], pointings[subband] = place{lane, i, before}, pointing
			before += f.Count(pointing)
			if l.weights[pointing] == nil {
				l.weights[pointing] = make([]float32, weightRows(f, pointing)*f.Bank.MaxSpectra/f.Average)
				l.good[pointing] = make([]int64, weightRows(f, pointing))
				l.counts[pointing] = make([]int32, len(l.weights[pointing]))
			}
			if plan.Flagging() {
				l.cuts = append(l.cuts, make([]cut, weightRows(f, pointing)))
			}
		}
		j.lanes = append(j.lanes, l)
	}
	for subband, pointing := range pointings {
		j.places[pointing] = append(j.places[pointing], places[subband])
	}
	return j
}

// check refuses a product whose beams would not line up with those of the step's other lanes.
func (j *joiner) check(p *stages.Product) error {
	s, f := p.Beamformed, j.plan.Beamformer
	average := int64(f.Average)
	switch {
	case s.Count < 0 || s.Count > f.Bank.MaxSpectra || s.Count%f.Average != 0 || s.First%average != 0:
		return fmt.Errorf("%d spectra from %d are not a block's whole samples of a beam", s.Count, s.First)
	case j.samples > 0 && p.Step == j.step && (s.First/average != j.first || s.Count/f.Average != j.samples):
		return fmt.Errorf("its %d spectra of beams from %d are not those of the other lanes", s.Count, s.First)
	case p.Record.Outcome != flagging.Done:
		return nil
	}
	lane := p.Record.Lane
	if want := j.plan.BeamFloats(lane, j.plan.Lanes[lane].Subbands(), s.Count); len(p.Beams) != want {
		return fmt.Errorf("%d values of beams, not %d", len(p.Beams), want)
	}
	return checkMasks(j.plan, s)
}

// add takes all that it needs from a product, and returns each pointing's valid spectra summed over stations.
func (j *joiner) add(p *stages.Product) (good []int64) {
	s, f := p.Beamformed, j.plan.Beamformer
	j.origin, j.step, j.first, j.samples = p.Origin, p.Step, s.First/int64(f.Average), s.Count/f.Average
	j.scan, good = p.Scan, make([]int64, j.plan.PointingCount())
	if p.Record.Outcome != flagging.Done || j.samples == 0 {
		return good
	}
	lane := &j.lanes[p.Record.Lane]
	lane.done = true
	if j.borrows {
		lane.data = p.Beams
	} else {
		copyFloats(lane.data, p.Beams)
	}
	for pointing, weights := range lane.weights {
		if weights == nil {
			continue
		}
		counts := j.plan.ValidStations(s, pointing)
		good[pointing] = j.weigh(j.shares(lane, pointing, 0), func(i int) int32 { return counts[i] })
		lane.good[pointing][0] = good[pointing]
		for row, station := range f.Stations[:weightRows(f, pointing)-1] {
			valid := s.Valid[pointing*j.plan.Stations+station]
			lane.good[pointing][1+row] = j.weigh(j.shares(lane, pointing, 1+row),
				func(i int) int32 { return int32(valid[i/64] >> (i % 64) & 1) })
		}
	}
	return good
}

// weigh fills in each sample's share of its stations' spectra, and returns the number of valid ones.
func (j *joiner) weigh(s shares, valid func(spectrum int) int32) (total int64) {
	average := j.plan.Beamformer.Average
	for sample := range j.samples {
		var sum int64
		for i := range average {
			sum += int64(valid(sample*average + i))
		}
		s.counts[sample], s.weights[sample] = int32(sum), float32(float64(sum)/float64(s.stations*average))
		total += sum
	}
	return total
}

// gather points subbands at one beam's share of the step. A lane that was lost, or never came, leaves its own nil.
func (j *joiner) gather(subbands []beam.Subband, pointing, index int) {
	f := j.plan.Beamformer
	values := f.Bank.Channels * j.samples * j.plan.BeamComponents()
	row := weightRow(f, pointing, index)
	for i, at := range j.places[pointing] {
		subbands[i] = beam.Subband{}
		if lane := j.lanes[at.lane]; lane.done {
			subbands[i].Data = slices.Clip(lane.data[(at.before+index)*values:][:values])
			subbands[i].Weights = slices.Clip(lane.weights[pointing][row*j.samples:][:j.samples])
			if lane.cuts != nil {
				subbands[i].Flagged, subbands[i].FlaggedWeights = lane.cuts[at.index][row].channels, lane.cuts[at.index][row].weights
			}
		}
	}
}

// weight is one beam's share of the step, in the ledger's unit.
func (j *joiner) weight(pointing, index int) (total int64) {
	f := j.plan.Beamformer
	row := weightRow(f, pointing, index)
	for _, at := range j.places[pointing] {
		if lane := &j.lanes[at.lane]; lane.done {
			if total += lane.good[pointing][row] * int64(f.Bank.Channels); lane.cuts != nil {
				total -= lane.cuts[at.index][row].spectra
			}
		}
	}
	return total
}

// copy takes another's step.
func (j *joiner) copy(from *joiner) {
	j.origin, j.step, j.scan, j.first, j.samples = from.origin, from.step, from.scan, from.first, from.samples
	inParallel(len(j.lanes), len(j.lanes)*len(j.lanes[0].data)/parallelFloats, func(i int) {
		dst, src := &j.lanes[i], &from.lanes[i]
		if dst.done = src.done; !src.done {
			return
		}
		copy(dst.data, src.data)
		for pointing := range src.weights {
			copy(dst.weights[pointing], src.weights[pointing])
			copy(dst.good[pointing], src.good[pointing])
		}
		for subband, cuts := range src.cuts {
			for row := range cuts {
				dst.cuts[subband][row].copy(&cuts[row])
			}
		}
	})
}

// reset forgets the step.
func (j *joiner) reset() {
	j.samples = 0
	for i := range j.lanes {
		j.lanes[i].done = false
	}
}
