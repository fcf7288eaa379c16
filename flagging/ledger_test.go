package flagging

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func epoch() time.Time { return time.Date(2024, 3, 1, 22, 0, 0, 0, time.UTC) }

func testRun() Run {
	return Run{
		Name: "night", Stations: []string{"A", "B"}, Lanes: [][]int{{0, 1, 2}, {3, 4}},
		RateSamples: 1000, RateSeconds: 1,
	}
}

// testBlock lasts a second, in which station B misses 10 samples.
func testBlock(number int64) Block {
	step := number / 2
	return Block{
		Number: number, Steps: 1, Lane: int(number % 2), Start: epoch().Add(time.Duration(step) * time.Second),
		First: step * 1000, Samples: 1000, Outcome: Done, Attempts: 1, Backend: "cpu",
		Flags:   []Flag{{Station: 1, Cause: Missing, Samples: 10, Ranges: []Range{{5, 10}}}},
		Packets: []Packets{{Station: 1, Late: 1, Repeated: 2, Reordered: 3, Invalid: 4, JunkBytes: 5}},
		Weights: []Weight{{Product: "visibilities", Expected: 100, Lost: 7}},
	}
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal(t fataler, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// unsynced spares the tests that write many ledgers the wait for a disk.
type unsynced struct{ *os.File }

func (unsynced) Sync() error { return nil }

func createUnsynced(path string) (file, error) {
	f, err := os.Create(path)
	return unsynced{f}, err
}

// tick lets the writer flush. It needs a synctest bubble.
func tick() {
	time.Sleep(time.Second)
	synctest.Wait()
}

// writeSteps makes a finished ledger with a batch for each time step.
func writeSteps(t *testing.T, steps int64, maxBytes int) string {
	t.Helper()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w, err := start(&segments{dir: dir, create: createUnsynced, maxBytes: maxBytes}, testRun(), false)
		must(t, err)
		for step := range steps {
			must(t, errors.Join(w.Block(testBlock(2*step)), w.Block(testBlock(2*step+1))))
			tick()
		}
		must(t, w.Close(nil))
	})
	return dir
}

// summarize also checks that every station balances.
func summarize(t fataler, dir string) *Summary {
	t.Helper()
	s, err := Summarize(dir)
	must(t, err)
	for i, station := range s.Stations {
		sum := station.Good
		for _, n := range station.Flagged {
			sum += n
		}
		if sum != station.Expected || station.Good < 0 {
			t.Fatalf("station %d does not balance: %+v", i, station)
		}
	}
	return s
}

func TestRecordsReadBackAsWritten(t *testing.T) {
	dir, run, block := filepath.Join(t.TempDir(), "ledger"), testRun(), testBlock(0)
	bare := Block{Number: 1, Lane: 1, Steps: 3, Samples: 3000, Outcome: Skipped}
	fault := Fault{epoch(), 700, "ILLEGAL", "cuLaunch", "pfb", "gpu0", 2, []int64{4, 5}, "retry", 3, true, "é\n"}
	event := Event{epoch(), "clock_jump", 1, -1, "ahead", 16, 32}
	loss := Loss{epoch(), "visibilities", "uvh5", -1, 0, 1000, 93, "disk full"}
	w, err := Create(dir, run)
	must(t, err)
	reused := testBlock(0)
	for _, b := range []*Block{&block, &reused} {
		b.Flags = append(b.Flags, Flag{Cause: RFI, Samples: 301, Subbands: []int64{1, 0, 300}})
	}
	must(t, w.Block(reused))
	reused.Flags[0].Ranges[0], reused.Packets[0], reused.Weights[0] = Range{}, Packets{}, Weight{}
	must(t, errors.Join(w.Block(bare), w.Fault(fault), w.Event(event), w.Loss(loss)))
	must(t, errors.Join(w.Close(errors.New("interrupt")), w.Close(nil)))

	var got []Record
	for record, err := range Read(dir) {
		must(t, err)
		got = append(got, record)
	}
	closing := Closing{Time: got[len(got)-1].Closing.Time, Reason: "interrupt", Steps: 3, Samples: 3000}
	equal(t, "records", got, []Record{
		{Run: &run}, {Block: &block}, {Block: &bare}, {Fault: &fault}, {Event: &event}, {Loss: &loss},
		{Closing: &closing},
	})
	for range Read(dir) {
		break // must not yield again
	}
	equal(t, "a closed writer refuses", errors.Is(w.Event(event), fs.ErrClosed), true)
	_, err = Create(dir, run)
	equal(t, "a ledger is not overwritten", errors.Is(err, fs.ErrExist), true)
}

