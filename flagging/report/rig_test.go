package report

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// The rig's blocks last 0.25 s, and hold 1,000 packets of 16 samples.
const (
	packetSamples = 16
	blockSamples  = 1000 * packetSamples
	second        = 4 * blockSamples
	laneWidth     = 4
	cellSamples   = blockSamples / 64
)

func dusk() time.Time { return time.Date(2024, 3, 1, 23, 59, 0, 0, time.UTC) }

func timeAt(sample int64) time.Time {
	return dusk().Add(time.Duration(sample) * (time.Second / second))
}

func seconds(from, to float64) span { return span{int64(from * second), int64(to * second)} }

// mishap takes packets of a station and lane (-1 for all) within a span: all of them, or a random share.
type mishap struct {
	station, lane int
	span
	share float64
	cause flagging.Cause

	samples int64 // that it took, and no earlier mishap
}

// rig writes a ledger from a script, and keeps its own sums.
type rig struct {
	names       []string
	lanes       int
	length      int64 // blocks in a lane
	mishaps     []*mishap
	falseAlarms float64
	// rfi gives the flagged cells, of 64, that a subband has beyond false alarms.
	rfi   func(station, subband int, at span) int64
	alter func(*flagging.Block) (keep bool)
	notes func(*flagging.Writer) error

	blocks []flagging.Block
}

func newRig(stations, lanes int, length float64) *rig {
	r := &rig{lanes: lanes, length: int64(4 * length)}
	for i := range stations {
		r.names = append(r.names, fmt.Sprintf("CS%03d", i))
	}
	return r
}

func (r *rig) lose(station, lane int, at span, share float64) *mishap {
	m := &mishap{station: station, lane: lane, span: at, share: share, cause: flagging.Missing}
	r.mishaps = append(r.mishaps, m)
	return m
}

func (r *rig) run() flagging.Run {
	run := flagging.Run{
		Name: "night", Stations: r.names, Lanes: make([][]int, r.lanes), RateSamples: second, RateSeconds: 1,
		FalseAlarmRate: r.falseAlarms, RFICellSamples: cellSamples,
	}
	for subband := range r.lanes * laneWidth {
		run.Lanes[subband/laneWidth] = append(run.Lanes[subband/laneWidth], subband)
		run.FrequenciesHz = append(run.FrequenciesHz, 100e6+float64(subband)*0.2e6)
	}
	return run
}

func (r *rig) write(t testing.TB) string {
	t.Helper()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(8, uint64(len(r.names))))
	w, err := flagging.Create(filepath.Join(dir, "ledger"), r.run())
	for number := int64(0); err == nil && number < r.length*int64(r.lanes); number++ {
		if b := r.block(number, random); r.alter == nil || r.alter(&b) {
			r.blocks, err = append(r.blocks, b), w.Block(b)
		}
	}
	if err == nil && r.notes != nil {
		err = r.notes(w)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Close(nil); err != nil {
		t.Fatal(err)
	}
	return dir
}

func (r *rig) block(number int64, random *rand.Rand) flagging.Block {
	first := number / int64(r.lanes) * blockSamples
	b := flagging.Block{
		Number: number, Steps: 1, Lane: int(number % int64(r.lanes)), Start: timeAt(first), First: first,
		Samples: blockSamples, Outcome: flagging.Done, Attempts: 1, Backend: "cuda",
		Weights: []flagging.Weight{{Product: "visibilities", Expected: 1000, Lost: 1}},
	}
	for station := range r.names {
		flags := r.flags(&b, station, random)
		if b.Flags = append(b.Flags, flags...); r.rfi == nil {
			continue
		}
		good := int64(blockSamples)
		for _, f := range flags {
			good -= f.Samples / laneWidth
		}
		f := flagging.Flag{Station: station, Cause: flagging.RFI, Subbands: make([]int64, laneWidth)}
		for slot := range f.Subbands {
			cells := r.rfi(station, b.Lane*laneWidth+slot, spanOf(&b))
			for at := random.ExpFloat64(); at < 64*r.falseAlarms; at += random.ExpFloat64() {
				cells++
			}
			f.Subbands[slot] = min(cells, 64) * (good / 64)
			f.Samples += f.Subbands[slot]
		}
		if f.Samples > 0 {
			b.Flags = append(b.Flags, f)
		}
	}
	return b
}

func (r *rig) flags(b *flagging.Block, station int, random *rand.Rand) (flags []flagging.Flag) {
	var taken [blockSamples / packetSamples]uint8 // 1 + the mishap's index
	for i, m := range r.mishaps {
		if m.station >= 0 && m.station != station || m.lane >= 0 && m.lane != b.Lane {
			continue
		}
		skip := func() int64 { return int64(random.ExpFloat64() * (1/m.share - 1)) }
		for p := max(0, m.from-b.First)/packetSamples + skip(); p*packetSamples < min(b.Samples, m.to-b.First); p += 1 + skip() {
			if taken[p] == 0 {
				taken[p], m.samples = uint8(i+1), m.samples+packetSamples*laneWidth
			}
		}
	}
	for p, by := range taken[:] {
		if by == 0 {
			continue
		}
		cause, from := r.mishaps[by-1].cause, int64(p)*packetSamples
		i := slices.IndexFunc(flags, func(f flagging.Flag) bool { return f.Cause == cause })
		if i < 0 {
			i, flags = len(flags), append(flags, flagging.Flag{Station: station, Cause: cause})
		}
		f := &flags[i]
		if f.Samples += packetSamples * laneWidth; len(f.Ranges) > 0 && f.Ranges[len(f.Ranges)-1].To == from {
			f.Ranges[len(f.Ranges)-1].To += packetSamples
		} else {
			f.Ranges = append(f.Ranges, flagging.Range{From: from, To: from + packetSamples})
		}
	}
	return flags
}

