package faulttest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/sim"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages/gpu"
)

// A block is 32 packets, which give 32 spectra of 16 channels, and an integration is two blocks.
const (
	blockPackets       = 32
	blockSamples       = 512
	integrationSpectra = 64
)

// observation is two stations' recordings, and the rows of a clean run.
type observation struct {
	files            []string
	blocks, subbands int
	clean            []arrowvis.Row
}

type outcome struct {
	*report.Report
	rows  []arrowvis.Row
	info  kernels.Info     // of the first worker
	cards []gpu.CardStatus // at the end
}

// observe makes recordings, and checks at the end of the test that no process or descriptor is left.
func observe(t *testing.T, blocks, subbands int) *observation {
	t.Helper()
	o := &observation{blocks: blocks, subbands: subbands}
	for station := range uint64(2) {
		path := filepath.Join(t.TempDir(), fmt.Sprintf("CS%d.raw", station))
		noise := sim.Noise{Seed: station, ClockMHz: 200, Bits: 8, Beamlets: subbands, First: 323528555078125,
			Packets: blocks * blockPackets}
		if err := noise.Write(path); err != nil {
			t.Fatal(err)
		}
		o.files = append(o.files, path)
	}
	clean := o.run(t, card{}, nil, "backend=cpu")
	if o.clean = clean.rows; len(o.clean) != blocks/2*subbands || len(clean.Faults) > 0 || clean.Blocks.Lost > 0 {
		t.Fatalf("a clean run gave %d rows and %+v", len(o.clean), clean.Report)
	}
	before := descriptors(t)
	t.Cleanup(func() {
		if left, after := children(), descriptors(t); len(left) > 0 || after != before {
			t.Errorf("processes %v are left, and %d descriptors became %d", left, before, after)
		}
	})
	return o
}

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

// children lists this process's children, zombies included.
func children() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		if pid, _ := strconv.Atoi(filepath.Base(path)); isChild(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func isChild(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // it may have ended
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	return len(fields) > 1 && fields[1] == strconv.Itoa(os.Getpid())
}

func (o *observation) run(t *testing.T, c card, drills map[int64][]kernels.Drill, sets ...string) outcome {
	t.Helper()
	result, err := o.try(t, c, drills, sets...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// try returns the error of a replay that refuses to start. One that starts must finish and pass check.
func (o *observation) try(t *testing.T, c card, drills map[int64][]kernels.Drill, sets ...string) (outcome, error) {
	t.Helper()
	return o.tryCards(t, []card{c}, drills, sets...)
}

// tryCards takes the lowest free numbers for its cards. If there are several, sets may give devices too.
func (o *observation) tryCards(t *testing.T, cards []card, drills map[int64][]kernels.Drill, sets ...string) (outcome, error) {
	t.Helper()
	var numbers config.IntList
	for _, c := range cards {
		text, err := json.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		number := 0
		for !createNew(cardFile(number), text) {
			number = (number + 1) % 64
		}
		defer os.Remove(cardFile(number))
		numbers = append(numbers, number)
	}
	devices := fmt.Sprint("device=", numbers[0])
	if len(cards) > 1 {
		devices = "devices=" + numbers.String()
	}
	cfg, err := config.FromFiles(o.files, append([]string{"backend=cuda", devices, "threads=1",
		"channels=16", "taps=4", "block_duration=2621.44us", "correlator.integration=5242.88us",
		"input.reorder_window=1ms"}, sets...))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	replay, err := engine.OpenReplay(t.Context(), engine.Options{Config: cfg, Out: dir, Drills: drills, Memory: 4 << 30})
	if err != nil {
		return outcome{}, err
	}
	result := outcome{info: replay.Status().Info}
	if err := replay.Run(t.Context()); err != nil || replay.Held() != 0 {
		t.Fatalf("error %v, with %d buffers out", err, replay.Held())
	}
	result.cards = replay.Cards()
	if result.Report, err = report.Load(dir); err != nil {
		t.Fatal(err)
	}
	for row, err := range arrowvis.Read(filepath.Join(dir, "visibilities.arrows")) {
		if err != nil {
			t.Fatal(err)
		}
		result.rows = append(result.rows, row)
	}
	if o.clean != nil {
		o.check(t, result)
	}
	return result, nil
}

// check wants a balanced ledger, weights that add up to the ledger's, and the bits of the clean run in every row
// that has its weight.
func (o *observation) check(t *testing.T, got outcome) {
	t.Helper()
	if !got.Complete || int(got.Blocks.Total) != o.blocks || len(got.rows) != len(o.clean) {
		t.Fatalf("%d rows, and %+v", len(got.rows), got.Report)
	}
	perBlock := int64(blockSamples * o.subbands)
	for _, s := range got.Stations {
		if lost := s.Flagged[flagging.GPU]; s.Expected != int64(o.blocks)*perBlock || s.Good+lost != s.Expected ||
			lost != got.Blocks.Lost*perBlock {
			t.Errorf("%d blocks were lost, and a station has %+v", got.Blocks.Lost, s)
		}
	}
	weight := 0.0
	for i, row := range got.rows {
		for _, w := range row.Weight {
			weight += float64(w) * integrationSpectra // exact, since that is a power of two
		}
		whole := slices.Equal(row.Weight, o.clean[i].Weight)
		if whole != bytes.Equal(shm.Bytes(row.Vis), shm.Bytes(o.clean[i].Vis)) || !whole && got.Blocks.Lost == 0 ||
			slices.ContainsFunc(row.Vis, func(v float32) bool { return math.IsNaN(float64(v)) }) {
			t.Fatalf("row %d has weight %v and values %v", i, row.Weight[0], row.Vis[:4])
		}
	}
	if p := got.Products[0]; weight != float64(p.Expected-p.Lost) {
		t.Errorf("the file holds a weight of %v, and the ledger has %+v", weight, p)
	}
}
