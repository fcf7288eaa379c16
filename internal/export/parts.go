package export

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/uv"
)

// errNoIntegration is wrapped where a run has stored none.
var errNoIntegration = errors.New("ends before its first whole integration")

// partsOf lists the folders of the runs that shared an observation. There are none for a single run.
func partsOf(dir string) (parts []string) {
	entries, _ := os.ReadDir(filepath.Join(dir, "parts")) // most folders have none
	if _, err := os.Stat(filepath.Join(dir, "ledger")); err == nil {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			parts = append(parts, filepath.Join(dir, "parts", entry.Name()))
		}
	}
	return parts
}

func fromRun(dir string, warn func(string)) ([]series, error) {
	all, err := fromUVH5(dir)
	if err == nil && len(all) == 0 {
		return fromArrow(dir, warn)
	}
	return all, err
}

// fromFolder reads one run, or joins the parts of a shared observation.
func fromFolder(dir string, warn func(string)) (all []series, err error) {
	parts := partsOf(dir)
	var groups [][]series
	superseded := flagging.Superseded(dir)
	for _, part := range parts {
		own, err := fromRun(part, warn)
		if files, _ := filesIn(part, stem, ""); len(files) == 0 || errors.Is(err, errNoIntegration) {
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, s := range own {
			s = s.without(superseded[part])
			i := slices.IndexFunc(groups, func(group []series) bool { return group[0].is(s.header) })
			if i < 0 {
				i, groups = len(groups), append(groups, nil)
			}
			groups[i] = append(groups[i], s)
		}
	}
	if len(groups) == 0 {
		return fromRun(append(parts, dir)[0], warn)
	}
	for _, group := range groups {
		s, err := united(group)
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

// without leaves out the integrations that reach into some periods.
func (s series) without(periods []flagging.Period) series {
	all := s.read
	half := time.Duration(s.header.IntegrationSeconds/2*1e9) - 10*time.Nanosecond // less what rounding may add
	s.read = func(yield func(uv.Integration, error) bool) {
		for in, err := range all {
			within := func(p flagging.Period) bool {
				return in.Centre.Add(half).After(p.From) && in.Centre.Add(-half).Before(p.To)
			}
			if (err != nil || !slices.ContainsFunc(periods, within)) && !yield(in, err) {
				return
			}
		}
	}
	return s
}

// united is one series with the subbands of several, in rising frequency.
func united(group []series) (series, error) {
	common := func(h uv.Header) uv.Header {
		h.FrequenciesHz, h.Earth = nil, nil
		return h
	}
	whole := series{header: group[0].header}
	var subbands [][]float64
	for _, s := range group {
		if !reflect.DeepEqual(common(s.header), common(whole.header)) {
			return whole, fmt.Errorf("%q and %q are from different observations: move one away", group[0].paths[0], s.paths[0])
		}
		whole.paths = append(whole.paths, s.paths...)
		subbands = slices.AppendSeq(subbands, slices.Chunk(s.header.FrequenciesHz, s.header.Channels))
	}
	slices.SortFunc(subbands, slices.Compare)
	subbands = slices.CompactFunc(subbands, slices.Equal)
	whole.header.FrequenciesHz = slices.Concat(subbands...)
	whole.read = func(yield func(uv.Integration, error) bool) {
		var cursors []*cursor
		for _, s := range group {
			next, stop := iter.Pull2(s.read)
			defer stop()
			c := &cursor{next: next, places: slices.Repeat([]int{-1}, len(subbands))}
			for i, own := range slices.Collect(slices.Chunk(s.header.FrequenciesHz, s.header.Channels)) {
				at, _ := slices.BinarySearchFunc(subbands, own, slices.Compare)
				c.places[at] = i
			}
			cursors = append(cursors, c)
		}
		unite(whole.header, cursors, yield)
	}
	return whole, nil
}

// cursor is one part's series, as it is being read.
type cursor struct {
	next   func() (uv.Integration, error, bool)
	places []int // [subband of the whole]: its own, or -1
	head   uv.Integration
	ended  bool
}

// unite yields each time once. Where parts overlap, a subband comes from the one with the most weight.
func unite(h uv.Header, cursors []*cursor, yield func(uv.Integration, error) bool) {
	noWeights := make([]float32, h.Baselines()*h.Channels)
	noMeans := make([]float32, len(noWeights)*2*h.Pols*h.Pols)
	due := cursors
	subband := func(i int) (means, weights []float32) {
		var best *cursor
		most := -1.0
		for _, c := range due {
			if c.places[i] < 0 {
				continue
			}
			_, own := c.head.Subband(c.places[i])
			var sum float64
			for _, weight := range own {
				sum += float64(weight)
			}
			if sum > most {
				best, most = c, sum
			}
		}
		if best == nil {
			return noMeans, noWeights
		}
		return best.head.Subband(best.places[i])
	}
	for {
		for _, c := range due {
			in, err, more := c.next()
			if err != nil && !errors.Is(err, errNoIntegration) {
				yield(in, err)
				return
			}
			c.head, c.ended = in, !more || err != nil
		}
		var centre time.Time
		if centre, due = earliest(cursors); len(due) == 0 || !yield(uv.Integration{Centre: centre, Subband: subband}, nil) {
			return
		}
	}
}

func earliest(cursors []*cursor) (centre time.Time, due []*cursor) {
	for _, c := range cursors {
		switch {
		case c.ended:
		case due == nil || c.head.Centre.Before(centre):
			centre, due = c.head.Centre, []*cursor{c}
		case c.head.Centre.Equal(centre):
			due = append(due, c)
		}
	}
	return centre, due
}
