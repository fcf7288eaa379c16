package bench

import (
	"slices"
	"sync"
	"time"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/output"
)

// spot is a subband, by its lane and its place there.
type spot struct{ lane, index int }

// visibilityPiece is one subband of one integration, from a few stations.
type visibilityPiece struct {
	spot
	from, to int64     // samples
	means    []float32 // [baseline][channel][product][re, im]
	weights  []float32 // [baseline][channel]
	flagging bool      // channels may have lost spectra to flags
}

// beamPiece is one sample of one subband of a coherent beam.
type beamPiece struct {
	spot
	beam    int
	sample  int64
	values  []float32 // [channel][component]
	flagged []int32   // channels
}

// witness is the sinks of a measurement. They discard everything but a few pieces to check: from each lane, at the
// start, at the end, and where a fault is injected.
type witness struct {
	observation *stages.Observation
	samples     int64   // in the observation
	moments     []int64 // the samples to keep pieces at
	spots       []spot
	stations    []int
	ending      func() // called when a sink has the observation's end

	arrivals     []time.Time // of the integrations
	visibilities []visibilityPiece
	weights      []float32 // scratch

	mutex sync.Mutex
	beams []beamPiece
}

func (w *witness) attach(o *output.Options, drills map[int64][]kernels.Drill) {
	observation, timeline := o.Observation, o.Observation.Timeline
	w.observation, w.stations = observation, endsAndMiddle(observation.Plan.Stations)
	// The last spectra lack the samples after them.
	w.moments = []int64{0, max(w.samples-1-timeline.MaxStepSamples()/2, 0)}
	for block := range drills {
		w.moments = append(w.moments, timeline.First(block/int64(len(observation.Lanes))))
	}
	for lane, subbands := range observation.Lanes {
		w.spots = append(w.spots, spot{lane, (len(subbands) - 1) * (lane + 1) / len(observation.Lanes)})
	}
	if p := &observation.Plan; p.Correlates() {
		w.weights = make([]float32, p.Baselines()*p.Correlator.Channels)
		o.Visibilities = append(o.Visibilities, output.VisibilitySink{Name: "bench", Format: "bench", Writer: w})
	}
	o.Beams = append(o.Beams, output.BeamSink{Format: "bench", Open: func(part output.BeamPart) (beam.Writer, error) {
		return beamWitness{w, part}, nil
	}})
}

func (w *witness) wants(from, to int64) bool {
	return slices.ContainsFunc(w.moments, func(sample int64) bool { return from <= sample && sample < to })
}

func (w *witness) Close() error { return nil }

func (w *witness) Write(in *output.Integration) error {
	o := w.observation
	w.arrivals = append(w.arrivals, time.Now())
	if in.To+o.Timeline.IntegrationSamples() > w.samples {
		w.ending()
	}
	if !w.wants(in.From, in.To) {
		return nil
	}
	size, channels := o.Plan.VisibilityFloats()/o.Plan.Baselines(), o.Plan.Correlator.Channels
	for _, at := range w.spots {
		piece, subband := visibilityPiece{spot: at, from: in.From, to: in.To}, o.Lanes[at.lane][at.index]
		piece.flagging = o.Plan.Flagging()
		in.Weights(subband, w.weights)
		for i, b := range w.stations {
			for _, a := range w.stations[:i+1] {
				piece.means = append(piece.means, in.Means(subband)[kernels.Baseline(a, b)*size:][:size]...)
				piece.weights = append(piece.weights, w.weights[kernels.Baseline(a, b)*channels:][:channels]...)
			}
		}
		w.visibilities = append(w.visibilities, piece)
	}
	return nil
}

// beamWitness is the writer of one beam.
type beamWitness struct {
	*witness
	part output.BeamPart
}

func (w beamWitness) Write(c beam.Chunk) error {
	o, f := w.observation, w.observation.Plan.Beamformer
	length, components := int64(f.SampleLength()), o.Plan.BeamComponents()
	first := (o.Rate.Index(w.part.Start)-origin())/length + c.First
	coherent := f.Beams[w.part.Pointing].Coherent
	// A chunk starts up to a sample after its block.
	if w.part.Beam >= coherent || !slices.Contains(endsAndMiddle(coherent), w.part.Beam) || o.Plan.PointingCount() > 1 ||
		!w.wants((first-1)*length+1, (first+int64(c.Samples))*length) {
		return nil
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, at := range w.spots {
		data, middle := c.Subbands[o.Lanes[at.lane][at.index]].Data, c.Samples/2
		if data == nil {
			continue // the ledger has the loss
		}
		piece := beamPiece{spot: at, beam: w.part.Beam, sample: first + int64(middle),
			flagged: slices.Clone(c.Subbands[o.Lanes[at.lane][at.index]].Flagged)}
		for channel := range f.Bank.Channels {
			piece.values = append(piece.values, data[(channel*c.Samples+middle)*components:][:components]...)
		}
		w.beams = append(w.beams, piece)
	}
	return nil
}
