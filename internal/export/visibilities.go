package export

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/format/uvfits"
	"github.com/skyledger/skyledger/internal/format/uvh5"
)

// stem begins the name of each file of visibilities.
const stem = "visibilities"

// integrations come in order of time, and end after an error.
type integrations = iter.Seq2[uv.Integration, error]

// series is the visibilities of one pointing in one scan.
type series struct {
	header uv.Header
	paths  []string
	read   integrations
}

func (s series) is(h uv.Header) bool {
	return s.header.Pointing == h.Pointing && s.header.Scan == h.Scan
}

func visibilityJobs(ctx context.Context, o Options) (jobs []job, err error) {
	all, err := fromFolder(o.Dir, o.Warn)
	if err != nil {
		return nil, err
	}
	var names []string
	several := slices.ContainsFunc(all, func(s series) bool { return s.header.Pointing != all[0].header.Pointing })
	for i, s := range all {
		name := s.header.Pointing
		twice := slices.ContainsFunc(all[:i], func(other series) bool { return other.is(s.header) })
		if twice || strings.ContainsAny(name, "/\x00") {
			return nil, fmt.Errorf("the run in %q is damaged: %q cannot name a pointing's file", o.Dir, name)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		if o.Pointing != "" && o.Pointing != name {
			continue
		}
		if err := s.check(o.Format); err != nil {
			return nil, fmt.Errorf("cannot export %q: %w%s", s.paths[0], err, s.alternative(all, o.Format))
		}
		file := stem
		if several {
			file += "-" + name
		}
		if s.header.Scan > 0 {
			file += fmt.Sprintf(".scan%04d", s.header.Scan)
		}
		file += "." + o.Format
		jobs = append(jobs, job{file, s.paths, func(path string) error { return s.write(ctx, o, path) }})
	}
	if len(jobs) == 0 {
		return nil, unknown("pointing", o.Pointing, names)
	}
	return jobs, nil
}

func (s series) check(format string) error {
	if format != "uvfits" {
		return uvh5.Check(s.header)
	}
	if d := s.header.Direction; d == nil || d.Horizontal {
		return fmt.Errorf("%s needs visibilities phased to a fixed place on the sky: "+
			"set pointing.ra and pointing.dec and run again, or export uvh5 or ms", format)
	}
	return uvfits.Check(s.header)
}

// alternative advises choosing another pointing, if there is one whose every scan the format takes.
func (s series) alternative(all []series, format string) string {
	for _, other := range all {
		name := other.header.Pointing
		if !slices.ContainsFunc(all, func(t series) bool { return t.header.Pointing == name && t.check(format) != nil }) {
			return fmt.Sprintf("; or leave out %q by choosing another, as with --pointing %q", s.header.Pointing, name)
		}
	}
	return ""
}

func (s series) write(ctx context.Context, o Options, path string) error {
	read := func(yield func(uv.Integration, error) bool) {
		for in, err := range s.read {
			if !yield(in, cmp.Or(err, ctx.Err())) {
				return
			}
		}
	}
	switch o.Format {
	case "uvfits":
		return uvfits.Write(path, s.header, read)
	case "uvh5":
		return writeUVH5(path, s.header, read)
	}
	// pyuvdata gets a closed copy even of UVH5, since it cannot read a file that is still growing.
	joined := filepath.Join(filepath.Dir(path), "joined.uvh5")
	if err := writeUVH5(joined, s.header, read); err != nil {
		return err
	}
	return uvh5.ToMS(ctx, o.Python, []string{joined}, path)
}

func writeUVH5(path string, h uv.Header, read integrations) (err error) {
	w, err := uvh5.Create(path, h)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, w.Close()) }()
	for in, err := range read {
		if err == nil {
			err = w.Write(in)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
