package export

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/format/psrfits"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

// partNumber follows a beam's name in each of its files but the first.
var partNumber = regexp.MustCompile(`\.[0-9]{4,}$`)

// beamJobs makes a PSRFITS file of each filterbank. A beam's later files stay apart, since time jumps between them.
func beamJobs(ctx context.Context, o Options) (jobs []job, err error) {
	if parts := partsOf(o.Dir); len(parts) > 0 {
		return splicedJobs(ctx, o, parts)
	}
	paths, err := filesIn(filepath.Join(o.Dir, "beams"), "", ".fil")
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%q holds no filterbank: PSRFITS needs a run with beamformer.beams, "+
			"beamformer.stokes I or IQUV, and filterbank in output.beams", o.Dir)
	}
	var names []string
	for _, path := range paths {
		stem := strings.TrimSuffix(filepath.Base(path), ".fil")
		name := partNumber.ReplaceAllString(stem, "")
		if o.Beam != "" && o.Beam != stem && o.Beam != name {
			names = append(names, name)
			continue
		}
		in, err := sigproc.Open(path)
		if err != nil {
			return nil, err
		}
		_ = in.Close() // it was only read
		if in.Header.Samples == 0 {
			o.Warn(fmt.Sprintf("%q holds no samples, and is left out", path))
			continue
		}
		write := func(out string) error { return psrfits.Export(out, path) }
		jobs = append(jobs, job{stem + ".fits", []string{path}, write})
	}
	switch {
	case len(names) == len(paths):
		return nil, unknown("beam", o.Beam, slices.Compact(names))
	case len(jobs) == 0:
		return nil, fmt.Errorf("the run in %q ended before it wrote a sample to export", o.Dir)
	}
	return jobs, nil
}

func unknown(kind, name string, names []string) error {
	const shown = 12
	list := fmt.Sprintf("%q", names[:min(len(names), shown)])
	if len(names) > shown {
		list += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return usagef("the run has no %s %q; it has %s", kind, name, list)
}
