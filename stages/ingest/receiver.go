package ingest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/format/vdif"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/internal/udp"
)

const (
	longestPause = 2 * time.Millisecond  // between batches: 24 packets at a station's rate
	longestWait  = 10 * time.Millisecond // on an idle socket, which delays deadlines by as much

	// The least that the kernel charges to a socket's buffer for a datagram, and the most beside twice its size.
	leastOverhead, mostOverhead = 256, 1024

	// maxLoyalty is how many packets of another board it takes to displace the one that a source has had.
	maxLoyalty = 4096
)

// The kinds of invalid datagram, of which the first is explained.
const (
	malformed = iota
	wrongSize
	otherMode
	otherBoard
	unsetClock
	errorBit
	problems
)

// receiver moves one socket's packets through a guard into its tracks. Times count from the opening of the input.
type receiver struct {
	socket  *udp.Socket
	limits  timeguard.Limits
	wanted  Mode // with the beamlets of a frame
	spare   int  // of those, the last so many are used only by other stations, and packets may lack them
	latency time.Duration
	drained atomic.Int64 // all that arrived before this time has been taken

	// The receiver holds mutex for one batch, and others for a pass over one step's tags or a batch's copy.
	mutex sync.Mutex
	tracks
	reporter
	guard     *timeguard.Guard
	undecided int // packets in the guard
	lateRun   int // verdicts of Late in a row
	board     lofar.Header
	loyalty   int
	explained [problems]bool

	arrived, heard time.Duration // the latest datagram, and the latest with a stamp that is believed
	stats          SourceStats
	total          flagging.Packets // in the blocks so far
	unrecorded     int64
	drops          uint32 // the kernel's counter, as last read
	stopped        bool
}

// run receives until it has taken all that arrived before the time in stop, which is 0 until there is one.
func (r *receiver) run(opened time.Time, stop *atomic.Int64) {
	drain(r, r.socket, udp.NewBatch(), r.pause(), r.latency, opened, stop)
}

func (r *receiver) lastArrival() time.Duration { return r.arrived }

func (r *receiver) setDrained(mark time.Duration) { r.drained.Store(int64(mark)) }

func (r *receiver) finish() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.renewGuard()
	r.countDrops()
	r.stopped = true
}

// countDrops reads the kernel's counter. Once receiving has stopped, the buffer overflows at no cost to the run.
func (r *receiver) countDrops() {
	if r.socket == nil { // another receiver of its port counts them
		return
	}
	if drops := r.socket.Drops(); drops != 0 && !r.stopped {
		r.stats.KernelDrops, r.drops = r.stats.KernelDrops+int64(drops-r.drops), drops
	}
}

// pause lets a batch build up, for no longer than it takes to fill an eighth of the socket's buffer.
func (r *receiver) pause() time.Duration {
	packets := 2 * r.socket.BufferBytes() / (2*r.main.ring.frameBytes + mostOverhead) / 8
	return min(longestPause, time.Duration(float64(packets*lofar.PacketSamples)/r.hz*float64(time.Second)))
}

func (r *receiver) handle(batch *udp.Batch, n int, err error, opened time.Time) {
	now := time.Now()
	at := now.Sub(opened)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err != nil {
		r.report(eventReadError, "cannot receive: %v", err)
	}
	if n == 0 {
		r.lapse(at)
		return
	}
	// The kernel's stamp keeps the data clock true when this process has been held up. It is the wall clock's,
	// so it is kept within what the monotonic clock allows.
	at = max(at-max(batch.Age(n-1, now), 0), time.Duration(r.drained.Load()), r.arrived)
	if at-r.arrived > r.latency {
		r.loyalty = 0
	}
	r.arrived = at
	for i := range n {
		r.accept(batch.Datagram(i))
	}
}

// lapse has the packets in doubt judged once no more seem to come.
func (r *receiver) lapse(at time.Duration) {
	if r.undecided > 0 && at-r.arrived > r.latency/2 {
		r.renewGuard()
	}
}

