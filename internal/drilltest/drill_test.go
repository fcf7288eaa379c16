// Package drilltest runs the operators' drills through real workers, on the CPU and on a real card.
package drilltest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/sim"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

func TestMain(m *testing.M) {
	if worker.Invoked() {
		if err := worker.Serve(mappingAll(backends.Opener(cuda.Open))); err != nil {
			os.Exit(1)
		}
		return
	}
	if bytes := os.Getenv(hogVariable); bytes != "" {
		hog(bytes)
		return
	}
	goleak.VerifyTestMain(m)
}

// faultNames is what the ledger must call each drill.
var faultNames = map[kernels.Drill]string{
	kernels.DrillOutOfMemory:    "CUDA_ERROR_OUT_OF_MEMORY",
	kernels.DrillInvalidHandle:  "CUDA_ERROR_INVALID_HANDLE",
	kernels.DrillIllegalAddress: "CUDA_ERROR_ILLEGAL_ADDRESS",
	kernels.DrillTrap:           "CUDA_ERROR_LAUNCH_FAILED",
	kernels.DrillHang:           "WORKER_HUNG",
	kernels.DrillCrash:          "WORKER_DIED",
}

var quickDrills = []kernels.Drill{kernels.DrillOutOfMemory, kernels.DrillInvalidHandle, kernels.DrillIllegalAddress,
	kernels.DrillTrap, kernels.DrillCrash}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cardMemory is the card's used memory as the driver's own tool sees it, so that this process loads no CUDA.
func cardMemory(t testing.TB) string {
	out, err := exec.Command("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader").Output()
	if err != nil {
		testenv.Lack(t, "gpu", "there is no GPU: "+err.Error())
	}
	return strings.TrimSpace(string(out))
}

func onEachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	t.Run("cpu", func(t *testing.T) { test(t, "cpu") })
	t.Run("cuda", func(t *testing.T) {
		cardMemory(t)
		test(t, "cuda")
	})
}