func TestBlocksThatCannotBalanceAreRefused(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir, testRun())
	must(t, errors.Join(err, w.Block(testBlock(0))))
	for name, spoil := range map[string]func(*Block){
		"too many flags": func(b *Block) { b.Flags = append(b.Flags, Flag{Station: 1, Cause: GPU, Samples: 2991}) },
		"negative flag":  func(b *Block) { b.Flags[0].Samples = -1 },
		"flagged twice":  func(b *Block) { b.Flags = append(b.Flags, b.Flags[0]) },
		"no station":     func(b *Block) { b.Flags[0].Station = 2 },
		"no cause":       func(b *Block) { b.Flags[0].Cause = "" },
		"no outcome":     func(b *Block) { b.Outcome = "" },
		"wrong lane":     func(b *Block) { b.Lane = 1 },
		"few subbands":   func(b *Block) { b.Flags[0].Subbands = []int64{10} },
		"subbands' sum":  func(b *Block) { b.Flags[0].Subbands = []int64{1, 2, 3} },
		"no steps":       func(b *Block) { b.Steps = 0 },
		"overflow":       func(b *Block) { b.Samples = math.MaxInt64 },
		"repeated":       func(b *Block) { b.Number = 0 },
		"overlap":        func(b *Block) { b.First = 999 },
		"weight":         func(b *Block) { b.Weights[0].Lost = 101 },
		"packets":        func(b *Block) { b.Packets[0].Station = -1 },
		"time":           func(b *Block) { b.Start = b.Start.AddDate(500, 0, 0) },
	} {
		b := testBlock(2)
		spoil(&b)
		if err := w.Block(b); err == nil || !strings.Contains(err.Error(), "refuses block") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	must(t, errors.Join(w.Block(testBlock(1)), w.Close(nil)))
	s := summarize(t, dir)
	equal(t, "blocks", s.Blocks, BlockCounts{Total: 2})
	equal(t, "complete", s.Complete(), true)
}

func TestCountsStayExactWhereRangesAreCapped(t *testing.T) {
	b := testBlock(0)
	b.Flags[0] = Flag{Cause: Missing, Samples: 300}
	for i := range int64(100) {
		b.Flags[0].Ranges = append(b.Flags[0].Ranges, Range{2 * i, 2*i + 1})
	}
	equal(t, "flag", stored(b).Flags[0],
		Flag{Cause: Missing, Samples: 300, Ranges: b.Flags[0].Ranges[:16], Omitted: 84})
}

// Random blocks, some never recorded, are compared with plain sums, with and without the segments' totals.
func TestSummaryEqualsPlainSums(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir, run := t.TempDir(), testRun()
		maxBytes := rapid.SampledFrom([]int{3000, segmentBytes}).Draw(rt, "segment")
		w, err := start(&segments{dir: dir, create: createUnsynced, maxBytes: maxBytes}, run, false)
		must(rt, err)
		flagged := []map[Cause]int64{{}, {}}
		var counts BlockCounts
		var step, first int64
		for left := rapid.IntRange(1, 8).Draw(rt, "records"); left > 0; left-- {
			steps, samples := rapid.Int64Range(1, 3).Draw(rt, "steps"), rapid.Int64Range(1, 1e9).Draw(rt, "samples")
			for lane, subbands := range run.Lanes {
				expected := samples * int64(len(subbands))
				counts.Total += steps
				if (left > 1 || lane > 0) && rapid.Bool().Draw(rt, "absent") {
					counts.Unknown += steps
					flagged[0][Unknown] += expected
					flagged[1][Unknown] += expected
					continue
				}
				f := Flag{
					Station: rapid.IntRange(0, 1).Draw(rt, "station"),
					Cause:   rapid.SampledFrom(Causes()).Draw(rt, "cause"),
					Samples: rapid.Int64Range(1, expected).Draw(rt, "flagged"),
				}
				flagged[f.Station][f.Cause] += f.Samples
				b := Block{
					Number: 2*step + int64(lane), Lane: lane, Steps: steps, First: first, Samples: samples,
					Start: epoch().Add(time.Duration(first) * time.Millisecond), Outcome: Done, Flags: []Flag{f},
				}
				if rapid.Bool().Draw(rt, "lost") {
					b.Outcome, b.Attempts = Lost, 3
					counts.Lost, counts.Retried = counts.Lost+steps, counts.Retried+steps
				}
				must(rt, w.Block(b))
			}
			step, first = step+steps, first+samples
		}
		must(rt, w.Close(nil))
		s := summarize(rt, dir)
		equal(rt, "blocks", s.Blocks, counts)
		equal(rt, "complete", s.Complete(), counts.Unknown == 0)
		equal(rt, "span", []time.Time{s.Start, s.End},
			[]time.Time{epoch(), epoch().Add(time.Duration(first) * time.Millisecond)})
		for i, station := range s.Stations {
			equal(rt, "expected", station.Expected, 5*first)
			equal(rt, "flagged", station.Flagged, flagged[i])
		}
		var slow summer
		r := reader{emit: slow.record}
		must(rt, r.read(dir))
		slow.finish(r.end)
		equal(rt, "without totals", slow.Stations, s.Stations)
	})
}

