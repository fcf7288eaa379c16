package cpu

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/conformance"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

// tolerance is the backend's promise. float32 rounds at 6e-8, and no running sum is longer than 256 terms.
const tolerance = 1e-5

func newPlan(t testing.TB, shape randomblock.Shape) *kernels.Plan {
	t.Helper()
	plan, err := randomblock.Plan(shape, 1)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func mustOpen(t testing.TB, plan *kernels.Plan, threads int) kernels.Backend {
	t.Helper()
	b, err := Open(plan, Options{Threads: threads})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// onEveryPath runs a test or a benchmark on each path that this processor has.
func onEveryPath[T interface{ Run(string, func(T)) bool }](t T, prefix string, run func(T, path)) {
	for _, path := range paths() {
		t.Run(prefix+path.name(), func(t T) { run(t, path) })
	}
}

func process(t testing.TB, b kernels.Backend, block *kernels.Block) {
	t.Helper()
	if err := b.Submit(block); err != nil {
		t.Fatal(err)
	}
	if err := b.Wait(); err != nil {
		t.Fatal(err)
	}
}

func everyKind(coherent int) kernels.Beams {
	return kernels.Beams{Coherent: coherent, Incoherent: true, FlysEye: true}
}

func TestTraceNamesOnlyTheKernelsThatRan(t *testing.T) {
	for _, c := range []struct {
		beams kernels.Beams
		o     randomblock.Options
		want  string
	}{
		{everyKind(1), randomblock.Options{}, "filter_bank correlate beamform detect"},
		{everyKind(1), randomblock.Options{SkipBeamformer: true}, "filter_bank correlate"},
		{kernels.Beams{Coherent: 2}, randomblock.Options{SkipCorrelator: true}, "filter_bank beamform"},
		{kernels.Beams{FlysEye: true}, randomblock.Options{}, "filter_bank correlate detect"},
	} {
		plan := newPlan(t, randomblock.Shape{Stations: 2, Channels: 2, Spectra: 4,
			Beamformer: randomblock.BeamShape{Channels: 2, Samples: 4, Beams: []kernels.Beams{c.beams}}})
		b := mustOpen(t, plan, 2)
		timings, err := b.Trace(randomblock.Block(plan, c.o, randomblock.Heap))
		var names []string
		for _, timing := range timings {
			names = append(names, timing.Kernel)
		}
		if got := strings.Join(names, " "); err != nil || got != c.want || b.Info().Device != "CPU, 2 threads" {
			t.Errorf("%s ran %q, want %q: %v", b.Info().Device, got, c.want, err)
		}
	}
}

func TestConformance(t *testing.T) {
	onEveryPath(t, "", conforms)
}

func conforms(t *testing.T, path path) {
	conformance.Run(t, conformance.Backend{
		Open: func(t *testing.T, plan *kernels.Plan, _ []byte) kernels.Backend {
			return open(path, plan, 3, &heap{})
		},
		Tolerance: tolerance,
	})
}

// The thread count also sets the size of a batch, so these shapes are cut differently by each.
func TestThreadCountDoesNotChangeABit(t *testing.T) {
	onEveryPath(t, "", threadCountDoesNotChangeABit)
}

func threadCountDoesNotChangeABit(t *testing.T, path path) {
	for _, shape := range []randomblock.Shape{
		{Stations: 9, Channels: 64, Taps: 4, Spectra: 300, Subbands: []int{3}},
		{Stations: 11, Channels: 1, Pols: 1, Spectra: 9000, Subbands: []int{7}},
		{Stations: 5, Channels: 1, Spectra: 2 * foldTiles * maxTileSpectra, Subbands: []int{3}},
		{Stations: 2, Channels: 16, Taps: 1, Spectra: foldTiles*maxTileSpectra + 1, Subbands: []int{2}},
		{Stations: 2, Channels: 4096, Taps: 2, Spectra: 33},
		{Stations: minPanelStations + 1, Channels: 2, Taps: 2, Spectra: 300, Subbands: []int{3}},
		{Stations: 9, Channels: 64, Taps: 2, Spectra: 150, Subbands: []int{5}, Cells: 9, Pointings: 3, Interleaved: true,
			Beamformer: randomblock.BeamShape{Channels: 32, Taps: 2, Samples: 3, Average: 100, Stations: 7,
				Stokes: kernels.StokesIQUV, Beams: []kernels.Beams{everyKind(9), {}, {Coherent: 1}}}},
		{Stations: 2, Pols: 1, Subbands: []int{5}, Cells: 4, Pointings: 2, Interleaved: true,
			Beamformer: randomblock.BeamShape{Channels: 1, Samples: 2, Average: foldTiles*maxTileSpectra + 3,
				Beams: []kernels.Beams{{}, everyKind(1)}}},
		{Stations: 3, Channels: 4, Taps: 2, Spectra: 2 * taskTiles * maxTileSpectra, Bits: 2, Order: randomblock.Words,
			FrameSamples: 3 * tableSteps, Real: true, Inverted: true, Subbands: []int{2}, Cells: 3, Kurtosis: 50, Blanked: true,
			Beamformer: randomblock.BeamShape{Channels: 2, Taps: 2, Samples: 5, Average: 300, Beams: []kernels.Beams{everyKind(2)}}},
	} {
		plan := newPlan(t, shape)
		block := randomblock.Block(plan, randomblock.Options{Flagged: true, Calibrated: shape.Cells > 0}, randomblock.Heap)
		process(t, open(path, plan, 1, &heap{}), block)
		if _, err := randomblock.Verify(plan, block, tolerance); err != nil {
			t.Fatalf("%+v: %v", shape, err)
		}
		want := slices.Concat(block.Visibilities, block.Beams)
		for _, threads := range []int{2, 3, 7, 32} {
			randomblock.Poison(block)
			process(t, open(path, plan, threads, &heap{}), block)
			if !slices.EqualFunc(slices.Concat(block.Visibilities, block.Beams), want, func(a, b float32) bool {
				return math.Float32bits(a) == math.Float32bits(b)
			}) {
				t.Errorf("%+v: %d threads differ from one", shape, threads)
			}
		}
	}
}

// A steady tone rounds the same way at every step, so its error would grow with a plain float32 sum.
func TestLongBlocksKeepTheirPrecision(t *testing.T) {
	onEveryPath(t, "", longBlocksKeepTheirPrecision)
}

func longBlocksKeepTheirPrecision(t *testing.T, path path) {
	for _, shape := range []randomblock.Shape{
		{Stations: 2, Channels: 1, Bits: 16, Spectra: 500_000},
		{Stations: 2, Channels: 4, Taps: 2, Bits: 16, Spectra: 50_000},
		{Stations: minPanelStations, Channels: 1, Bits: 16, Spectra: (foldTiles + 2) * maxTileSpectra},
	} {
		plan := newPlan(t, shape)
		block := randomblock.Block(plan, randomblock.Options{Signal: randomblock.Tone}, randomblock.Heap)
		process(t, open(path, plan, 2, &heap{}), block)
		if _, err := randomblock.Verify(plan, block, tolerance); err != nil {
			t.Errorf("%+v: %v", shape, err)
		}
	}
}

func TestAutocorrelationsAreExactlyHermitian(t *testing.T) {
	onEveryPath(t, "", autocorrelationsAreExactlyHermitian)
}

func autocorrelationsAreExactlyHermitian(t *testing.T, path path) {
	for _, c := range [][2]int{{5, 1}, {5, 2}, {minPanelStations + 1, 2}} {
		stations, pols := c[0], c[1]
		plan := newPlan(t, randomblock.Shape{Stations: stations, Channels: 8, Spectra: 300, Pols: pols})
		block := randomblock.Block(plan, randomblock.Options{}, randomblock.Heap)
		process(t, open(path, plan, 2, &heap{}), block)
		size := plan.VisibilityFloats() / plan.Baselines()
		for station := range plan.Stations {
			auto := block.Visibilities[kernels.Baseline(station, station)*size:][:size]
			for v := range slices.Chunk(auto, 2*pols*pols) {
				if v[0] <= 0 || v[1] != 0 || pols == 2 && (v[7] != 0 || v[2] != v[4] || v[3] != -v[5]) {
					t.Fatalf("station %d: %v", station, v)
				}
			}
		}
	}
}

func TestHeapBytesIsWhatOpenKeeps(t *testing.T) {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, shape := range []randomblock.Shape{
		{Stations: 76, Channels: 64, Spectra: 768, Subbands: []int{122}},
		{Stations: 3, Channels: 4096, Spectra: 12},
		{Stations: 300, Channels: 1, Spectra: 50_000, Subbands: []int{4}},
		{Stations: 3, Channels: 1024, Spectra: 100, Bits: 2, Real: true, Kurtosis: 32},
		{Stations: 48, Subbands: []int{4}, Cells: 2, Beamformer: randomblock.BeamShape{
			Channels: 64, Samples: 2, Average: 10_000, Beams: []kernels.Beams{everyKind(500)}}},
	} {
		plan := newPlan(t, shape)
		before := live()
		b := mustOpen(t, plan, 4)
		kept, want := live()-before, float64(HeapBytes(plan, Options{Threads: 4}))
		// The allocator rounds each buffer up to a size class or a page.
		if math.Abs(kept-want) > 0.05*want {
			t.Errorf("%+v: Open keeps %.0f bytes, and HeapBytes says %.0f", shape, kept, want)
		}
		runtime.KeepAlive(b)
	}
}

func TestMemoryDoesNotGrowWithTheBlock(t *testing.T) {
	size := func(spectra, subbands int) int64 {
		shape := randomblock.Shape{Stations: 76, Channels: 64, Spectra: spectra, Subbands: []int{subbands}}
		return HeapBytes(newPlan(t, shape), Options{Threads: 16})
	}
	if small, large := size(10_000, 1), size(30_000, 122); small != large || large > 64<<20 {
		t.Errorf("%d bytes for a small block and %d for a large one", small, large)
	}
}

func TestOpenRefusesBadPlansAndThreadCounts(t *testing.T) {
	plan := newPlan(t, randomblock.Shape{Stations: 1, Channels: 1, Spectra: 1})
	for _, c := range []struct {
		plan    *kernels.Plan
		threads int
		want    string
	}{{&kernels.Plan{}, 1, "0 stations"}, {plan, -1, "-1 threads"}, {plan, 1025, "1025 threads"}} {
		o := Options{Threads: c.threads}
		if _, err := Open(c.plan, o); !strings.Contains(fmt.Sprint(err), c.want) || HeapBytes(c.plan, o) != 0 {
			t.Errorf("got %v and a budget of %d, want %q and none", err, HeapBytes(c.plan, o), c.want)
		}
	}
}

func TestCallsOutOfOrderAreErrors(t *testing.T) {
	plan := newPlan(t, randomblock.Shape{Stations: 1, Channels: 1, Spectra: 1})
	block := randomblock.Block(plan, randomblock.Options{}, randomblock.Heap)
	if mustOpen(t, plan, 1).Wait() == nil {
		t.Error("Wait confirmed a block that was never submitted")
	}
	b := mustOpen(t, plan, 1)
	if first, second := b.Submit(block), b.Submit(block); first != nil || second == nil {
		t.Errorf("two blocks at a depth of one gave %v and %v", first, second)
	}
	if err := b.Close(); err != nil || b.Submit(block) == nil {
		t.Errorf("Close gave %v, or Submit worked after it", err)
	}
}

func TestInfoNamesThePathAndPortableIsPlainGo(t *testing.T) {
	plan := newPlan(t, randomblock.Shape{Stations: 1, Channels: 1, Spectra: 1})
	for portable, want := range map[bool]string{false: paths()[0].name(), true: "portable"} {
		b, err := Open(plan, Options{Portable: portable})
		if err != nil {
			t.Fatal(err)
		}
		if info := b.Info(); info.Kernels != want || info.Tuned != (want != "portable") {
			t.Errorf("with Portable %v: %+v, want the kernels %q", portable, info, want)
		}
	}
}

// These cross the edges of what the assembly takes at once: a vector of columns, a strip, and a chain of stations.
func TestEveryFormatAndWidthMatchesTheReference(t *testing.T) {
	onEveryPath(t, "", func(t *testing.T, path path) {
		for i := range 3 * 2 * 6 {
			bits, pols, channels, stations := 4<<(i%3), 1+i/3%2, 2<<(i/6), []int{67, 35, 17, 3, 2, 1}[i/6]
			shape := randomblock.Shape{Stations: stations, Bits: bits, Pols: pols, Channels: channels, Taps: 1 + i%5,
				Spectra: 17 + i, Cells: 3, Beamformer: randomblock.BeamShape{
					Channels: channels, Taps: 2, Samples: 7, Average: 5, Beams: []kernels.Beams{{Coherent: 1 + i%9}}}}
			plan := newPlan(t, shape)
			block := randomblock.Block(plan, randomblock.Options{Flagged: true, Calibrated: true}, randomblock.Heap)
			process(t, open(path, plan, 2, &heap{}), block)
			if _, err := randomblock.Verify(plan, block, tolerance); err != nil {
				t.Errorf("%+v: %v", shape, err)
			}
		}
	})
}

// matchesReference runs a flagged block on each path. Its results start as poison, which must all be overwritten.
func matchesReference(t *testing.T, shape randomblock.Shape) {
	t.Helper()
	plan := newPlan(t, shape)
	block := randomblock.Block(plan, randomblock.Options{Flagged: true, Calibrated: shape.Cells > 0}, randomblock.Heap)
	for _, path := range paths() {
		randomblock.Poison(block)
		process(t, open(path, plan, 2, &heap{}), block)
		if _, err := randomblock.Verify(plan, block, tolerance); err != nil {
			t.Errorf("%s, %+v: %v", path.name(), shape, err)
		}
	}
}

func TestTheLastStripOfPanelsMayEndAnywhere(t *testing.T) {
	for i := range panelStrip + 1 {
		matchesReference(t, randomblock.Shape{
			Stations: minPanelStations - 1 + i, Channels: []int{1, 16, 4}[i%3], Taps: 1, Spectra: []int{131, 5, 40}[i%3],
		})
	}
}

func TestTilesTooLargeToFilterInPlace(t *testing.T) {
	for _, shape := range []randomblock.Shape{
		{Stations: 7, Channels: 1024, Taps: 2, Spectra: 35},
		{Stations: 7, Channels: 1024, Taps: 2, Spectra: 35, Cells: 2},
		{Stations: 7, Channels: 2048, Taps: 2, Spectra: 19, Bits: 2, Real: true, Order: randomblock.Words},
	} {
		if newTileShape(newPlan(t, shape).Correlator, 2*shape.Stations).compact() {
			t.Fatalf("%+v is filtered in place", shape)
		}
		matchesReference(t, shape)
	}
}
