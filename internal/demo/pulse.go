package demo

import (
	"errors"
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

const dispersionConstant = 4148.808e12 // s Hz² for a DM of 1 pc/cm³

// Pulse is a filterbank, and its sum along the pulsar's sweep. Both are in standard deviations of their noise.
type Pulse struct {
	Header    sigproc.Header
	DM        float64
	Waterfall [][]float64 // [channel][sample], from the highest frequency down
	Profile   []float64   // [sample], as it reaches the highest frequency
}

// Peak is the highest sample of the profile: its centre, in seconds from the start, and its signal-to-noise.
func (p *Pulse) Peak() (seconds, snr float64) {
	snr = slices.Max(p.Profile)
	return (float64(slices.Index(p.Profile, snr)) + 0.5) * p.Header.SampleSeconds, snr
}

func dedisperse(pulsar config.Pulsar, path string) (*Pulse, error) {
	r, err := sigproc.Open(path)
	if err != nil {
		return nil, err
	}
	h := r.Header
	values := make([]float32, int(h.Samples)*h.Channels)
	samples, err := r.Read(values)
	if err := errors.Join(err, r.Close()); err != nil {
		return nil, err
	}
	lag := func(channel int) int {
		delay := math.Pow(h.FirstHz+float64(channel)*h.StepHz, -2) - math.Pow(h.FirstHz, -2)
		return int(math.Round(dispersionConstant * pulsar.DM * delay / h.SampleSeconds))
	}
	if samples <= lag(h.Channels-1) {
		return nil, errors.New("the beam is shorter than the pulse's sweep")
	}
	p := &Pulse{Header: h, DM: pulsar.DM, Profile: make([]float64, samples-lag(h.Channels-1))}
	for channel := range h.Channels {
		series := make([]float64, samples)
		for i := range series {
			series[i] = float64(values[i*h.Channels+channel])
		}
		p.Waterfall = append(p.Waterfall, standardise(series))
		for i, v := range series[lag(channel):][:len(p.Profile)] {
			p.Profile[i] += v
		}
	}
	standardise(p.Profile)
	return p, nil
}

// standardise scales a series in place by its median and its median deviation, which pulses hardly move.
func standardise(series []float64) []float64 {
	median := func(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
	level, deviations := median(series), make([]float64, len(series))
	for i, v := range series {
		deviations[i] = math.Abs(v - level)
	}
	sigma := max(1.4826*median(deviations), math.SmallestNonzeroFloat64)
	for i, v := range series {
		series[i] = (v - level) / sigma
	}
	return series
}