// night has a dead station, a lossy lane, a stall, two faults, a full disk and a burst of interference.
type night struct {
	*rig
	dead, lossy, stall, gpu *mishap
}

func newNight(stations int) night {
	n := night{rig: newRig(stations, 2, 100)}
	n.dead = n.lose(1, -1, seconds(10.1, 52.6), 1)
	n.stall = n.lose(-1, -1, seconds(40.2, 41.3), 1)
	n.lossy = n.lose(2, 1, seconds(20, 70), 0.02)
	n.gpu = n.lose(-1, 0, seconds(80, 80.25), 1)
	n.gpu.cause, n.falseAlarms = flagging.GPU, 0.001
	n.rfi = func(_, subband int, at span) int64 {
		if subband >= 3 && subband <= 5 && at.shared(seconds(60, 66)) > 0 {
			return 20
		}
		return 0
	}
	n.alter = func(b *flagging.Block) bool {
		switch b.Number {
		case 40:
			b.Attempts = 2
		case 640:
			b.Attempts, b.Outcome = 2, flagging.Lost
		}
		return true
	}
	n.notes = func(w *flagging.Writer) error {
		fault := func(block int64, name string) error {
			return w.Fault(flagging.Fault{
				Time: timeAt(block / 2 * blockSamples).Add(time.Second), Name: name, Device: "H100 (card 0)",
				Blocks: []int64{block}, Action: "replace_worker", Outage: 90 * time.Millisecond,
			})
		}
		full := func(at span) error {
			return w.Loss(flagging.Loss{
				Product: "visibilities", Output: "arrow", Lane: -1, First: at.from, Samples: at.length(), Weight: 16000,
				Message: "write visibilities.arrows: no space left on device",
			})
		}
		return errors.Join(fault(40, "CUDA_ERROR_ILLEGAL_ADDRESS"), fault(640, "WORKER_HUNG"), fault(640, "WORKER_HUNG"),
			full(seconds(88, 90)), full(seconds(86, 88)))
	}
	return n
}

func load(t testing.TB, dir string, filter Filter) *Report {
	t.Helper()
	r, err := LoadPart(dir, filter)
	if err != nil {
		t.Fatal(err)
	}
	balance(t, r)
	return r
}

// balance checks that stations, subbands and incidents all give the same sums.
func balance(t testing.TB, r *Report) {
	t.Helper()
	bySubband, byIncident := map[flagging.Cause]int64{}, map[flagging.Cause]int64{}
	for _, s := range r.Stations {
		equal(t, "station "+s.Name, s.Good+sum(s.Flagged)+s.Other, s.Expected)
	}
	for _, s := range r.Subbands {
		equal(t, fmt.Sprint("subband ", s.Subband), s.Good+sum(s.Flagged)+s.Other, s.Expected)
		for cause, n := range s.Flagged {
			bySubband[cause] += n
		}
	}
	if r.FalseAlarms > 0 {
		byIncident[flagging.RFI] = r.FalseAlarms
	}
	for _, in := range r.Incidents {
		if in.Samples != 0 {
			byIncident[in.Cause] += in.Samples
		}
	}
	equal(t, "the subbands' sums", bySubband, r.byCause())
	equal(t, "the incidents' sums", byIncident, r.byCause())
}

func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func textOf(t testing.TB, r *Report) string {
	t.Helper()
	var b strings.Builder
	if err := r.WriteText(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// wanted is an incident as a test staged it.
type wanted struct {
	kind     Kind
	stations int
	span
	samples int64
	// A steady loss has no sharp edges, and two losses on one lane at one time cannot be told apart exactly.
	slack        float64 // seconds
	sampleMargin float64 // a share
}

func (w wanted) fits(in Incident) bool {
	slack := time.Duration(w.slack * float64(time.Second))
	return in.Kind == w.kind && len(in.Stations) == w.stations && in.Start.Sub(timeAt(w.from)).Abs() <= slack &&
		in.End.Sub(timeAt(w.to)).Abs() <= slack &&
		float64(max(in.Samples-w.samples, w.samples-in.Samples)) <= w.sampleMargin*float64(w.samples)
}

// wantIncidents wants those and no others.
func wantIncidents(t testing.TB, r *Report, want ...wanted) {
	t.Helper()
	ok := len(r.Incidents) == len(want)
	for _, w := range want {
		if !slices.ContainsFunc(r.Incidents, w.fits) {
			t.Errorf("no incident %+v, from %s", w, period(timeAt(w.from), timeAt(w.to)))
			ok = false
		}
	}
	if !ok {
		var p page
		r.incidents(&p)
		t.Errorf("want %d incidents, and got:%s", len(want), p.String())
	}
}