// night writes recordings from stations that lose a few packets, and a config with delays and beams.
func night(t *testing.T, stations, beamlets, packets int) string {
	dir := t.TempDir()
	text := fmt.Sprintf(`channels: 16
input: {nyquist_zone: 2, subbands: [200..%d]}
reference_itrf_m: [3826577.066, 461022.948, 5064892.786]
pointing: {name: field, ra: 20h, dec: 60deg}
beamformer:
  time_integration: 4
  beams: [{name: near, ra: 20h01m, dec: 60deg}, {name: all, incoherent: true}]
stations:
`, 199+beamlets)
	for i := range stations {
		noise := sim.Noise{Seed: uint64(i), ClockMHz: 200, Bits: 8, Beamlets: beamlets, First: 323528554687526}
		for packet := range packets {
			if packet%997 != 100*i+50 {
				noise.Order = append(noise.Order, packet)
			}
		}
		must(t, noise.Write(filepath.Join(dir, fmt.Sprint(i, ".raw"))))
		text += fmt.Sprintf("  - {name: s%d, sources: [%[1]d.raw], enu_m: [%d, %d, 0]}\n", i, 900*i, -70*i*i)
	}
	path := filepath.Join(dir, "night.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o666))
	return path
}

func tryReplay(t *testing.T, path string, drills map[int64][]kernels.Drill, sets ...string) (string, kernels.Info, error) {
	cfg, err := config.Load(path, sets)
	must(t, err)
	out := t.TempDir()
	r, err := engine.OpenReplay(t.Context(), engine.Options{Config: cfg, Out: out, Drills: drills})
	if err != nil {
		return "", kernels.Info{}, err
	}
	info := r.Status().Info
	must(t, r.Run(t.Context()))
	if r.Held() != 0 {
		t.Errorf("%d buffers did not come back", r.Held())
	}
	return out, info, nil
}

func replay(t *testing.T, path string, drills map[int64][]kernels.Drill, sets ...string) (string, *report.Report) {
	out, _, err := tryReplay(t, path, drills, sets...)
	must(t, err)
	r, err := report.Load(out)
	must(t, err)
	return out, r
}

func sameProducts(t *testing.T, want, got string) {
	t.Helper()
	for _, name := range []string{"visibilities.arrows", "beams/near.fil", "beams/all.fil"} {
		a, err := os.ReadFile(filepath.Join(want, name))
		must(t, err)
		b, err := os.ReadFile(filepath.Join(got, name))
		must(t, err)
		if !bytes.Equal(a, b) {
			t.Errorf("%s differs from a clean run's", name)
		}
	}
}

// holdings lists what a run could leak: descriptors, children, shared memory and the card's memory.
func holdings(t *testing.T, backend string) string {
	descriptors, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	children := 0
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range statuses {
		status, _ := os.ReadFile(path)
		children += bytes.Count(status, fmt.Appendf(nil, "\nPPid:\t%d\n", os.Getpid()))
	}
	held := fmt.Sprintf("%d descriptors, %d children, %d shared mappings, libcuda mapped: %v", len(descriptors), children,
		bytes.Count(maps, []byte("memfd:")), bytes.Contains(maps, []byte("libcuda")))
	if backend == "cuda" {
		held += ", card " + cardMemory(t)
	}
	return held
}

func TestFaultsChangeNoBitAndLeakNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		faults, stations := 11, 3
		if backend == "cuda" && !testing.Short() {
			faults, stations = 100, 12
		}
		const blockPackets = 100
		blocks := 2 * faults
		path := night(t, stations, 4, blocks*blockPackets)
		sets := []string{"backend=" + backend, "block_duration=8.192ms", "correlator.integration=24.576ms"}
		clean, _ := replay(t, path, nil, sets...)
		before, resident := holdings(t, backend), residentBytes(t)

		drills := map[int64][]kernels.Drill{}
		var want []string
		for i, block := range slices.Sorted(slices.Values(rand.New(rand.NewPCG(1, 1)).Perm(blocks)[:faults])) {
			kind := quickDrills[i%len(quickDrills)]
			if i%21 == 10 {
				kind = kernels.DrillHang
			}
			drills[int64(block)], want = []kernels.Drill{kind}, append(want, faultNames[kind])
		}
		out, r := replay(t, path, drills, sets...)

		sameProducts(t, clean, out)
		var got []string
		for _, fault := range r.Faults {
			got = append(got, fault.Name)
			if !fault.Injected || fault.OutageSeconds <= 0 {
				t.Errorf("fault %+v", fault)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("faults\n%v, want\n%v", got, want)
		}
		if !r.Complete || r.Blocks.Lost != 0 || r.Blocks.Retried < int64(faults) || r.Stations[0].Flagged[flagging.GPU] != 0 {
			t.Errorf("complete %v, blocks %+v, station %+v", r.Complete, r.Blocks, r.Stations[0])
		}
		if after := holdings(t, backend); after != before {
			t.Errorf("held before: %s; after: %s", before, after)
		}
		t.Logf("%d faults, blocks %+v; before and after: %s; resident %d MB, then %d MB",
			len(r.Faults), r.Blocks, before, resident>>20, residentBytes(t)>>20)
	})
}

func TestWithoutRetriesExactlyTheFaultedBlocksAreLost(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		path := night(t, 3, 2, 1200)
		sets := []string{"backend=" + backend, "correlator.integration=8.192ms", "retries=0"}
		clean, _ := replay(t, path, nil, sets...)
		drills, want := map[int64][]kernels.Drill{}, []int64{0, 3, 4, 7, 11}
		for i, block := range want {
			drills[block] = quickDrills[i:][:1]
		}
		out, r := replay(t, path, drills, sets...)

		var lost []int64
		for record, err := range flagging.Read(filepath.Join(out, "ledger")) {
			must(t, err)
			if record.Block != nil && record.Block.Outcome == flagging.Lost {
				lost = append(lost, record.Block.Number)
			}
		}
		// Station 0 lacks one packet of block 0, which is charged as missing.
		if flagged := r.Stations[0].Flagged[flagging.GPU]; !slices.Equal(lost, want) || flagged != (5*1600-16)*2 {
			t.Errorf("lost blocks %v and %d samples", lost, flagged)
		}
		before, after := rows(t, clean), rows(t, out)
		if len(after) != 24 || len(before) != 24 {
			t.Fatalf("%d and %d rows", len(before), len(after))
		}
		for i, row := range before {
			if slices.Contains(want, int64(i/2)) {
				clear(row.Vis)
				clear(row.Weight)
			}
			if !slices.Equal(row.Vis, after[i].Vis) || !slices.Equal(row.Weight, after[i].Weight) {
				t.Errorf("block %d, subband %d is wrong", i/2, i%2)
			}
		}
	})
}

func rows(t *testing.T, dir string) (list []arrowvis.Row) {
	for row, err := range arrowvis.Read(filepath.Join(dir, "visibilities.arrows")) {
		must(t, err)
		list = append(list, row)
	}
	return list
}
