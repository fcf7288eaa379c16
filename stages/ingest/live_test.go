package ingest_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

func wantRawToReplay(t *testing.T, r *rig, o ingest.LiveOptions) {
	t.Helper()
	o.Start, o.Duration = r.live.Span()
	r.wantSame(auditReplay(t, o.Options, func(station, lane int) string {
		return filepath.Join(o.RawDir, ingest.RawName(station, lane))
	}), false)
}

func TestLiveGivesTheBlocksOfAReplayAndSoDoesItsRecording(t *testing.T) {
	o := liveOptions(2, 2)
	o.RawDir = t.TempDir()
	r, random := startLive(t, o), rand.New(rand.NewPCG(5, 1))
	r.play(3000, func(source int, turn int64) []int64 {
		index := base + 16*turn + int64(3*source)
		switch chance := random.IntN(150); {
		case turn == 0 && source == 1:
			return []int64{16, index}
		case turn < 200 || turn > 2900:
		case source == 2 && turn >= 1000 && turn < 1400:
			return nil
		case chance == 0:
			return nil
		case chance == 1:
			return []int64{index, index - 32}
		case chance == 2:
			return []int64{index + 16, index - 16*150}
		case chance == 3:
			return []int64{index + 30*second}
		}
		return []int64{index}
	})
	r.finish()
	r.wantSame(r.replayOfSent(o.Options), true)
	if p := r.packets[0]; min(p.Late, p.Repeated, p.Invalid, r.lost[flagging.Missing][0]) == 0 {
		t.Errorf("the test made too little trouble: %+v", p)
	}
	r.wantEvents("clock_offset", 1)
	wantRawToReplay(t, r, o)
}

func TestLiveGoesOnWithoutStationsThatDieReturnOrHaveAWrongClock(t *testing.T) {
	t.Parallel()
	o := liveOptions(4, 1)
	o.RawDir, o.Depth = t.TempDir(), 15
	r := startLive(t, o)
	const turns, dies, returns = 14000, 5000, 11000
	r.play(turns, func(source int, turn int64) []int64 {
		index := base + 16*turn
		switch {
		case source == 3:
			index -= 20 * second
		case source == 2 && turn >= returns:
			index -= 5
		case source == 2 && turn >= dies:
			return nil
		}
		return []int64{index}
	})
	r.finish()
	r.wantLost(flagging.Missing, 0, 0, 16*(returns-dies), 16*turns)
	r.wantLost(flagging.Overrun, 0, 0, 0, 0)
	r.wantEvents("station_silent", 1)
	r.wantEvents("station_returned", 1)
	r.wantEvents("wrong_clock", 1)
	r.wantEvents("clock_jump", 0)
	wantRawToReplay(t, r, o)
}

func TestLiveFollowsAJumpForwardsAsAReplayDoes(t *testing.T) {
	t.Parallel()
	for _, jump := range []int64{second / 10, 3*second + 7, century / 10} {
		o := liveOptions(2, 1)
		r := startLive(t, o)
		r.play(1000, from(base))
		r.play(1000, from(base+16000+jump))
		r.finish()
		r.wantLost(flagging.Missing, jump, jump)
		if jump > second {
			r.wantEvents("clock_jump", 1)
		}
		r.wantSame(r.replayOfSent(o.Options), true)
	}
}

func TestLiveStartsANewScanWhenClocksGoBackOrSendersResume(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		back  int64
		pause time.Duration
	}{{3600 * second, 0}, {0, time.Second}} {
		o := liveOptions(2, 1)
		o.RawDir = t.TempDir()
		r := startLive(t, o)
		r.play(1500, from(base))
		time.Sleep(c.pause)
		resumed := base + 16*1500 - c.back
		r.play(5000, from(resumed))
		r.finish()
		r.wantEvents("clock_jump", 1)
		b := r.blocks[max(slices.IndexFunc(r.blocks, func(b *stages.Block) bool { return b.Scan == 1 }), 0)]
		if b.Step%4 != 0 || b.Origin+b.Record.First != resumed || r.live.ScanPointings(1) != 0 {
			t.Errorf("the scan starts at step %d, %d samples from the data", b.Step, b.Origin+b.Record.First-resumed)
		}
		r.wantLost(flagging.Missing, r.length-16*6500, r.length-16*6500)
		after := auditReplay(t, o.Options, func(station, lane int) string {
			return filepath.Join(o.RawDir, "jump1", ingest.RawName(station, lane))
		})
		if after.length != 16*5000 {
			t.Errorf("the recording after the jump has %d samples", after.length)
		}
	}
}

