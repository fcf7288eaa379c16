package qualify

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

// The products of a baseline.
const (
	xx       = 0
	yy       = 3
	pairings = 4
)

// products is what a trial left in its output folder.
type products struct {
	channels int
	rows     [][]arrowvis.Row // [integration][subband]
	beams    map[string]*filterbank
	ledger   *report.Report
	uvh5     *measured // if the trial wrote it
}

// filterbank is a whole beam.
type filterbank struct {
	sigproc.Header
	values []float32 // [sample][component][channel]
}

// read refuses products that are not whole, so that no requirement is met by the absence of data.
func (b *bench) read(t *trial, dir string) (p *products, err error) {
	p = &products{channels: b.Channels, beams: map[string]*filterbank{}}
	if p.ledger, err = report.Load(dir); err != nil {
		return nil, err
	}
	rows, weights := 0, t.stations*(t.stations+1)/2*b.Channels
	for row, err := range arrowvis.Read(filepath.Join(dir, "visibilities.arrows")) {
		if err != nil {
			return nil, err
		}
		if row.Subband != rows%t.subbands || len(row.Weight) != weights || len(row.Vis) != 2*pairings*weights ||
			row.FrequencyHz != centreHz(row.Subband) {
			return nil, fmt.Errorf("row %d of the visibilities has the wrong subband, frequency or size", rows)
		}
		if rows++; row.Subband == 0 {
			p.rows = append(p.rows, nil)
		}
		p.rows[len(p.rows)-1] = append(p.rows[len(p.rows)-1], row)
	}
	if want := t.samples / t.integration * t.subbands; rows != want {
		return nil, fmt.Errorf("the visibilities have %d rows, not %d", rows, want)
	}
	for _, beam := range t.beams {
		name := fmt.Sprint(beam["name"])
		f, err := readFilterbank(filepath.Join(dir, "beams", name+".fil"))
		if err != nil {
			return nil, err
		}
		if want := t.samples / (beamSpectra * b.Channels); f.Samples != int64(want) || f.Channels != t.subbands*b.Channels {
			return nil, fmt.Errorf("the beam %s has %d samples of %d channels, not %d of %d", name, f.Samples, f.Channels,
				want, t.subbands*b.Channels)
		}
		p.beams[name] = f
	}
	if t.keys["output"] != nil {
		p.uvh5, err = readUVH5(filepath.Join(dir, "visibilities.uvh5"))
	}
	return p, err
}

func readFilterbank(path string) (*filterbank, error) {
	r, err := sigproc.Open(path)
	if err != nil {
		return nil, err
	}
	f := &filterbank{r.Header, make([]float32, int(r.Header.Samples)*r.Header.Components*r.Header.Channels)}
	_, err = r.Read(f.values)
	return f, errors.Join(err, r.Close())
}

// cell is a visibility's place in a row, but for its product.
type cell struct{ a, b, channel int }

func (c cell) index(channels int) int { return (c.b*(c.b+1)/2+c.a)*channels + c.channel }

func (p *products) vis(integration, subband int, at cell, product int) complex128 {
	return valueAt(p.rows[integration][subband].Vis, at.index(p.channels)*pairings+product)
}

func valueAt(pairs []float32, i int) complex128 { return complex128(complex(pairs[2*i], pairs[2*i+1])) }

// power finds its channel by the file's own frequencies. It is NaN where the file has no such channel.
func (f *filterbank) power(sample, component int, skyHz float64) float64 {
	place := (skyHz - f.FirstHz) / f.StepHz
	channel := int(math.Round(place))
	if channel < 0 || channel >= f.Channels || math.Abs(place-float64(channel)) > 1e-3 || component >= f.Components {
		return math.NaN()
	}
	return float64(f.values[(sample*f.Components+component)*f.Channels+channel])
}

// mean is that of Stokes I over the samples [from, to).
func (f *filterbank) mean(from, to int, skyHz float64) (mean float64) {
	for sample := from; sample < to; sample++ {
		mean += f.power(sample, 0, skyHz)
	}
	return mean / float64(to-from)
}

// skyHz is a channel's centre on the sky.
func (b *bench) skyHz(subband, channel int) float64 {
	return centreHz(subband) + b.offsetHz(float64(channel))
}
