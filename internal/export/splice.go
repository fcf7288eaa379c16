package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/psrfits"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

// piece is one part's filterbank of a beam.
type piece struct {
	path   string
	header sigproc.Header
	unused []flagging.Period // in which another part has a change that this one lacks

	first     int64 // its first sample, and
	top       int   // its first channel, in the spliced file
	in        *sigproc.Reader
	stretches []beam.Stretch // that have not ended; the last may not have begun
}

// splicedJobs makes a PSRFITS file of each stretch of time in which the parts' filterbanks of a beam overlap.
func splicedJobs(ctx context.Context, o Options, parts []string) (jobs []job, err error) {
	beams, superseded := map[string][]piece{}, flagging.Superseded(o.Dir)
	for _, part := range parts {
		paths, err := filesIn(filepath.Join(part, "beams"), "", ".fil")
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			in, err := sigproc.Open(path)
			if err != nil {
				return nil, err
			}
			_ = in.Close() // it was only read
			if name := partNumber.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), ".fil"), ""); in.Header.Samples > 0 {
				beams[name] = append(beams[name], piece{path: path, header: in.Header, unused: superseded[part]})
			}
		}
	}
	names := slices.Sorted(maps.Keys(beams))
	for _, name := range names {
		for i, group := range overlapping(beams[name]) {
			j := job{name: name, write: func(out string) error { return splice(ctx, group, out) }}
			if i > 0 {
				j.name += fmt.Sprintf(".%04d", i)
			}
			for _, p := range group {
				j.inputs = append(j.inputs, p.path)
			}
			if o.Beam == "" || o.Beam == name || o.Beam == j.name {
				j.name += ".fits"
				jobs = append(jobs, j)
			}
		}
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("no part of %q holds a filterbank with a sample in it", o.Dir)
	case len(jobs) == 0:
		return nil, unknown("beam", o.Beam, names)
	}
	return jobs, nil
}

// overlapping groups the pieces that look one way at one time, and places each in time.
func overlapping(pieces []piece) (groups [][]piece) {
	slices.SortStableFunc(pieces, func(a, b piece) int { return a.header.Start.Compare(b.header.Start) })
	for _, p := range pieces {
		i := slices.IndexFunc(groups, func(group []piece) bool {
			h := group[0].header
			p.first = int64(math.Round(p.header.Start.Sub(h.Start).Seconds() / h.SampleSeconds))
			return sameWay(h, p.header) &&
				slices.ContainsFunc(group, func(other piece) bool { return p.first < other.first+other.header.Samples })
		})
		if i < 0 {
			i, groups, p.first = len(groups), append(groups, nil), 0
		}
		groups[i] = append(groups[i], p)
	}
	return groups
}

// sameWay tells apart the files of a node that heard late of a new pointing. Of a header's two pairs of angles, one
// is the beam's, and the other is either for the file's start or zero.
func sameWay(a, b sigproc.Header) bool {
	sky, ground := a.RA == b.RA && a.Dec == b.Dec, a.Azimuth == b.Azimuth && a.Elevation == b.Elevation
	return sky && ground || sky && (a.RA != 0 || a.Dec != 0) || ground && (a.Azimuth != 0 || a.Elevation != 0)
}

// splicedHeader spans all pieces, and places each in frequency. Every channel is a subband, in falling order.
func splicedHeader(pieces []piece) (h beam.Header, samples int64, err error) {
	f := pieces[0].header
	h = beam.Header{Name: f.Name, Telescope: f.Telescope, Observation: f.Observation, Kind: beam.I, Pols: 2, Bits: 32,
		RA: f.RA, Dec: f.Dec, Azimuth: f.Azimuth, Elevation: f.Elevation, Start: f.Start, SampleSeconds: f.SampleSeconds,
		Channels: 1, ChannelWidthHz: -f.StepHz}
	if f.Components > 1 {
		h.Kind = beam.IQUV
	}
	topHz := slices.MaxFunc(pieces, func(a, b piece) int { return cmp.Compare(a.header.FirstHz, b.header.FirstHz) }).
		header.FirstHz
	channels := 0
	for i := range pieces {
		p := &pieces[i]
		top := math.Round((p.header.FirstHz - topHz) / f.StepHz)
		if own := p.header; own.StepHz != f.StepHz || own.SampleSeconds != f.SampleSeconds ||
			own.Components != f.Components || !(top >= 0 && top < beam.MaxChannels) {
			return h, 0, fmt.Errorf("%q and %q are from different observations: move one away", pieces[0].path, p.path)
		}
		p.top = int(top)
		channels, samples = max(channels, p.top+p.header.Channels), max(samples, p.first+p.header.Samples)
	}
	for channel := range channels {
		h.SubbandCentresHz = append(h.SubbandCentresHz, topHz+float64(channel)*f.StepHz)
	}
	return h, samples, nil
}

