package uvh5

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

// verify checks that a file holds h and its first integrations, bit for bit, and says how many.
func verify(t testing.TB, path string, h uv.Header) int {
	t.Helper()
	r, err := Open(path)
	must(t, err)
	defer r.Close()
	if !reflect.DeepEqual(r.Header(), h) {
		t.Fatalf("header %+v, want %+v", r.Header(), h)
	}
	n := 0
	for got, err := range r.Integrations() {
		must(t, err)
		want := observe(h, n)
		if !got.Centre.Equal(want.Centre) {
			t.Fatalf("integration %d is at %v, want %v", n, got.Centre, want.Centre)
		}
		for i := range h.Subbands() {
			means, weights := got.Subband(i)
			wantMeans, wantWeights := want.Subband(i)
			if !slices.Equal(means, wantMeans) || !slices.Equal(weights, wantWeights) {
				t.Fatalf("integration %d, subband %d differs", n, i)
			}
		}
		n++
	}
	return n
}

func TestReaderGivesBackWhatWasWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "v.uvh5")
	check := func(h uv.Header, n int) {
		if got := verify(t, write(t, path, h, 0, n), h); got != n {
			t.Fatalf("%d integrations of %d", got, n)
		}
		must(t, os.Remove(path))
	}
	check(header(20, 512, 2, 0, 1), 2) // several batches and chunks to a subband
	for seed := range 25 {
		h := rapid.Custom(func(t *rapid.T) uv.Header {
			h := header(rapid.IntRange(1, 6).Draw(t, "stations"), 1<<rapid.IntRange(0, 3).Draw(t, "channels"),
				rapid.IntRange(1, 2).Draw(t, "pols"), rapid.SliceOfN(rapid.IntRange(0, 5), 1, 6).Draw(t, "subbands")...)
			h.Stations[0].Name, h.Telescope = rapid.String().Draw(t, "name"), rapid.String().Draw(t, "telescope")
			if rapid.Bool().Draw(t, "bare") {
				h.Direction, h.Earth = nil, nil
			}
			return h
		}).Example(seed)
		check(h, 1+3*seed)
	}
}

func TestCheckpointsComeWithTheFirstIntegrationAndEachSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, path := header(2, 2, 1, 0), filepath.Join(t.TempDir(), "v.uvh5")
		w, err := Create(path, h)
		must(t, err)
		for n, want := range []int{1, 1, 1, 4, 4, 4, 7} {
			must(t, w.Write(observe(h, n)))
			if got := verify(t, path, h); got != want {
				t.Errorf("after %d integrations %d are visible, want %d", n+1, got, want)
			}
			time.Sleep(400 * time.Millisecond)
		}
		must(t, w.Close())
		if info, err := os.Stat(path); err != nil || info.Size() != w.Bytes() {
			t.Errorf("Bytes gives %d for %v, %v", w.Bytes(), info, err)
		}
	})
}

func TestFileWithoutIntegrationsIsRemovedAndNoneIsOverwritten(t *testing.T) {
	dir, h := t.TempDir(), header(2, 2, 1, 0)
	path := write(t, filepath.Join(dir, "v.uvh5"), h, 0, 0)
	if left, _ := os.ReadDir(dir); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
	if _, err := Create(write(t, path, h, 0, 1), h); !errors.Is(err, fs.ErrExist) || verify(t, path, h) != 1 {
		t.Errorf("creating it again gave %v", err)
	}
}

func TestBadHeadersAreRefusedByName(t *testing.T) {
	for want, change := range map[string]func(*uv.Header){
		`station "S1"`:       func(h *uv.Header) { h.Stations[1].ITRF = sky.Vector{} },
		`"S0" and "S1"`:      func(h *uv.Header) { h.Stations[1].ITRF = h.Stations[0].ITRF },
		"reference":          func(h *uv.Header) { h.Reference = sky.Vector{} },
		"stations, not 0":    func(h *uv.Header) { h.Stations = nil },
		"polarisations":      func(h *uv.Header) { h.Pols = 4 },
		"whole subbands":     func(h *uv.Header) { h.Channels = 3 },
		"integrate for":      func(h *uv.Header) { h.IntegrationSeconds = 1e-5 },
		"that is not finite": func(h *uv.Header) { h.FrequenciesHz[0] = math.NaN() },
	} {
		h := header(2, 2, 1, 0)
		change(&h)
		if _, err := Create(filepath.Join(t.TempDir(), "v"), h); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBadIntegrationsNeverReachTheFile(t *testing.T) {
	h, path := header(2, 2, 1, 0), filepath.Join(t.TempDir(), "v.uvh5")
	w, err := Create(path, h)
	must(t, err)
	must(t, w.Write(observe(h, 0)))
	if w.Write(observe(h, 0)) == nil || w.Write(observe(header(3, 2, 1, 0), 1)) == nil || w.Close() == nil {
		t.Error("a repeated time or a wrong size passed")
	}
	if n := verify(t, path, h); n != 1 {
		t.Errorf("%d integrations, want 1", n)
	}
}

func TestWriterStaysWithinHeapBytes(t *testing.T) {
	h := header(3, 2, 1, 0, 1, 2, 3)
	live := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := live()
	w, err := Create(filepath.Join(t.TempDir(), "v.uvh5"), h)
	must(t, err)
	for n := range 3000 {
		must(t, w.Write(observe(h, n)))
	}
	if held := live() - before; held > HeapBytes(h) {
		t.Errorf("it holds %d bytes, and promised %d", held, HeapBytes(h))
	}
	must(t, w.Close())
}

func TestFileCutWhileReadGivesNoWeightAndAnError(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "v.uvh5"), header(2, 2, 1, 0), 0, 1)
	r, err := Open(path)
	must(t, err)
	var last error
	for in, err := range r.Integrations() {
		if last = err; err == nil {
			must(t, os.Truncate(path, 1000))
			if _, weights := in.Subband(0); slices.Max(weights) != 0 {
				t.Errorf("weights %v", weights)
			}
		}
	}
	if last == nil || r.Close() == nil {
		t.Error("no error")
	}
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("opening it gave %v", err)
	}
}

// The input patches a good file, which is too long for the fuzzer to work on whole.
func FuzzReader(f *testing.F) {
	good, err := os.ReadFile(write(f, filepath.Join(f.TempDir(), "v.uvh5"), header(2, 2, 2, 0, 3), 0, 2))
	must(f, err)
	for at := 0; at < len(good); at++ {
		if good[at] != 0 && at%97 == 0 {
			f.Add(uint32(at), []byte{0xff})
		}
	}
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) {
		b := slices.Clone(good)
		copy(b[int(at)%len(b):], patch)
		r := &Reader{}
		if r.open(bytes.NewReader(b), int64(len(b))) != nil {
			return
		}
		for in, err := range r.Integrations() {
			for i := 0; err == nil && i < r.Header().Subbands(); i++ {
				if _, weights := in.Subband(i); len(weights) != r.Header().Baselines()*r.Header().Channels {
					t.Fatalf("%d weights", len(weights))
				}
			}
		}
	})
}

func BenchmarkWrite(b *testing.B) {
	h := header(64, 64, 2, 0, 1, 2, 3)
	means, weights := observe(h, 0).Subband(0)
	in := uv.Integration{Centre: start, Subband: func(int) (_, _ []float32) { return means, weights }}
	w, err := Create(filepath.Join(b.TempDir(), "v.uvh5"), h)
	must(b, err)
	for b.Loop() {
		in.Centre = in.Centre.Add(time.Second)
		must(b, w.Write(in))
	}
	b.SetBytes(w.Bytes() / int64(b.N))
	must(b, w.Close())
}