func (r *receiver) accept(datagram []byte) {
	r.countDatagram(datagram)
	r.push(r.parse(datagram))
}

func (r *receiver) countDatagram(datagram []byte) {
	r.stats.Packets++
	r.stats.Bytes += int64(len(datagram))
}

func (r *receiver) push(packet format.Packet) {
	r.guard.Push(packet)
	r.undecided++
	r.judge()
	if r.lateRun > timeguard.Lookahead { // the guard would never follow a clock that has gone back
		r.renewGuard()
	}
}

func (r *receiver) judge() {
	for v, ok := r.guard.Pop(); ok; v, ok = r.guard.Pop() {
		r.undecided--
		if v.Ruling != timeguard.Wild {
			r.heard = r.arrived
			if r.lateRun++; v.Ruling != timeguard.Late {
				r.lateRun = 0
			}
		}
		r.take(v, r.arrived)
	}
}

// renewGuard has the packets in doubt judged by what there is, and starts afresh.
func (r *receiver) renewGuard() {
	r.guard.End()
	r.judge()
	r.guard, r.lateRun = timeguard.New(r.limits), 0
}

func (r *receiver) parse(datagram []byte) format.Packet {
	untimed := format.Packet{Condition: format.Untimed}
	h, err := lofar.ParseHeader(datagram)
	if err != nil {
		if vdif.Claims(datagram) {
			r.stats.VDIF++
		}
		if r.first(malformed) {
			r.report(eventInvalid, "a datagram of %d bytes is no LOFAR packet (%v): check what sends to this port, and "+
				"input.format",
				len(datagram), err)
		}
		return untimed
	}
	r.stats.Mode = Mode{h.ClockMHz, h.Bits, h.Beamlets}
	w := r.wanted
	switch w.Beamlets -= r.spare; {
	case h.ClockMHz != w.ClockMHz || h.Bits != w.Bits || h.Beamlets < w.Beamlets:
		r.stats.OtherMode++
		if r.first(otherMode) {
			r.report(eventInvalid, "a packet has %v, and the observation needs %v or more: set input.clock_mhz, "+
				"input.bits and input.subbands to what the station sends", r.stats.Mode, w)
		}
	case !r.ours(h):
		if r.first(otherBoard) {
			r.report(eventInvalid, "packets come from board %d of station id %d, and from board %d of id %d: "+
				"give each its own port", r.board.Board, r.board.StationID(), h.Board, h.StationID())
		}
	case !h.Timed():
		if r.first(unsetClock) {
			r.report(eventInvalid, "a packet has no usable time stamp: check that the station's clock is set")
		}
	case len(datagram) != h.PacketBytes():
		if r.first(wrongSize) {
			r.report(eventInvalid, "a packet has %d bytes, and its header says %d: check the sender",
				len(datagram), h.PacketBytes())
		}
		return format.Packet{Index: h.Index(), Condition: format.Damaged}
	case h.PayloadError:
		if r.first(errorBit) {
			r.report(eventInvalid, "the station has marked a packet's samples as damaged")
		}
		return format.Packet{Index: h.Index(), Condition: format.Damaged}
	default:
		return format.Packet{Index: h.Index(), Payload: datagram[lofar.HeaderBytes:]}
	}
	return untimed
}

func (r *receiver) first(problem int) bool {
	known := r.explained[problem]
	r.explained[problem] = true
	return !known
}

// ours keeps a source to one board, so that two stations which send to one port are not mixed.
func (r *receiver) ours(h lofar.Header) bool {
	if r.loyalty > 0 && (h.Board != r.board.Board || h.Station != r.board.Station) {
		r.loyalty--
		return false
	}
	r.board, r.loyalty = h, min(r.loyalty+1, maxLoyalty)
	return true
}

// locked does some work on a receiver's state.
func (r *receiver) locked(work func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	work()
}
