package ingest

import (
	"math"
	"testing"

	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/stages"
)

const firstStamp = 323528554687520

// runningReceiver has no socket, and has been following a station for a while.
func runningReceiver(beamlets int) (r *receiver, next func()) {
	const frames = 20000
	o := LiveOptions{Options: Options{ReorderWindow: 1e8, MaxGap: 6e10, Observation: &stages.Observation{
		Rate: lofar.Rate(200), Timeline: stages.NewTimeline(64, 3072, 768),
	}}}
	o.Observation.Plan.Format = lofar.Format(8)
	r = &receiver{
		limits: o.limits(), guard: timeguard.New(o.limits()), wanted: Mode{200, 8, beamlets},
		reporter: newReporter("", 0, 0),
		tracks:   newTracks(newRing(make([]byte, frames*beamlets*64), frames, lofar.Format(8), beamlets), 0, o),
	}
	r.begun, r.offset = true, firstStamp
	datagram, index := make([]byte, 16+64*beamlets), int64(firstStamp)
	next = func() {
		lofar.NewHeader(index, 200, 8, beamlets).Append(datagram[:0])
		r.accept(datagram)
		index, r.keep = index+16, index-1000
	}
	for range 100 {
		next()
	}
	return r, next
}

func TestAPacketCostsNoAllocationWhetherStoredOrOverrun(t *testing.T) {
	r, next := runningReceiver(1)
	for _, r.held = range []int64{math.MaxInt64, 0} {
		if n := testing.AllocsPerRun(30000, next); n != 0 || (r.overran > 0) != (r.held == 0) {
			t.Errorf("%v allocations a packet, with %d overrun", n, r.overran)
		}
	}
}

func TestAPacketMayLackTheSlotsThatOnlyOtherStationsUse(t *testing.T) {
	for spare, want := range []bool{false, true} {
		r, _ := runningReceiver(2)
		r.spare = spare
		const from = firstStamp + 1605 // off the frames' grid
		for index := int64(from); index < from+1600; index += 16 {
			r.accept(append(lofar.NewHeader(index, 200, 8, 1).Append(nil), make([]byte, 64)...))
		}
		if got := r.main.ring.holds(span{from, from + 800}); got != want {
			t.Errorf("with %d spare slots, stored: %v", spare, got)
		}
	}
}

func FuzzDatagramsNeverOverwriteAHeldFrame(f *testing.F) {
	for _, index := range []int64{firstStamp, firstStamp + 1605, firstStamp + 320000, 7} {
		f.Add(append(lofar.NewHeader(index, 200, 8, 1).Append(nil), make([]byte, 64)...))
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		r, next := runningReceiver(1)
		held := *r.main.ring
		r.held = held.frameAt(firstStamp)
		for range 40 {
			r.accept(datagram)
		}
		r.renewGuard()
		next()
		if !held.holds(span{firstStamp, firstStamp + 1600}) {
			t.Error("held samples are gone")
		}
	})
}

// BenchmarkAccept is the cost of a full packet once it has been received.
func BenchmarkAccept(b *testing.B) {
	r, next := runningReceiver(122)
	clear(r.main.ring.memory)
	b.SetBytes(7824)
	b.ReportAllocs()
	for b.Loop() {
		next()
	}
}