// splice writes the pieces as one filterbank beside out, which fills what none of them has, and converts that.
func splice(ctx context.Context, pieces []piece, out string) (err error) {
	h, samples, err := splicedHeader(pieces)
	if err != nil {
		return err
	}
	for i := range pieces {
		if pieces[i].in, err = sigproc.Open(pieces[i].path); err != nil {
			return err
		}
		defer pieces[i].in.Close()
	}
	path := filepath.Join(filepath.Dir(out), "spliced.fil")
	w, err := sigproc.Create(path, h)
	if err != nil {
		return err
	}
	const chunkValues = 4 << 20
	length := max(1, chunkValues/(len(h.SubbandCentresHz)*h.Components()))
	c := beam.Chunk{Subbands: make([]beam.Subband, len(h.SubbandCentresHz))}
	for ; c.First < samples && err == nil; c.First += int64(length) {
		c.Samples = int(min(int64(length), samples-c.First))
		for i := range c.Subbands {
			s := &c.Subbands[i]
			s.Data = append(s.Data[:0], make([]float32, c.Samples*h.Components())...)
			s.Weights = append(s.Weights[:0], make([]float32, c.Samples)...)
		}
		for i := range pieces {
			err = cmp.Or(err, ctx.Err(), pieces[i].addTo(c))
		}
		err = cmp.Or(err, w.Write(c))
	}
	if err = cmp.Or(err, w.Close()); err != nil {
		return err
	}
	return psrfits.Export(out, path)
}

// addTo gives a chunk those of the piece's samples that are better than what it has.
func (p *piece) addTo(c beam.Chunk) error {
	h := p.header
	from, to := max(c.First-p.first, 0), min(c.First+int64(c.Samples)-p.first, h.Samples)
	if from >= to {
		return nil
	}
	n, at := int(to-from), int(p.first+from-c.First)
	rows := make([]float32, n*h.Components*h.Channels)
	if _, err := p.in.Read(rows); err != nil {
		return err
	}
	weights, err := p.weights(from, to)
	for i, weight := range weights {
		channel, t := i/n, i%n
		if s := c.Subbands[p.top+channel]; weight > s.Weights[at+t] {
			s.Weights[at+t] = weight
			for component := range h.Components {
				s.Data[(at+t)*h.Components+component] = rows[(t*h.Components+component)*h.Channels+channel]
			}
		}
	}
	return err
}

// weights ranks the samples [from, to) by the mask: [channel][sample].
func (p *piece) weights(from, to int64) ([]float32, error) {
	for len(p.stretches) == 0 || p.stretches[len(p.stretches)-1].First < to {
		s, err := p.in.NextStretch()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		p.stretches = append(p.stretches, s)
	}
	weights := slices.Repeat([]float32{1}, p.header.Channels*int(to-from))
	for _, s := range p.stretches {
		var weight float32
		if s.State == beam.Partial {
			weight = 0.5
		}
		low, high := p.header.ChannelsOf(s)
		for channel := low; channel < high; channel++ {
			for t := max(from, s.First); t < min(to, s.First+s.Samples); t++ {
				weights[int64(channel)*(to-from)+t-from] = weight
			}
		}
	}
	sample := func(t time.Time) int64 {
		return min(max(int64(math.Round(t.Sub(p.header.Start).Seconds()/p.header.SampleSeconds)), from), to) - from
	}
	for _, period := range p.unused {
		for row := range slices.Chunk(weights, int(to-from)) {
			clear(row[sample(period.From):sample(period.To)])
		}
	}
	p.stretches = slices.DeleteFunc(p.stretches, func(s beam.Stretch) bool { return s.First+s.Samples <= to })
	return weights, nil
}
