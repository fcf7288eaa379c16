package ingest_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// jumpy is a delay model whose shifts leap from cell to cell, often to their bounds.
type jumpy struct {
	plan        *kernels.Plan
	cell, bound int64
	calls       map[int64]int
}

func (j jumpy) CellSamples() int64 { return j.cell }
func (j jumpy) MaxShift() int64    { return j.bound }

func (jumpy) Unknown(int64, flagging.Range, int, int) []flagging.Range { return nil }

func (j jumpy) shift(index int64, mask int) int64 {
	draw := rand.NewPCG(uint64(index), uint64(mask)).Uint64() % uint64(4*j.bound+1)
	return min(max(int64(draw)-2*j.bound, -j.bound), j.bound)
}

func (j jumpy) Cell(_, index int64) kernels.DelayCell {
	j.calls[index]++
	cell := kernels.DelayCell{From: index * j.cell, To: (index + 1) * j.cell}
	for mask := range j.plan.PointingCount() * j.plan.Stations {
		cell.Stations = append(cell.Stations, kernels.Delay{Shift: j.shift(index, mask)})
	}
	cell.Beams = make([][]float64, j.plan.PointingCount())
	return cell
}

// point gives an observation pointings, and most often delays and a beamformer, which may replace the correlator.
func point(random *rand.Rand, o *stages.Observation) {
	plan := &o.Plan
	plan.Pointings, plan.SampleRateHz = 1+random.IntN(3), o.Rate.Hz()
	for i := range plan.Lanes {
		lane, inputs := &plan.Lanes[i], plan.Stations*plan.Format.Pols
		for range lane.Subbands() {
			lane.CentresHz = append(lane.CentresHz, 1e8)
			lane.Pointings = append(lane.Pointings, random.IntN(plan.Pointings))
		}
		o.Calibration = append(o.Calibration, &kernels.Calibration{
			Gains: make([][2]float32, lane.Subbands()*inputs), DelaysSeconds: make([]float64, inputs),
		})
	}
	if random.IntN(5) > 0 {
		o.Delays = jumpy{plan, 1 + random.Int64N(900), random.Int64N(5 << random.IntN(10)), map[int64]int{}}
	}
	if random.IntN(4) > 0 {
		f := &kernels.Beamformer{
			Bank:   kernels.FilterBank{Channels: 1 << random.IntN(7), Taps: 1},
			Stokes: kernels.StokesI, Average: 1 + random.IntN(20),
			Stations: []int{0, 1}[random.IntN(plan.Stations):plan.Stations],
			Beams:    slices.Repeat([]kernels.Beams{{Incoherent: true}}, plan.Pointings),
		}
		if f.Bank.Channels > 1 {
			f.Bank.Taps += random.IntN(5)
		}
		plan.Beamformer = f
		if f.Bank.MaxSpectra = ingest.MaxBeamSpectra(o); random.IntN(3) == 0 {
			plan.Correlator = kernels.FilterBank{}
		}
	}
	plan.MaxFrames, plan.MaxCells = ingest.MaxFrames(o), ingest.MaxCells(o)
}

// expectedPass is the spectra that are due in a block, and what the block has for them.
type expectedPass struct {
	bank     kernels.FilterBank
	spectra  []int64
	stations []int
	got      kernels.Spectra
}

// expectedPasses covers skipped blocks too: none of their spectra may have been valid.
func expectedPasses(o *stages.Observation, b *stages.Block, length int64) (passes []expectedPass) {
	add := func(bank kernels.FilterBank, average int, stations []int, got kernels.Spectra) {
		pass, stride := expectedPass{bank: bank, stations: stations, got: got}, int64(bank.Channels)
		for n := b.Record.First; n < b.Record.First+b.Record.Samples; n++ {
			if sample := stride * int64(average); n%sample == 0 && n+sample <= length {
				for i := range int64(average) {
					pass.spectra = append(pass.spectra, n/stride+i)
				}
			}
		}
		passes = append(passes, pass)
	}
	if o.Plan.Correlates() {
		add(o.Plan.Correlator, 1, []int{0, 1}, b.Work.Correlate)
	}
	if f := o.Plan.Beamformer; f != nil {
		add(f.Bank, f.Average, f.Stations, b.Work.Beamform)
	}
	return passes
}

// checkSpectra returns the number of valid spectra.
func (m *model) checkSpectra(t *testing.T, o *stages.Observation, b *stages.Block, p expectedPass, station int,
	s shape,
) (valid int) {
	skipped := b.Record.Outcome == flagging.Skipped
	if !skipped && (p.got.Count != len(p.spectra) || p.got.Count > 0 && p.got.First != p.spectra[0]) {
		t.Fatalf("block %d has %d spectra from %d, not %v", b.Work.Number, p.got.Count, p.got.First, p.spectra)
	}
	lane, channels := o.Plan.Lanes[b.Work.Lane], int64(p.bank.Channels)
	for pointing := range o.Plan.PointingCount() {
		mask := pointing*o.Plan.Stations + station
		used := slices.Contains(p.stations, station) &&
			(lane.Pointings == nil || slices.Contains(lane.Pointings, pointing))
		seen := [2]int64{math.MinInt64, math.MinInt64} // the window checked last
		for i, spectrum := range p.spectra {
			from := spectrum*channels - int64(p.bank.Taps-1)*channels/2
			if j, ok := o.Delays.(jumpy); ok {
				from -= j.shift((2*spectrum+1)*channels/(2*j.cell), mask)
			}
			to, whole := from+int64(p.bank.Taps)*channels, used
			for n := from; n < to && whole; n++ {
				whole = m.cells[b.Origin+n] != nil
			}
			if whole != (!skipped && p.got.Valid[mask].Has(i)) {
				t.Fatalf("block %d, mask %d: spectrum %d should be valid: %v", b.Work.Number, mask, i, whole)
			}
			if !whole {
				continue
			}
			for n := from; n < to; n++ {
				if (n < seen[0] || n >= seen[1]) &&
					!bytes.Equal(sampleOf(b.Work.Inputs[station], n, s), m.cells[b.Origin+n]) {
					t.Fatalf("block %d, station %d: sample %d is wrong", b.Work.Number, station, n)
				}
			}
			valid, seen = valid+1, [2]int64{from, to}
		}
	}
	return valid
}

func sampleOf(in kernels.Input, n int64, s shape) []byte {
	at := int(n - in.First)
	offset, run := at/16*s.slots*8*s.bits, in.Frames[0]
	if offset >= len(run) {
		offset, run = offset-len(run), in.Frames[1]
	}
	return cells(run[offset:], at%16, s)
}

func TestEachCellOfDelaysIsComputedOnce(t *testing.T) {
	s, path := plain(1), save(t, stream(base, 200))
	s.lanes = 2
	o := s.options([]string{path, path})
	plan := &o.Observation.Plan
	model := jumpy{plan, 700, 3, map[int64]int{}}
	o.Observation.Delays, plan.SampleRateHz = model, o.Observation.Rate.Hz()
	plan.Lanes[0].CentresHz, plan.Lanes[1].CentresHz = []float64{1e8}, []float64{2e8}
	plan.MaxFrames, plan.MaxCells = ingest.MaxFrames(o.Observation), ingest.MaxCells(o.Observation)
	replay(t, o, nil)
	for index := range int64(5) {
		if model.calls[index] != 1 || len(model.calls) != 5 {
			t.Fatalf("calls for each cell: %v", model.calls)
		}
	}
}
