package ingest_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

const (
	stepPackets = 256 // 21 ms
	stepSamples = 16 * stepPackets
	packetTime  = 81920 * time.Nanosecond
)

func liveOptions(stations, lanes int) ingest.LiveOptions {
	bank := kernels.FilterBank{Channels: 4, Taps: 4, MaxSpectra: stepSamples / 4}
	o := shape{stations, lanes, 200, 8, 1, bank, stepSamples}.options()
	o.ReorderWindow, o.Depth = 10*time.Millisecond, 30
	for range stations {
		o.Sources = append(o.Sources, slices.Repeat([]string{"udp://127.0.0.1:0"}, lanes))
	}
	return ingest.LiveOptions{Options: o, Latency: 300 * time.Millisecond, ReceiveBuffer: 4 << 20}
}

// stamped is a packet in which each sample holds its own index, and its source.
func stamped(source int, index int64) []byte {
	packet := lofar.NewHeader(index, 200, 8, 1).Append(nil)
	for i := range int64(16) {
		packet = binary.LittleEndian.AppendUint32(packet, uint32(index+i)+uint32(source)<<24)
	}
	return packet
}

// audit checks that blocks follow each other and balance, and that each valid spectrum has the right samples.
type audit struct {
	t       *testing.T
	plan    *kernels.Plan
	blocks  []*stages.Block
	lost    map[flagging.Cause][]int64 // [station]
	packets []flagging.Packets
	length  int64
	step    int64
}

func newAudit(t *testing.T, o ingest.Options) *audit {
	plan := &o.Observation.Plan
	a := &audit{t: t, plan: plan, lost: map[flagging.Cause][]int64{}, packets: make([]flagging.Packets, plan.Stations)}
	for _, cause := range flagging.Causes() {
		a.lost[cause] = make([]int64, plan.Stations)
	}
	return a
}

func (a *audit) add(b *stages.Block) {
	r, lanes := b.Record, len(a.plan.Lanes)
	if b.Step != a.step || r.First != a.length || r.Lane != len(a.blocks)%lanes || r.Samples < 1 {
		a.t.Errorf("at step %d and sample %d comes %+v", a.step, a.length, r)
	}
	if a.blocks = append(a.blocks, b); r.Lane == lanes-1 {
		a.step, a.length = a.step+r.Steps, a.length+r.Samples
	}
	for _, f := range r.Flags {
		a.lost[f.Cause][f.Station] += f.Samples
		for _, run := range f.Ranges {
			for m := run.From / 4; r.Outcome == "" && m < min(run.To/4, int64(b.Work.Correlate.Count)); m++ {
				if b.Work.Correlate.Valid[f.Station].Has(int(m)) {
					a.t.Errorf("step %d uses samples that it charges as %s", b.Step, f.Cause)
					return
				}
			}
		}
	}
	for _, p := range r.Packets {
		sum := &a.packets[p.Station]
		sum.Late, sum.Repeated = sum.Late+p.Late, sum.Repeated+p.Repeated
		sum.Reordered, sum.Invalid = sum.Reordered+p.Reordered, sum.Invalid+p.Invalid
	}
	for station, in := range b.Work.Inputs {
		spectra := b.Work.Correlate
		for m := range spectra.Count {
			for i := 0; spectra.Valid[station].Has(m) && i < a.plan.Correlator.Window(); i += 5 {
				sample := a.plan.Correlator.WindowStart(spectra.First+int64(m)) + int64(i)
				frames, at := in.Frames[0], int(sample-in.First)*4
				if at >= len(frames) {
					frames, at = in.Frames[1], at-len(frames)
				}
				if binary.LittleEndian.Uint32(frames[at:]) != uint32(b.Origin+sample)+uint32(station*lanes+r.Lane)<<24 {
					a.t.Errorf("step %d has a wrong sample %d of station %d", b.Step, sample, station)
					return
				}
			}
		}
	}
}

func (a *audit) wantLost(cause flagging.Cause, want ...int64) {
	a.t.Helper()
	if !slices.Equal(a.lost[cause], want) {
		a.t.Errorf("%s: %v, want %v; all losses %v", cause, a.lost[cause], want, a.lost)
	}
}

