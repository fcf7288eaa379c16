package uvh5

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/internal/testenv"
)

func judge(t *testing.T, args ...string) {
	t.Helper()
	if out, err := testenv.Python(t, append([]string{"testdata/judge.py"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestPyuvdataFindsTheSourceInRotatedFiles(t *testing.T) {
	t.Parallel()
	with := func(change func(*uv.Header)) uv.Header {
		h := header(4, 4, 2, 0, 1)
		change(&h)
		return h
	}
	dir := t.TempDir()
	for name, h := range map[string]uv.Header{
		"plain":       header(5, 4, 2, 0, 1, 2),
		"least":       header(1, 1, 1, 0),
		"one-channel": header(3, 1, 1, 0, 2, 3),
		"two-runs":    header(3, 4, 2, 7, 8, 0, 1),
		"disordered":  header(3, 4, 2, 5, 6, 2, 9),
		"twice":       header(3, 4, 2, 1, 1, 2),
		"unprojected": with(func(h *uv.Header) { h.Direction, h.Pointing = nil, "" }),
		"drift":       with(func(h *uv.Header) { h.Direction = &sky.Direction{Horizontal: true, Lon: 2, Lat: 1.3} }),
		"known":       with(func(h *uv.Header) { h.Telescope = "MWA" }),
		"names": with(func(h *uv.Header) {
			h.Telescope, h.Stations[0].Name, h.Stations[1].Name = "", "Nançay 望远镜", strings.Repeat("long", 80)
		}),
		"far": with(func(h *uv.Header) { h.Stations[3].ITRF = sky.FromGeodetic(20*degree, 50*degree, 200) }),
	} {
		base := filepath.Join(dir, name)
		write(t, base+".0.uvh5", h, 0, 2)
		write(t, base+".1.uvh5", h, 2, 3)
		b, err := json.Marshal(h)
		must(t, err)
		must(t, os.WriteFile(base+".json", b, 0o600))
	}
	judge(t, "sky", dir)
}

func TestLargeFilesOpenInPyuvdata(t *testing.T) {
	if os.Getenv("SKYLEDGER_LARGE") == "" {
		t.Skip("set SKYLEDGER_LARGE=1 to write 1024 stations, and 4.5 GB")
	}
	dir := t.TempDir()
	h := header(1024, 1, 1, 0)
	verify(t, write(t, filepath.Join(dir, "wide.uvh5"), h, 0, 1), h)
	judge(t, "opens", dir)

	h, path := header(32, 4096, 2, 0), filepath.Join(dir, "long.uvh5")
	w, err := Create(path, h)
	must(t, err)
	means, weights := observe(h, 0).Subband(0)
	for n := 0; w.Bytes() < 4.5e9; n++ {
		means[0] = float32(n)
		must(t, w.Write(uv.Integration{
			Centre: observe(h, n).Centre, Subband: func(int) (_, _ []float32) { return means, weights },
		}))
	}
	must(t, w.Close())
	judge(t, "last", path)
}

func TestWSCleanFindsTheSourceInTheMeasurementSet(t *testing.T) {
	t.Parallel()
	python, dir := testenv.Python(t).Path, t.TempDir()
	h, ms := header(16, 4, 2, 5, 6, 0, 1), filepath.Join(dir, "it's a.ms")
	image := testenv.Judge(t, "SKYLEDGER_WSCLEAN", "-j", "1", "-size", "256", "256", "-scale", "20asec",
		"-reorder", "-weight", "natural", "-name", filepath.Join(dir, "sky"), "-temp-dir", dir, ms)
	paths := []string{write(t, filepath.Join(dir, "0.uvh5"), h, 0, 2), write(t, filepath.Join(dir, "1.uvh5"), h, 2, 4)}
	must(t, ToMS(t.Context(), python, paths, ms))
	if err := ToMS(t.Context(), python, paths, ms); !errors.Is(err, fs.ErrExist) {
		t.Errorf("making it again gave %v", err)
	}
	image.Env = append(os.Environ(), "OPENBLAS_NUM_THREADS=1") // WSClean refuses to run otherwise
	if out, err := image.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	judge(t, "image", filepath.Join(dir, "sky-dirty.fits"))
}

func TestDriftScanBecomesAMeasurementSetWhereItPointed(t *testing.T) {
	t.Parallel()
	dir, h := t.TempDir(), header(4, 4, 2, 0)
	az, el := h.Earth.At(start).Horizon(source, h.Reference)
	h.Direction = &sky.Direction{Horizontal: true, Lon: az, Lat: el}
	ms := filepath.Join(dir, "drift.ms")
	must(t, ToMS(t.Context(), testenv.Python(t).Path, []string{write(t, filepath.Join(dir, "v"), h, 0, 3)}, ms))
	judge(t, "centred", ms)
}

func TestMissingPythonOrModulesSayHowToGetThem(t *testing.T) {
	dir := t.TempDir()
	check := func(python string) {
		err := ToMS(t.Context(), python, []string{"v.uvh5"}, filepath.Join(dir, "v.ms"))
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "pip install") || len(left) > 0 {
			t.Errorf("got %v, and %v is left", err, left)
		}
	}
	check(filepath.Join(dir, "python"))
	bare := filepath.Join(t.TempDir(), "python") // -S hides the installed packages
	must(t, os.WriteFile(bare, []byte("#!/bin/sh\nexec '"+testenv.Python(t).Path+"' -I -S \"$@\"\n"), 0o700))
	check(bare)
}