func TestLiveEndsOnTimeWhenSendersFallSilentOrNeverStart(t *testing.T) {
	t.Parallel()
	o := liveOptions(2, 1)
	o.Duration, o.RawDir = 4000*packetTime, t.TempDir()
	r := startLive(t, o)
	r.play(1000, func(source int, turn int64) []int64 { return from(base)(source, turn)[source:] })
	r.wait()
	r.wantLost(flagging.Missing, 16*3000, 16*4000)
	wantRawToReplay(t, r, o)

	o.Start, o.RawDir = time.Now(), ""
	r = startLive(t, o)
	r.wait()
	r.wantLost(flagging.Missing, 16*4000, 16*4000)
	r.wantEvents("no_input", 1)
}

func TestLiveLosesNothingToSendersThatRunFastOrSlow(t *testing.T) {
	t.Parallel()
	for _, speed := range []int64{1, 8} { // in quarters of real time
		r := startLive(t, liveOptions(2, 1))
		r.play(8000, func(_ int, turn int64) (stamps []int64) {
			for n := turn * speed / 4; n < (turn+1)*speed/4; n++ {
				stamps = append(stamps, base+16*n)
			}
			return stamps
		})
		r.finish()
		r.wantLost(flagging.Missing, 0, 0)
		r.wantLost(flagging.Overrun, 0, 0)
		if r.length != 16*2000*speed {
			t.Errorf("%d samples at a speed of %d/4", r.length, speed)
		}
	}
}

func TestLiveUsesHistoryFromBeforeItsStart(t *testing.T) {
	o := liveOptions(2, 1)
	o.Start, o.Duration, o.RawDir = o.Observation.Rate.Time(base+9001), 700*packetTime, t.TempDir()
	r := startLive(t, o)
	r.play(1500, from(base))
	r.wait()
	r.wantSame(r.replayOfSent(o.Options), true)
	wantRawToReplay(t, r, o)
}

func TestLiveChargesOverrunExactlyAndMergesStepsWhileTheNextStageStalls(t *testing.T) {
	t.Parallel()
	o := liveOptions(1, 2)
	o.Observation.Timeline = stages.NewTimeline(4, 1024, 128)
	o.Latency, o.Depth = 200*time.Millisecond, 40
	r := startLive(t, o)
	const stalled, turns = 17000, 20000
	r.stall.Lock()
	r.play(turns, func(source int, turn int64) []int64 {
		if turn == stalled && source == 0 {
			r.stall.Unlock()
		}
		if turn%100 == 50 {
			return nil
		}
		return []int64{base + 16*turn}
	})
	r.finish()
	r.wantLost(flagging.Missing, 2*16*turns/100)
	stats := r.live.Stats()
	r.wantLost(flagging.Overrun, 16*stats.Overrun)
	merged := slices.ContainsFunc(r.blocks, func(b *stages.Block) bool { return b.Record.Steps > 1 })
	if last := r.blocks[len(r.blocks)-1]; stats.Overrun == 0 || !merged || last.Record.Outcome != "" {
		t.Errorf("%d packets overrun, merged %v, and at the end %+v", stats.Overrun, merged, last.Record)
	}
	if r.blocks[0].Expires.IsZero() {
		t.Error("a block that holds frames never expires")
	}
}

func TestLiveCountsAndExplainsInvalidDatagrams(t *testing.T) {
	r := startLive(t, liveOptions(1, 1))
	r.play(100, from(base))
	for range 3 {
		r.send(0, nil)
		r.send(0, make([]byte, 9000))
		r.send(0, stamped(0, base+1600)[:40])
		r.send(0, append(lofar.NewHeader(base, 160, 16, 2).Append(nil), make([]byte, 256)...))
	}
	for r.live.Stats().Packets < 112 {
		time.Sleep(time.Millisecond)
	}
	s := r.live.Stats().Sources[0]
	if s.Mode != (ingest.Mode{ClockMHz: 160, Bits: 16, Beamlets: 2}) || s.OtherMode != 3 {
		t.Errorf("%+v", s)
	}
	r.play(100, from(base+1616))
	r.finish()
	r.wantEvents("invalid_packet", 3)
	r.wantLost(flagging.Invalid, 16)
	if r.packets[0].Invalid != 12 || r.length != 16*201 {
		t.Errorf("%+v in %d samples", r.packets[0], r.length)
	}
}

type flagsOneStep struct{}

