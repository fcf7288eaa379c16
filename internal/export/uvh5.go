package export

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/format/uvh5"
)

// fromUVH5 groups a folder's UVH5 files by pointing and scan, and orders them by time. All come from their contents:
// names stop sorting once their numbers grow a digit.
func fromUVH5(dir string) (all []series, err error) {
	paths, err := filesIn(dir, stem, ".uvh5")
	if err != nil {
		return nil, err
	}
	starts := map[string]time.Time{}
	for _, path := range paths {
		h, start, err := peek(path)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(all, func(s series) bool { return s.is(h) })
		if i < 0 {
			i, all = len(all), append(all, series{header: h})
		} else if !reflect.DeepEqual(h, all[i].header) {
			return nil, fmt.Errorf("%q and %q are from different runs: move one away", all[i].paths[0], path)
		}
		starts[path], all[i].paths = start, append(all[i].paths, path)
	}
	for i, s := range all {
		slices.SortStableFunc(s.paths, func(a, b string) int { return starts[a].Compare(starts[b]) })
		all[i].read = joined(s.paths)
	}
	return all, nil
}

func peek(path string) (h uv.Header, start time.Time, err error) {
	r, err := uvh5.Open(path)
	if err != nil {
		return h, start, err
	}
	for in, err := range r.Integrations() {
		return r.Header(), in.Centre, cmp.Or(err, r.Close())
	}
	return h, start, cmp.Or(r.Close(), fmt.Errorf("%q holds no integration: move it away", path))
}

// joined reads files one after another, with one open at a time.
func joined(paths []string) integrations {
	return func(yield func(uv.Integration, error) bool) {
		var last time.Time
		readFile := func(i int) bool {
			r, err := uvh5.Open(paths[i])
			if err != nil {
				yield(uv.Integration{}, err)
				return false
			}
			defer r.Close()
			for in, err := range r.Integrations() {
				if err == nil && !in.Centre.After(last) {
					err = fmt.Errorf("%q repeats a time of %q: move away the one that is a copy",
						paths[i], paths[max(0, i-1)])
				}
				if last = in.Centre; !yield(in, err) || err != nil {
					return false
				}
			}
			return true
		}
		for i := 0; i < len(paths) && readFile(i); {
			i++
		}
	}
}