func TestConcurrentCallsAreAllRecorded(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir, testRun())
	must(t, err)
	var group sync.WaitGroup
	for lane := range int64(2) {
		group.Go(func() {
			for step := range int64(3000) {
				if err := errors.Join(w.Block(testBlock(2*step+lane)), w.Event(Event{}), w.Fault(Fault{})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	must(t, w.Close(nil))
	s := summarize(t, dir)
	equal(t, "counts", []int{int(s.Blocks.Total), len(s.Events), len(s.Faults)}, []int{6000, 6000, 6000})
	equal(t, "packets", s.Stations[1].Packets, Packets{1, 6000, 12000, 18000, 24000, 30000})
	equal(t, "weights", s.Weights, []Weight{{"visibilities", 600000, 42000}})
}

// hooked calls before ahead of each write and sync, and fails if that does.
type hooked struct {
	file
	before func(call string) error
}

func (h hooked) Write(p []byte) (int, error) {
	if err := h.before("write"); err != nil {
		n, _ := h.file.Write(p[:len(p)/2])
		return n, err
	}
	return h.file.Write(p)
}

func (h hooked) Sync() error { return h.before("sync") }

func createHooked(dir string, maxBytes int, before func(call string) error) (*Writer, error) {
	return start(&segments{dir: dir, maxBytes: maxBytes, create: func(path string) (file, error) {
		f, err := createUnsynced(path)
		return hooked{f, before}, err
	}}, testRun(), false)
}

func TestRecordsAreSyncedWithinASecondAndCallersDoNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, syncs := t.TempDir(), make(chan struct{}, 1)
		w, err := createHooked(dir, segmentBytes, func(call string) error {
			if call == "sync" {
				syncs <- struct{}{} // Create's fills the channel, so the next one hangs
			}
			return nil
		})
		must(t, errors.Join(err, w.Block(testBlock(0))))
		tick()
		s := summarize(t, dir)
		equal(t, "blocks during the run", s.Blocks, BlockCounts{Total: 2, Unknown: 1})
		equal(t, "the other lane", s.Stations[0].Flagged, map[Cause]int64{Unknown: 2000})
		must(t, w.Block(testBlock(1)))
		<-syncs
		equal(t, "syncs within a second", len(syncs), 1)
		<-syncs
		must(t, w.Close(nil))
	})
}

func TestEveryFailedWriteIsReturnedAndSticks(t *testing.T) {
	full := errors.New("disk full")
	for n, failed := 1, true; failed; n++ {
		synctest.Test(t, func(t *testing.T) {
			dir, calls := t.TempDir(), new(atomic.Int64)
			w, err := createHooked(dir, 3000, func(string) error {
				if calls.Add(1) == int64(n) {
					return full
				}
				return nil
			})
			if err == nil {
				for number := range int64(4) {
					equal(t, "Block fails", errors.Is(w.Block(testBlock(number)), full), calls.Load() >= int64(n))
					tick()
				}
				err = w.Close(nil)
			}
			failed = calls.Load() >= int64(n)
			equal(t, "Create or Close fails", errors.Is(err, full), failed)
			summarize(t, dir)
		})
	}
}
