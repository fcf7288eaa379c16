package output

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/export"
	"github.com/skyledger/skyledger/internal/format/arrowbeam"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// smallDisk mounts a file system of 16 MiB on a temporary folder.
func smallDisk(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("mounting a tmpfs is not allowed here, so a full disk goes untested: %v", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// fill takes all of a disk but so many pages.
func fill(t *testing.T, path string, spare int64) {
	t.Helper()
	if err := os.WriteFile(path, make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.Truncate(path, info.Size()-spare*int64(os.Getpagesize())))
}

// allFiles gives options with every kind of sink that the rig's beams allow.
func allFiles(t *testing.T, r *beamRig, dir string, bits int, scans func(int) *array.Array) Options {
	t.Helper()
	beams := BeamFiles{filepath.Join(dir, "beams"), r.Observation, []string{"filterbank", "arrow"}, bits, scans}
	files := VisibilityFiles{Dir: dir, Observation: r.Observation, Array: scans, Span: time.Hour}
	arrow, err := files.Arrow()
	must(t, errors.Join(err, os.Mkdir(beams.Dir, 0o700)))
	return Options{Visibilities: append(files.UVH5(), arrow), Beams: beams.Sinks(), QueueBytes: 1e6}
}

func glob(dir, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	return paths
}

// storedWeights reads every file to its end, and gives the weight in each output of each product.
func storedWeights(t *testing.T, r *beamRig, dir string) map[string]int64 {
	t.Helper()
	weights := map[string]int64{}
	for row, err := range arrowvis.Read(filepath.Join(dir, "visibilities.arrows")) {
		must(t, err)
		weights["visibilities arrow"] += spectraIn(row.Weight)
	}
	for _, path := range glob(dir, "*.uvh5*") {
		file, err := uvh5.Open(path)
		must(t, err)
		for in, err := range file.Integrations() {
			must(t, err)
			for i := range file.Header().Subbands() {
				_, w := in.Subband(i)
				weights["visibilities uvh5"] += spectraIn(w)
			}
		}
		must(t, file.Close())
	}
	// A beam's weight follows from its times alone.
	count := func(output, path string, start time.Time, samples int64) {
		if samples == 0 {
			t.Errorf("%s is empty", path)
		}
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		pointing, stations := 1, map[string][]int{"c": {0}, "d": {2}}[name]
		if stations == nil {
			stations = r.Plan.Beamformer.Stations
		}
		if len(name) > 1 {
			pointing = 0
		}
		for m := range 5 * samples {
			for _, station := range stations {
				if isValid(pointing, station, (start.UnixMilli()-origin)/2+m) {
					weights["beams "+output] += int64(2 * (1 + pointing))
				}
			}
		}
	}
	for _, path := range glob(dir, "beams/*.fil") {
		file, err := sigproc.Open(path)
		must(t, err)
		count("filterbank", path, file.Header.Start, file.Header.Samples)
		must(t, file.Close())
		if scale, _ := os.ReadFile(sigproc.ScalePath(path)); strings.Contains(string(scale), ",0\n") {
			t.Errorf("%s has samples without a scale", path)
		}
	}
	for _, path := range glob(dir, "beams/*.arrows") {
		h, err := arrowbeam.ReadHeader(path)
		must(t, err)
		var samples int64
		for row, err := range arrowbeam.Read(path) {
			must(t, err)
			samples += int64(row.Samples)
		}
		count("arrow", path, h.Start, samples/int64(len(h.SubbandCentresHz)))
	}
	return weights
}

func TestOnAFullDiskFilesStayReadableLossesAreExactAndWritingResumes(t *testing.T) {
	for i, fullFrom := range []int64{0, 2, 20, 21} {
		dir := smallDisk(t)
		synctest.Test(t, func(t *testing.T) {
			r, a := located()
			r.products, r.held = nil, 0
			for step := range int64(150) {
				r.step(step, 1, flagging.Done, flagging.Done)
			}
			filler, ledgerDir := filepath.Join(dir, "filler"), filepath.Join(dir, "ledger")
			ledger, err := flagging.CreateLive(ledgerDir,
				flagging.Run{Stations: r.Stations, Lanes: r.Lanes, RateSamples: 1000, RateSeconds: 1})
			must(t, err)
			o := allFiles(t, r, dir, []int{32, 8, 8, 32}[i], fixed(a))
			o.Ledger = ledger
			must(t, r.play(t, o, func(step int64, _ *Stage) {
				switch step {
				case fullFrom:
					fill(t, filler, []int64{0, 0, 7, 30}[i])
				case 120:
					s, err := flagging.Summarize(ledgerDir)
					if err != nil || s.Blocks.Total < 2*112 || len(s.Losses) == 0 || len(s.Damage) > 0 {
						t.Errorf("on the full disk the ledger has %+v, %v", s, err)
					}
					must(t, os.Remove(filler))
				}
			}))
			must(t, ledger.Close(nil))

			s, err := flagging.Summarize(ledgerDir)
			must(t, err)
			weights, lossy := storedWeights(t, r, dir), map[string]bool{}
			for _, l := range s.Losses {
				weights[l.Product+" "+l.Output] += l.Weight
				if lossy[l.Product+" "+l.Output] = true; l.First+l.Samples > 130*120 {
					t.Errorf("over a second after space returned: %+v", l)
				}
			}
			for key, weight := range weights {
				w := s.Weights[0]
				if !strings.HasPrefix(key, w.Product) {
					w = s.Weights[1]
				}
				if weight != w.Expected-w.Lost {
					t.Errorf("full from step %d: %s has or lost %d of %d", fullFrom, key, weight, w.Expected-w.Lost)
				}
			}
			if !s.Complete() || len(weights) != 4 || len(lossy) < 3 || len(glob(dir, "beams/*.fil")) > 3*7 ||
				len(glob(dir, "beams/*.mask.csv")) != len(glob(dir, "beams/*.fil")) || glob(dir, "*/*.tmp") != nil {
				t.Errorf("full from step %d: losses in %v; files %v", fullFrom, lossy, glob(dir, "*/*"))
			}
			var stat unix.Stat_t
			must(t, unix.Stat(filepath.Join(ledgerDir, "000000.arrows"), &stat))
			if stat.Blocks*512 >= stat.Size+int64(os.Getpagesize()) {
				t.Errorf("a closed ledger of %d bytes takes %d", stat.Size, stat.Blocks*512)
			}
			exported(t, dir, "uvh5")
			exported(t, dir, "psrfits")
		})
	}
}

func TestARunEndsCleanlyOnAFullDiskWithWholeVoltages(t *testing.T) {
	dir := smallDisk(t)
	synctest.Test(t, func(t *testing.T) {
		_, a := located()
		r := newBeamRig(30, 5, kernels.StokesI)
		r.Plan.Beamformer.Stokes, r.Plan.Beamformer.Average = beam.XY, 1
		for step := range int64(40) {
			r.step(step, 1, flagging.Done, flagging.Done)
		}
		for i := range r.Subbands {
			r.Subbands[i].CentreHz = 1e8 + 1000*float64(i)
		}
		o := allFiles(t, r, dir, 32, fixed(a))
		o.Beams = BeamFiles{dir, r.Observation, []string{"dada"}, 0, fixed(a)}.Sinks()
		must(t, r.play(t, o, func(step int64, _ *Stage) {
			if step == 5 {
				fill(t, filepath.Join(dir, "filler"), 3)
			}
		}))
		paths := glob(dir, "*.dada")
		for _, path := range paths {
			const headerBytes, stepBytes = 4096, 60 * 2 * 4 * 4 // of a subband
			text, err := os.ReadFile(path)
			must(t, err)
			size := len(text) - headerBytes
			if size < stepBytes || size > 2*10*stepBytes || size%stepBytes != 0 ||
				!strings.Contains(string(text), fmt.Sprintf("FILE_SIZE        %d ", size)) {
				t.Errorf("%s has %d bytes of samples", path, size)
			}
		}
		if len(paths) < 7 || len(r.losses) == 0 {
			t.Errorf("files %v, losses %v", paths, r.losses)
		}
	})
}

func exported(t *testing.T, dir, format string) (paths []string) {
	t.Helper()
	must(t, export.Run(t.Context(), export.Options{Dir: dir, Format: format, Out: t.TempDir(),
		Wrote: func(path string) { paths = append(paths, path) }, Warn: func(message string) { t.Error(message) }}))
	return paths
}

func TestEachScanHasItsOwnFilesDirectionsAndTimes(t *testing.T) {
	r, a := located() // integrations 0 to 4, 7 and 8
	const back = 60_000
	starts := []int64{0, 2 * 120, 4*120 - back} // a new pointing, and then a jump back
	for _, p := range r.products {
		if p.Scan = int(min(p.Step/2, 2)); p.Scan == 2 {
			p.Origin -= back
		}
	}
	dec := func(scan int) float64 { return 1 + 0.1*float64(min(scan, 1)) }
	scans := func(scan int) *array.Array {
		b, d := *a, &sky.Direction{Lon: 1, Lat: dec(scan)}
		b.Pointings = slices.Clone(a.Pointings)
		b.Pointings[0].Direction, b.Pointings[0].Beams = d, slices.Clone(a.Pointings[0].Beams)
		b.Pointings[0].Beams[0].Direction = d
		return &b
	}
	dir := t.TempDir()
	o := allFiles(t, r, dir, 32, scans)
	r.beams = o.Beams
	must(t, r.run(t, o.Visibilities...))

	check := func(path string, scan int) {
		t.Helper()
		file, err := uvh5.Open(path)
		must(t, err)
		var centres []int64
		for in, err := range file.Integrations() {
			must(t, err)
			centres = append(centres, in.Centre.UnixMilli()-origin-starts[scan])
		}
		if want := [][]int64{{60, 180}, {60, 180}, {60, 420, 540}}[scan]; !slices.Equal(centres, want) ||
			file.Header().Direction.Lat != dec(scan) || file.Close() != nil {
			t.Errorf("%s: centres %v, towards %v", path, centres, file.Header().Direction)
		}
	}
	for scan, start := range starts {
		check(filepath.Join(dir, partName("visibilities-p", scan)+".uvh5"), scan)
		h, err := arrowbeam.ReadHeader(filepath.Join(dir, "beams", partName("pole", scan)+".arrows"))
		if err != nil || h.Start.UnixMilli() != origin+start || math.Abs(h.Dec-dec(scan)) > 1e-12 { // stored in degrees
			t.Errorf("the beam of scan %d: %+v, %v", scan, h, err)
		}
	}
	for _, from := range []string{"UVH5", "Arrow"} {
		paths := exported(t, dir, "uvh5")
		if len(paths) != 6 {
			t.Fatalf("from %s: %v", from, paths)
		}
		for scan := range starts {
			name := strings.Replace(fmt.Sprintf("visibilities-p.scan%04d.uvh5", scan), ".scan0000", "", 1)
			check(filepath.Join(filepath.Dir(paths[0]), name), scan)
		}
		for _, path := range glob(dir, "*.uvh5") {
			must(t, os.Remove(path))
		}
	}
}