// wantSame compares the blocks' times and masks, and perhaps their accounts.
func (a *audit) wantSame(other *audit, accounts bool) {
	a.t.Helper()
	describe := func(b *stages.Block) string {
		r := b.Record
		if !accounts {
			r.Flags = nil
		}
		return fmt.Sprint(b.Origin, b.Scan, r.Start, r.Steps, r.Samples, r.Outcome, r.Flags, b.Work.Correlate)
	}
	if len(a.blocks) != len(other.blocks) {
		a.t.Fatalf("%d blocks, and the replay has %d", len(a.blocks), len(other.blocks))
	}
	for i, b := range a.blocks {
		if got, want := describe(b), describe(other.blocks[i]); got != want {
			a.t.Fatalf("block %d:\n%.300s\nand in the replay:\n%.300s", i, got, want)
		}
	}
	if accounts && !slices.Equal(a.packets, other.packets) {
		a.t.Errorf("counters %v, and in the replay %v", a.packets, other.packets)
	}
}

func auditReplay(t *testing.T, o ingest.Options, path func(station, lane int) string) *audit {
	t.Helper()
	o.Sources = make([][]string, o.Observation.Plan.Stations)
	for station := range o.Sources {
		for lane := range o.Observation.Plan.Lanes {
			o.Sources[station] = append(o.Sources[station], path(station, lane))
		}
	}
	r, err := ingest.Open(t.Context(), o, make([]byte, ingest.RingBytes(o)))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	a, out, done := newAudit(t, o), make(chan *stages.Block), make(chan error, 1)
	go func() { done <- r.Run(t.Context(), out, nil) }()
	for b := range out {
		a.add(b)
		b.Release()
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	return a
}

// rig is a running live input, with a sender for each source.
type rig struct {
	*audit
	live   *ingest.Live
	conns  []net.Conn
	sent   [][]byte // [source]
	events []flagging.Event
	stall  sync.Mutex // no block is taken while it is held
	stop   context.CancelFunc
	done   sync.WaitGroup
}

func startLive(t *testing.T, o ingest.LiveOptions, shared ...ingest.Sharing) *rig {
	t.Helper()
	live, err := ingest.OpenLive(t.Context(), o, make([]byte, ingest.LiveRingBytes(o)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(live.Close)
	for _, s := range shared {
		live.Share(s)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	r := &rig{audit: newAudit(t, o.Options), live: live, stop: stop, conns: dial(t, live)}
	r.sent = make([][]byte, len(r.conns))
	out := make(chan *stages.Block)
	r.done.Go(func() {
		if err := live.Run(ctx, out, func(e flagging.Event) { r.events = append(r.events, e) }); err != nil {
			t.Error(err)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Error("the run did not end by itself")
		}
	})
	r.done.Go(func() {
		for b := range out {
			r.stall.Lock()
			r.add(b)
			r.stall.Unlock()
			b.Release()
		}
	})
	return r
}

func dial(t testing.TB, live *ingest.Live) (conns []net.Conn) {
	for _, s := range live.Stats().Sources {
		conn, err := net.Dial("udp", strings.TrimPrefix(s.URL, "udp://"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		conns = append(conns, conn)
	}
	return conns
}

func (r *rig) send(source int, datagram []byte) {
	_, _ = r.conns[source].Write(datagram) // a loss shows in the accounts
	r.sent[source] = append(r.sent[source], datagram...)
}

// play takes so many turns at a station's pace. In each, a source sends the packets whose stamps it is given.
func (r *rig) play(turns int64, stamps func(source int, turn int64) []int64) {
	start := time.Now()
	for turn := range turns {
		if turn%32 == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(turn) * packetTime)))
		}
		for source := range r.conns {
			for _, index := range stamps(source, turn) {
				r.send(source, stamped(source, index))
			}
		}
	}
}

func from(first int64) func(int, int64) []int64 {
	return func(_ int, turn int64) []int64 { return []int64{first + 16*turn} }
}

// wait is for a run that ends by itself.
func (r *rig) wait() {
	r.done.Wait()
	r.stop()
	if held := r.live.Held(); held != 0 {
		r.t.Errorf("%d blocks are still held", held)
	}
}

func (r *rig) finish() {
	r.stop()
	r.wait()
}

func (r *rig) wantEvents(kind string, want int) {
	r.t.Helper()
	other := func(e flagging.Event) bool { return e.Kind != kind }
	if got := len(slices.DeleteFunc(slices.Clone(r.events), other)); got != want {
		r.t.Errorf("%d events of kind %s, want %d: %v", got, kind, want, r.events)
	}
}

func (r *rig) replayOfSent(o ingest.Options) *audit {
	return auditReplay(r.t, o, func(station, lane int) string {
		return save(r.t, r.sent[station*len(r.plan.Lanes)+lane])
	})
}
