package output

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/format/arrowbeam"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
)

const latitude = 0.9

// located gives a beam rig an array and adjacent subbands, and queues integrations 0 to 4, 7 and 8, of 120 ms.
func located() (*beamRig, *array.Array) {
	r, site := newBeamRig(30, 5, kernels.StokesI), sky.FromGeodetic(0.1, latitude, 50)
	pole, zenith := &sky.Direction{Lon: 1, Lat: math.Pi / 2}, &sky.Direction{Horizontal: true, Lat: math.Pi / 2}
	a := &array.Array{Located: true, Reference: site, Pointings: []array.Pointing{
		{Name: "p", Direction: pole, Subbands: []int{2},
			Beams: []array.Beam{{Name: "pole", Direction: pole}, {Name: "zenith", Direction: zenith}, {Name: "none"}}},
		{Name: "q", Subbands: []int{0, 1}, Beams: []array.Beam{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}}},
	}}
	for i, name := range r.Stations {
		a.Stations = append(a.Stations, array.Station{Name: name, ITRF: site.Add(sky.Vector{0, 100 * float64(i), 0})})
		r.Subbands[i].CentreHz = 1e8 + 1000*float64(i)
	}
	for _, step := range []int64{0, 1, 2, 3, 4, 7, 8} {
		if r.step(step, 1, flagging.Done, flagging.Done); step == 4 {
			r.step(5, 2, flagging.Skipped, flagging.Skipped)
		}
	}
	return r, a
}

func TestBeamFilesStartAfreshAfterAGapAndSayWhereTheyLook(t *testing.T) {
	r, a := located()
	files := BeamFiles{t.TempDir(), r.Observation, []string{"filterbank", "arrow"}, 32, fixed(a)}
	if r.beams = files.Sinks(); files.Check() != nil || r.run(t) != nil {
		t.Fatal(files.Check(), r.failures)
	}
	for name, want := range map[string][2]int64{"d.fil": {0, 60}, "d.0001.fil": {840, 24}} {
		file, err := sigproc.Open(filepath.Join(files.Dir, name))
		if err != nil {
			t.Fatal(err)
		}
		if h := file.Header; !h.Start.Equal(time.UnixMilli(origin+want[0])) || h.Samples != want[1] ||
			h.Channels != 4 || math.Abs(h.FirstHz-(1e8+1000)) > 1e-6 || file.Close() != nil { // stored in MHz
			t.Errorf("%s: %+v", name, h)
		}
	}
	// The pole is as high as the latitude, and that is the zenith's declination, but for 24 years of precession.
	const precession = 0.003
	for name, want := range map[string][2]float64{
		"pole": {math.Pi / 2, latitude}, "zenith": {latitude, math.Pi / 2}, "none": {},
	} {
		h, err := arrowbeam.ReadHeader(filepath.Join(files.Dir, name+".0001.arrows"))
		if err != nil || math.Abs(h.Dec-want[0]) > precession || math.Abs(h.Elevation-want[1]) > precession {
			t.Errorf("%s: %+v, %v", name, h, err)
		}
	}
}

func TestWhatABeamFormatWouldRefuseIsRefusedBeforehand(t *testing.T) {
	for want, spoil := range map[string]func(*BeamFiles){
		"whole number of subbands": func(b *BeamFiles) { b.Observation.Subbands[1].CentreHz += 300 },
		"later file":               func(b *BeamFiles) { b.Array(0).Pointings[1].Beams[0].Name = "Pole.0001" },
		"XY":                       func(b *BeamFiles) { b.Formats = []string{"dada"} },
	} {
		r, a := located()
		files := BeamFiles{"", r.Observation, []string{"filterbank"}, 8, fixed(a)}
		if spoil(&files); files.Check() == nil || !strings.Contains(files.Check().Error(), want) {
			t.Errorf("%s: %v", want, files.Check())
		}
	}
}

func TestUVH5RotatesBetweenIntegrationsAndLosesNone(t *testing.T) {
	write := func(rotation Rotation) (integrations []int, largest int64) {
		r, a := located()
		files := VisibilityFiles{Dir: t.TempDir(), Observation: r.Observation, Array: fixed(a), Rotation: rotation}
		stem := filepath.Join(files.Dir, "visibilities-p")
		r.beams = nil
		var seen []*Integration
		keep := sinkFunc(func(in *Integration) {
			kept := Integration{Centre: in.Centre, rows: [][]float32{2: slices.Clone(in.Means(2))}}
			kept.counts = [][]int64{2: slices.Clone(in.counts[2])}
			seen = append(seen, &kept)
		})
		if err := r.run(t, fake(keep), files.UVH5()[0]); err != nil {
			t.Fatal(err)
		}
		paths, _ := filepath.Glob(stem + "*")
		for part := range paths {
			path := partName(stem, part) + ".uvh5"
			n := checkUVH5(t, path, seen)
			integrations, seen = append(integrations, n), seen[n:]
			if stat, err := os.Stat(path); err == nil {
				largest = max(largest, stat.Size())
			}
		}
		return integrations, largest
	}
	for rotation, want := range map[Rotation][]int{
		{}: {7}, {Time: 350 * time.Millisecond}: {3, 2, 2}, {Bytes: 1}: {1, 1, 1, 1, 1, 1, 1},
		{Time: time.Nanosecond}: {1, 1, 1, 1, 1, 1, 1},
	} {
		if got, _ := write(rotation); !slices.Equal(got, want) {
			t.Errorf("%+v: files of %v integrations, not %v", rotation, got, want)
		}
	}
	_, whole := write(Rotation{})
	if got, largest := write(Rotation{Bytes: whole - 1}); len(got) < 2 || largest >= whole {
		t.Errorf("with a limit of %d bytes: files of %v integrations, up to %d bytes", whole-1, got, largest)
	}
}

// checkUVH5 compares a file of subband 2 with the first few integrations due, and returns their number.
func checkUVH5(t *testing.T, path string, due []*Integration) (n int) {
	t.Helper()
	file, err := uvh5.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if got := file.Header().FrequenciesHz; !slices.Equal(got, []float64{100001500, 100001750, 100002000, 100002250}) {
		t.Errorf("%s has the frequencies %v", path, got)
	}
	const baseline = 1 // of two stations: the file drops the imaginary part of a station's own power
	for in, err := range file.Integrations() {
		if err != nil {
			t.Fatal(err)
		}
		means, weights := in.Subband(0)
		if !in.Centre.Equal(due[n].Centre) ||
			!slices.Equal(row(means, baseline, 6), row(due[n].Means(2), baseline, 6)) ||
			weights[4*baseline] != float32(float64(due[n].counts[2][baseline])/30) {
			t.Errorf("integration %d of %s is not the one due", n, path)
		}
		n++
	}
	return n
}