func (flagsOneStep) At(_, step int64) stages.Setting {
	return stages.Setting{Pointings: int(step / 4), Flagged: []bool{false, step == 2}}
}

func TestLiveAndReplayObeySteering(t *testing.T) {
	o := liveOptions(2, 1)
	o.Steering, o.RawDir = flagsOneStep{}, t.TempDir()
	r := startLive(t, o)
	r.play(6*stepPackets, func(source int, turn int64) []int64 {
		if turn == 2*stepPackets+9 {
			return nil
		}
		return from(base)(source, turn)
	})
	r.finish()
	r.wantLost(flagging.Operator, 0, stepSamples-16)
	valid := func(step, station int) int { return r.blocks[step].Work.Correlate.Valid[station].Count() }
	if valid(2, 1) != 0 || valid(3, 1) != valid(3, 0)-2 || r.blocks[5].Scan != 1 || r.live.ScanPointings(1) != 1 {
		t.Errorf("%d valid spectra while flagged, and then %d; scan %d", valid(2, 1), valid(3, 1), r.blocks[5].Scan)
	}
	r.wantSame(r.replayOfSent(o.Options), true)
	wantRawToReplay(t, r, o)
}

func TestLiveDumpsWhatTheRingHoldsAndSurvivesARecordingThatFails(t *testing.T) {
	o, dir := liveOptions(2, 1), t.TempDir()
	o.RawDir = save(t, nil) // a file, in which no recording can be made
	r := startLive(t, o)
	r.play(2000, from(base))
	r.finish()
	r.wantLost(flagging.Missing, 0, 0)
	if dropped := r.live.Stats().RawDropped; dropped != 4000 ||
		!slices.ContainsFunc(r.events, func(e flagging.Event) bool { return e.Kind == "raw_dropped" }) {
		t.Errorf("%d packets were not recorded: %v", dropped, r.events)
	}
	for asked, packets := range map[time.Duration]int64{500 * packetTime: 500, time.Hour: 2000} {
		d, err := r.live.Dump(filepath.Join(dir, asked.String()), asked)
		if err != nil || d.Length != time.Duration(packets)*packetTime || d.Lost != 0 {
			t.Fatalf("%+v, %v", d, err)
		}
		a := auditReplay(t, o.Options, func(station, lane int) string { return d.Files[station][lane] })
		if a.wantLost(flagging.Missing, 0, 0); a.blocks[0].Origin != base+16*(2000-packets) || a.length != 16*packets {
			t.Errorf("the dump has %d samples from %d", a.length, a.blocks[0].Origin-base)
		}
		if _, err := r.live.Dump(filepath.Join(dir, asked.String()), asked); !errors.Is(err, os.ErrExist) {
			t.Errorf("a second dump to one folder: %v", err)
		}
	}
}

func TestADumpWaitsForAStationThatIsALittleBehind(t *testing.T) {
	const packets, behind = 2000, 300
	o := liveOptions(3, 1)
	o.Latency = 10 * time.Second
	r := startLive(t, o)
	r.play(packets, func(source int, turn int64) []int64 {
		if source == 2 && turn >= packets-behind {
			return nil
		}
		return []int64{base + 16*turn}
	})
	for end := o.Observation.Rate.Time(base + 16*packets); r.live.Stats().DataTime.Before(end); {
		time.Sleep(time.Millisecond)
	}
	var catchingUp sync.WaitGroup
	catchingUp.Go(func() {
		time.Sleep(50 * time.Millisecond)
		for turn := int64(packets - behind); turn < packets; turn++ {
			r.send(2, stamped(2, base+16*turn))
		}
	})
	d, err := r.live.Dump(t.TempDir(), 500*packetTime)
	catchingUp.Wait()
	r.finish()
	if err != nil || d.Length != 500*packetTime {
		t.Fatalf("%+v, %v", d, err)
	}
	auditReplay(t, o.Options, func(station, lane int) string { return d.Files[station][lane] }).
		wantLost(flagging.Missing, 0, 0, 0)
}

func TestLiveRefusesOnePortForTwoSources(t *testing.T) {
	o := liveOptions(2, 1)
	r := startLive(t, o)
	taken := r.live.Stats().Sources[0].URL
	r.finish()
	r.live.Close()
	o.Sources = [][]string{{taken}, {taken}}
	_, err := ingest.OpenLive(t.Context(), o, make([]byte, ingest.LiveRingBytes(o)))
	if err == nil || !strings.Contains(err.Error(), "also the source of station 0") {
		t.Error(err)
	}
}
