package bench

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

// Checked says how a run's products compare with the float64 reference.
type Checked struct {
	Visibilities int     `json:"visibilities"` // pieces: a subband of an integration, from up to three stations
	Beams        int     `json:"beams"`        // pieces: a sample of a subband of a beam
	Error        float64 `json:"error"`        // the worst
}

// errIncomplete is a piece with less weight than its samples should give it.
var errIncomplete = errors.New("it lacks some of its spectra")

// verify computes the pieces again from the loops. Where the run lost data, it leaves out those that lack some.
func (w *witness) verify(input *loops, tolerance float64, lossy bool) (checked Checked, err error) {
	var (
		group errgroup.Group
		mutex sync.Mutex
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	judge := func(count *int, name string, compare func() (float64, error)) {
		group.Go(func() error {
			relative, err := compare()
			if lossy && errors.Is(err, errIncomplete) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			mutex.Lock()
			defer mutex.Unlock()
			*count, checked.Error = *count+1, max(checked.Error, relative)
			return nil
		})
	}
	for _, piece := range w.visibilities {
		p, b := w.excerpt(input, piece.spot, w.stations, w.observation.Plan.Correlator, piece.from, piece.to)
		judge(&checked.Visibilities, fmt.Sprintf("the visibilities of lane %d from sample %d", piece.lane, piece.from),
			func() (float64, error) {
				return piece.compare(p, b, w.observation.Timeline.IntegrationSpectra, tolerance)
			})
	}
	for _, piece := range w.beams {
		f := *w.observation.Plan.Beamformer
		length := int64(f.SampleLength())
		p, b := w.excerpt(input, piece.spot, f.Stations, f.Bank, piece.sample*length, (piece.sample+1)*length)
		judge(&checked.Beams, fmt.Sprintf("sample %d of beam %d in lane %d", piece.sample, piece.beam, piece.lane),
			func() (float64, error) { return piece.compare(p, b, f, tolerance) })
	}
	err = group.Wait()
	return checked, err
}

// compare passes over the channels that lost spectra to flags, by taking the reference's own values for them.
func (piece visibilityPiece) compare(p *kernels.Plan, b *kernels.Block, full int64, tolerance float64) (float64, error) {
	channels, products := p.Correlator.Channels, p.Format.Pols*p.Format.Pols
	want := kernels.Reference(p, b)
	for second, mask := range b.Correlate.Valid {
		for first, other := range b.Correlate.Valid[:second+1] {
			count := float64(mask.CountBoth(other))
			for channel := range channels {
				cell := kernels.Baseline(first, second)*channels + channel
				got := math.Round(float64(piece.weights[cell]) * float64(full))
				if got > count || got < count && !piece.flagging {
					return 0, fmt.Errorf("a baseline has the weight of %g spectra, not %g: %w", got, count, errIncomplete)
				}
				for i := cell * products; i < (cell+1)*products; i++ {
					sum := complex(count*float64(piece.means[2*i]), count*float64(piece.means[2*i+1]))
					if got < count {
						sum = want[i]
					}
					b.Visibilities = append(b.Visibilities, float32(real(sum)), float32(imag(sum)))
				}
			}
		}
	}
	return randomblock.Compare(p, b.Visibilities, want, tolerance)
}

func (piece beamPiece) compare(p *kernels.Plan, b *kernels.Block, f kernels.Beamformer, tolerance float64) (float64, error) {
	f.Stations, f.Beams = nil, []kernels.Beams{{Coherent: 1}}
	for station := range p.Stations {
		f.Stations = append(f.Stations, station)
	}
	for i, cell := range b.Delays {
		b.Delays[i].Beams = [][]float64{cell.Beams[0][piece.beam*p.Stations:][:p.Stations]}
	}
	p.Beamformer, b.Beamform, b.Correlate, b.Beams = &f, b.Correlate, kernels.Spectra{}, piece.values
	want, components := kernels.ReferenceBeams(p, b), p.BeamComponents()
	for i := range b.Beams {
		if slices.Contains(piece.flagged, int32(i/components)) {
			b.Beams[i] = float32(want[i])
		}
	}
	return randomblock.CompareBeams(p, b, want, tolerance)
}

// excerpt makes a plan and a block that correlate some samples of one subband of some stations. It takes the samples
// from the loops and finds the valid spectra itself, so that it owes nothing to ingest.
func (w *witness) excerpt(input *loops, at spot, stations []int, bank kernels.FilterBank, from, to int64) (
	*kernels.Plan, *kernels.Block,
) {
	whole, stride := &w.observation.Plan, int64(bank.Stride())
	lane := kernels.Lane{FrameSlots: 1, Slots: slices.Repeat([][]int{{0}}, len(stations))}
	if centres := whole.Lanes[at.lane].CentresHz; len(centres) > 0 {
		lane.CentresHz = centres[at.index:][:1]
	}
	p := &kernels.Plan{Stations: len(stations), Format: whole.Format, Lanes: []kernels.Lane{lane}, Correlator: bank,
		SampleRateHz: whole.SampleRateHz}
	b := &kernels.Block{Correlate: kernels.Spectra{First: from / stride, Count: int((to - from) / stride)}}
	w.steer(b, at, stations, from, to)
	cells := p.Cells(b)
	for i, station := range stations {
		valid, first, last := kernels.NewMask(b.Correlate.Count), w.samples, int64(0)
		for j := range b.Correlate.Count {
			m := b.Correlate.First + int64(j)
			cell := slices.IndexFunc(cells, func(c kernels.DelayCell) bool { return (2*m+1)*stride < 2*c.To })
			start := bank.WindowStart(m) - cells[cell].Stations[i].Shift
			if end := start + int64(bank.Window()); start >= 0 && end <= w.samples {
				valid.Set(j, j+1)
				first, last = min(first, start), max(last, end)
			}
		}
		in, size := kernels.Input{First: first - first%lofar.PacketSamples}, whole.Format.SlotBytes()
		for sample := in.First; sample < last; sample += lofar.PacketSamples {
			payload := input.of(station)[at.lane].payload(sample / lofar.PacketSamples)
			in.Frames[0] = append(in.Frames[0], payload[at.index*size:][:size]...)
		}
		b.Inputs, b.Correlate.Valid = append(b.Inputs, in), append(b.Correlate.Valid, valid)
	}
	return p, b
}

// steer gives an excerpt its delays and calibration.
func (w *witness) steer(b *kernels.Block, at spot, stations []int, from, to int64) {
	o, all := w.observation, w.observation.Plan.Stations
	for sample := from; o.Delays != nil && sample < to; {
		cell := o.Delays.Cell(origin(), sample/o.Delays.CellSamples())
		cell.Stations = pick(cell.Stations[o.Plan.Lanes[at.lane].Pointing(at.index)*all:], stations)
		b.Delays, sample = append(b.Delays, cell), cell.To
	}
	if len(o.Calibration) == 0 || o.Calibration[at.lane] == nil {
		return
	}
	c, pols := o.Calibration[at.lane], o.Plan.Format.Pols
	b.Calibration = &kernels.Calibration{}
	for _, station := range stations {
		b.Calibration.Gains = append(b.Calibration.Gains, c.Gains[(at.index*all+station)*pols:][:pols]...)
		b.Calibration.DelaysSeconds = append(b.Calibration.DelaysSeconds, c.DelaysSeconds[station*pols:][:pols]...)
	}
}
