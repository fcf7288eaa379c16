package output

import (
	"path/filepath"
	"slices"

	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/stages"
)

type arrowWriter struct {
	files         VisibilityFiles
	writer        *arrowvis.Writer
	frequenciesHz []float64

	described bool            // it keeps a geometry file
	scans     []geometry.Scan // in that file
	scan      int             // the last of them
	written   int64           // integrations
}

// Arrow starts an Arrow IPC stream, replacing any other. Its geometry goes beside it, where that is known.
func (f VisibilityFiles) Arrow() (VisibilitySink, error) {
	o := f.Observation
	w := &arrowWriter{files: f, described: f.Array(0).Located && KnowsFrequencies(o)}
	if !f.Resume {
		var err error
		if w.writer, err = arrowvis.Create(f.arrowPath(), arrowHeader(o)); err != nil {
			return VisibilitySink{}, err
		}
	}
	for subband := range o.Subbands {
		w.frequenciesHz = append(w.frequenciesHz, middleHz(o, o.Plan.Correlator, subband))
	}
	return VisibilitySink{Name: filepath.Base(f.arrowPath()), Format: "arrow", Writer: w}, nil
}

func (f VisibilityFiles) arrowPath() string { return filepath.Join(f.Dir, visibilitiesStem+".arrows") }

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

func (w *arrowWriter) Write(in *Integration) error {
	if err := w.describe(in); err != nil {
		return err
	}
	err := w.writer.Write(arrowvis.Integration{
		Time: in.Centre, FrequenciesHz: w.frequenciesHz, Row: in.run, Weights: in.Weights,
	})
	if err == nil {
		w.written++
	}
	return err
}

// describe stores a scan's geometry ahead of its first rows, so that they are never read with another's.
func (w *arrowWriter) describe(in *Integration) error {
	if !w.described || w.scans != nil && in.Scan == w.scan {
		return nil
	}
	scans := slices.DeleteFunc(slices.Clone(w.scans), func(s geometry.Scan) bool { return s.First == w.written })
	scans = append(scans, geometry.Scan{First: w.written, Pointings: w.files.geometry(in)}.Sharing(scans))
	if err := geometry.Write(filepath.Join(w.files.Dir, geometry.FileName), scans); err != nil {
		return err
	}
	w.scans, w.scan = scans, in.Scan
	return nil
}

func (w *arrowWriter) Close() error { return w.writer.Close() }
