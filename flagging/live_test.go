package flagging

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func createLiveHooked(t *testing.T, dir string, maxBytes int, before func(call string) error) *Writer {
	t.Helper()
	started := false
	w, err := start(&segments{dir: dir, maxBytes: maxBytes, create: func(path string) (file, error) {
		if started {
			if err := before("create"); err != nil {
				return nil, err
			}
		}
		f, err := createUnsynced(path)
		return hooked{f, func(call string) error {
			if !started || call == "sync" {
				return nil
			}
			return before(call)
		}}, err
	}}, testRun(), true)
	must(t, err)
	started = true
	return w
}

func TestALiveLedgerLosesNothingToAnyFailedWrite(t *testing.T) {
	for n, failed := 1, true; failed; n++ {
		synctest.Test(t, func(t *testing.T) {
			dir, calls := t.TempDir(), 0
			w := createLiveHooked(t, dir, 3000, func(string) error {
				if calls++; calls == n {
					return errors.New("disk full")
				}
				return nil
			})
			for number := range int64(4) {
				must(t, w.Block(testBlock(number)))
				tick()
			}
			must(t, w.Close(nil))
			failed = calls >= n
			s := summarize(t, dir)
			equal(t, "complete, with blocks", []any{s.Complete(), s.Blocks.Total}, []any{true, int64(4)})
		})
	}
}

func TestALiveLedgerDropsBlocksBeforeLossesAndNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		dir := t.TempDir()
		w := createLiveHooked(t, dir, segmentBytes, func(string) error {
			if full.Load() {
				return errors.New("disk full")
			}
			return nil
		})
		full.Store(true)
		must(t, w.Block(testBlock(0)))
		tick()
		equal(t, "in trouble", w.Trouble() != nil, true)
		began := time.Now()
		w.mu.Lock()
		w.backlog = backlogBytes - 1 // in place of ten minutes of records
		w.mu.Unlock()
		must(t, errors.Join(w.Block(testBlock(1)), w.Block(testBlock(2)), w.Block(testBlock(3))))
		must(t, w.Loss(Loss{Weight: 5}))
		equal(t, "the wait", time.Since(began), time.Duration(0))
		full.Store(false)
		tick()
		must(t, errors.Join(w.Trouble(), w.Block(testBlock(4)), w.Block(testBlock(5)), w.Close(nil)))
		s := summarize(t, dir)
		equal(t, "blocks", s.Blocks, BlockCounts{Total: 6, Unknown: 2})
		equal(t, "losses, events and damage", []int{len(s.Losses), len(s.Events), len(s.Damage)}, []int{1, 1, 0})
		equal(t, "the event counts", strings.Contains(s.Events[0].Message, " 2 blocks"), true)
	})
}

type crampedFile struct {
	file
	full *atomic.Bool
}

func (c crampedFile) cramped() bool { return c.full.Load() }

func TestASegmentKeepsItsReserveUntilTheNextCanHaveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var full atomic.Bool
		dir := t.TempDir()
		w, err := start(&segments{dir: dir, maxBytes: 3000, create: func(path string) (file, error) {
			f, err := createUnsynced(path)
			return crampedFile{f, &full}, err
		}}, testRun(), true)
		must(t, err)
		for number := range int64(8) {
			full.Store(number < 7)
			must(t, w.Block(testBlock(number)))
			tick()
			equal(t, "one segment", summarize(t, dir).Segments == 1, full.Load())
		}
		must(t, w.Close(nil))
	})
}

func TestClosingALiveLedgerGivesUpOnAFullOrHungDisk(t *testing.T) {
	for _, wait := range []time.Duration{0, closeLimit} {
		synctest.Test(t, func(t *testing.T) {
			hang := make(chan struct{})
			w := createLiveHooked(t, t.TempDir(), segmentBytes, func(string) error {
				if wait > 0 {
					<-hang
				}
				return errors.New("disk full")
			})
			must(t, w.Block(testBlock(0)))
			tick()
			began := time.Now()
			equal(t, "Close fails, after", []any{w.Close(nil) != nil, time.Since(began)}, []any{true, wait})
			close(hang)
		})
	}
}

func TestTheSpanCoversAllDataWhenTheClocksJumpBack(t *testing.T) {
	for _, c := range []struct{ back, start, end time.Duration }{
		{time.Hour, 3*time.Second - time.Hour, 3 * time.Second}, {time.Second, 0, 4 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			w, err := CreateLive(dir, testRun())
			must(t, err)
			for number := range int64(10) {
				b := testBlock(number)
				if number >= 6 {
					b.Start = b.Start.Add(-c.back)
				}
				must(t, w.Block(b))
			}
			tick()
			fromBlocks := summarize(t, dir)
			must(t, w.Close(nil))
			for _, s := range []*Summary{fromBlocks, summarize(t, dir)} {
				got := []time.Duration{s.Start.Sub(epoch()), s.End.Sub(epoch())}
				if !slices.Equal(got, []time.Duration{c.start, c.end}) || s.Blocks != (BlockCounts{Total: 10}) {
					t.Errorf("back by %v: the span is %v, with %+v", c.back, got, s.Blocks)
				}
			}
		})
	}
}
