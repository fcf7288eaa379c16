package ingest_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// base is a sample index just before a whole second at 200 MHz.
const base = 323528554882813 - 500

type shape struct {
	stations, lanes, clock, bits, slots int
	bank                                kernels.FilterBank
	integration                         int64 // in spectra
}

func plain(stations int) shape {
	return shape{stations, 1, 200, 8, 1, kernels.FilterBank{Channels: 4, Taps: 2, MaxSpectra: 64}, 128}
}

func (s shape) options(sources ...[]string) ingest.Options {
	o := &stages.Observation{
		Rate:     lofar.Rate(s.clock),
		Timeline: stages.NewTimeline(int64(s.bank.Stride()), s.integration, int64(s.bank.MaxSpectra)),
		Plan:     kernels.Plan{Stations: s.stations, Format: lofar.Format(s.bits), Correlator: s.bank},
	}
	lane := kernels.Lane{FrameSlots: s.slots, Slots: make([][]int, s.stations)}
	for station := range lane.Slots {
		for slot := range s.slots {
			lane.Slots[station] = append(lane.Slots[station], slot)
		}
	}
	for range s.lanes {
		o.Plan.Lanes = append(o.Plan.Lanes, lane)
	}
	o.Plan.MaxFrames = ingest.MaxFrames(o)
	return ingest.Options{
		Observation: o, Sources: sources, ReorderWindow: time.Millisecond, MaxGap: time.Minute, Depth: 2,
	}
}

// stream is so many packets in order, from a sample index on.
func stream(first int64, packets int) (data []byte) {
	for n := range int64(packets) {
		data = append(lofar.NewHeader(first+16*n, 200, 8, 1).Append(data), make([]byte, 64)...)
	}
	return data
}

func save(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lane")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

type totals struct {
	origin, length int64
	flagged        map[flagging.Cause][]int64 // [station]
	packets        []flagging.Packets         // [station]
	records        []flagging.Block
	events         map[string]int
}

// replay runs to the end. It holds each block for as long as the depth allows, and only then shows it to check.
func replay(t testing.TB, o ingest.Options, check func(*stages.Block)) totals {
	t.Helper()
	r, err := ingest.Open(t.Context(), o, make([]byte, ingest.RingBytes(o)))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	plan := &o.Observation.Plan
	sum := totals{events: map[string]int{}, packets: make([]flagging.Packets, plan.Stations)}
	sum.flagged = map[flagging.Cause][]int64{
		flagging.Missing: make([]int64, plan.Stations), flagging.Invalid: make([]int64, plan.Stations),
	}
	out, done := make(chan *stages.Block), make(chan error, 1)
	go func() { done <- r.Run(t.Context(), out, func(e flagging.Event) { sum.events[e.Kind]++ }) }()
	var held []*stages.Block
	var step int64
	release := func(keep int) {
		for ; len(held) > keep; held = held[1:] {
			check(held[0])
			held[0].Release()
		}
	}
	for b := range out {
		record, lane := b.Record, len(sum.records)%len(plan.Lanes)
		if b.Step != step || record.Number != step*int64(len(plan.Lanes))+int64(lane) || record.Lane != lane ||
			record.First != sum.length || record.Samples < 1 ||
			!record.Start.Equal(o.Observation.Rate.Time(b.Origin+record.First)) {
			t.Fatalf("at step %d and sample %d comes %+v", step, sum.length, record)
		}
		if lane == len(plan.Lanes)-1 {
			step, sum.length = step+record.Steps, sum.length+record.Samples
		}
		sum.add(b)
		if held = append(held, b); check == nil {
			b.Release()
			held = nil
		}
		if record.Outcome == flagging.Skipped {
			release(0)
		} else if lane == len(plan.Lanes)-1 {
			release((o.Depth - 1) * len(plan.Lanes))
		}
	}
	release(0)
	if err := <-done; err != nil || r.Held() != 0 {
		t.Fatalf("%v, with %d blocks held", err, r.Held())
	}
	return sum
}

func (sum *totals) add(b *stages.Block) {
	sum.origin, sum.records = b.Origin, append(sum.records, b.Record)
	for _, f := range b.Record.Flags {
		sum.flagged[f.Cause][f.Station] += f.Samples
	}
	for _, p := range b.Record.Packets {
		total := &sum.packets[p.Station]
		total.Late += p.Late
		total.Repeated += p.Repeated
		total.Reordered += p.Reordered
		total.Invalid += p.Invalid
		total.JunkBytes += p.JunkBytes
	}
}
