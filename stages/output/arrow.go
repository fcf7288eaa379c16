package output

import (
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/stages"
)

type arrowSink struct {
	writer        *arrowvis.Writer
	frequenciesHz []float64
}

// NewArrowSink starts an Arrow IPC stream of visibilities, as in docs/formats.md. It replaces any file at path.
func NewArrowSink(path string, o *stages.Observation) (VisibilitySink, error) {
	writer, err := arrowvis.Create(path, arrowHeader(o))
	if err != nil {
		return nil, err
	}
	sink := &arrowSink{writer: writer}
	for _, subband := range o.Subbands {
		sink.frequenciesHz = append(sink.frequenciesHz, subband.CentreHz)
	}
	return sink, nil
}

func arrowHeader(o *stages.Observation) arrowvis.Header {
	return arrowvis.Header{
		Observation:        o.Name,
		Telescope:          o.Telescope,
		Stations:           o.Stations,
		Channels:           o.Plan.Correlator.Channels,
		Polarisations:      o.Plan.Format.Pols,
		ChannelWidthHz:     o.Rate.Hz() / float64(o.Timeline.Stride),
		IntegrationSeconds: float64(o.Timeline.IntegrationSamples()) / o.Rate.Hz(),
	}
}

func (s *arrowSink) Write(in *Integration) error {
	return s.writer.Write(arrowvis.Integration{
		Time: in.Centre, FrequenciesHz: s.frequenciesHz, Vis: in.means, Weights: in.Weights,
	})
}

func (s *arrowSink) Close() error { return s.writer.Close() }
