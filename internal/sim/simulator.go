package sim

import (
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/stages"
)

const (
	segmentPackets = segment / lofar.PacketSamples
	batchSegments  = 4
	batchPackets   = batchSegments * segmentPackets
	reorderReach   = 8    // a reordered packet comes up to this many places late
	clipWarning    = 1e-3 // of all components
)

// BatchSamples is the length of every batch but the last.
const BatchSamples = batchSegments * segment

// Simulator makes the packets of an observation, a batch of about 20 ms at a time, in memory that does not grow.
// They depend on the config alone. docs/simulate.md gives the model.
type Simulator struct {
	cfg            *config.Config
	array          *array.Array
	clockMHz, bits int
	rate           stages.Rate
	rateHz         float64
	start          int64 // the index of the first sample
	packets        int64 // in each source, before damage
	noiseSigma     float64
	bytes          int64

	signals    []signal
	subbands   []subband
	stations   []station
	workspaces []*workspace
	warnings   []string

	from, to int64 // the packets of the current batch
}

type signal struct {
	key       string         // in the config
	direction *sky.Direction // nil for a tone that reaches all stations at once
}

type subband struct {
	position, pointing int
	centreHz           float64
	emitters           []*emitter // [signal]
	tones              []tone
	transmitters       []*transmitter
}

type tone struct {
	signal      int
	frequencyHz float64
	amplitude   []complex128 // one value, for each sample of a segment
}

type station struct {
	places []place // [subband]
	lanes  []lane
	damage []damage
}

type lane struct {
	beamlets, packetBytes int
	batch                 []byte
}

type damage struct {
	config.Damage
	from, to int64 // samples
}

// segmentDelays is how early each signal is at the two ends of a segment: seconds, [pointing][signal][station].
type segmentDelays struct{ from, to [][][]float64 }

// Next makes the next batch, and reports whether there was one.
func (s *Simulator) Next() bool {
	if s.from, s.to = s.to, min(s.to+batchPackets, s.packets); s.from == s.to {
		return false
	}
	s.stamp()
	first := s.from * lofar.PacketSamples
	delays, edge := make([]segmentDelays, (s.to-s.from+segmentPackets-1)/segmentPackets), s.delaysAt(first)
	for i := range delays {
		delays[i] = segmentDelays{edge, s.delaysAt(first + int64(i+1)*segment)}
		edge = delays[i].to
	}
	s.inParallel(len(s.subbands), func(w *workspace, position int) {
		for i := range delays {
			s.record(w, &s.subbands[position], i, &delays[i])
		}
	})
	return true
}

func (s *Simulator) inParallel(jobs int, do func(w *workspace, job int)) {
	var taken atomic.Int64
	var running sync.WaitGroup
	for _, w := range s.workspaces[:min(jobs, len(s.workspaces))] {
		running.Go(func() {
			for job := int(taken.Add(1)); job <= jobs; job = int(taken.Add(1)) {
				do(w, job-1)
			}
		})
	}
	running.Wait()
}

// stamp writes the batch's headers.
func (s *Simulator) stamp() {
	for _, st := range s.stations {
		for board := range st.lanes {
			l := &st.lanes[board]
			if l.batch == nil {
				l.batch = make([]byte, batchPackets*l.packetBytes)
			}
			for i := range s.to - s.from {
				header := lofar.NewHeader(s.start+(s.from+i)*lofar.PacketSamples, s.clockMHz, s.bits, l.beamlets)
				header.Board = board
				header.Append(l.batch[int(i)*l.packetBytes:][:0])
			}
		}
	}
}

func (s *Simulator) delaysAt(sample int64) [][][]float64 {
	if len(s.signals) == 0 {
		return nil
	}
	at, all := s.array.At(s.rate.Time(s.start+sample)), make([][][]float64, len(s.array.Pointings))
	for pointing := range all {
		for _, signal := range s.signals {
			var delays []float64
			if signal.direction != nil {
				delays = at.Delays(pointing, signal.direction)
			} else {
				for _, st := range s.array.Stations {
					delays = append(delays, st.ClockOffsetSeconds)
				}
			}
			all[pointing] = append(all[pointing], delays)
		}
	}
	return all
}

// record fills one subband of the batch's nth segment, at every station.
func (s *Simulator) record(w *workspace, b *subband, n int, delays *segmentDelays) {
	for i, st := range s.stations {
		p := st.places[b.position]
		l := &st.lanes[p.lane]
		for pol := range 2 {
			s.receive(w, b, i, pol, s.from*lofar.PacketSamples+int64(n)*segment, delays)
			s.interfere(w, b, i, pol, s.from*lofar.PacketSamples+int64(n)*segment)
			w.digitise(l.batch[n*segmentPackets*l.packetBytes:], l.packetBytes, p.slot, pol, s.bits)
		}
	}
	for _, e := range b.emitters {
		e.forget()
	}
}

// Packets gives the current batch for one of a station's sources, after damage, in the order of arrival.
// A packet lasts until Next. Goroutines may call it together.
func (s *Simulator) Packets(station, source int) iter.Seq[[]byte] {
	l := &s.stations[station].lanes[source]
	return func(yield func([]byte) bool) {
		for _, a := range s.arrivals(station, source) {
			if !yield(l.batch[a.packet*l.packetBytes:][:l.packetBytes]) {
				return
			}
		}
	}
}

// arrival is a packet of a batch, and when it comes, in half packets.
type arrival struct{ packet, when int }

func (s *Simulator) arrivals(station, source int) []arrival {
	r, list := newRandom(s.cfg.Simulate.Seed), make([]arrival, 0, batchPackets)
	r.jump(damageStream, int64(station), int64(source), s.from)
	for packet := range int(s.to - s.from) {
		a, lost, repeated := arrival{packet, 2 * packet}, false, false
		for _, d := range s.stations[station].damage {
			if sample := (s.from + int64(packet)) * lofar.PacketSamples; sample < d.from || sample >= d.to {
				continue
			}
			lost, repeated = r.Float64() < d.Loss || lost, r.Float64() < d.Repeat || repeated
			if r.Float64() < d.Reorder {
				a.when = 2*(packet+1+r.IntN(reorderReach)) + 1
			}
		}
		switch {
		case lost:
		case repeated:
			list = append(list, a, a)
		default:
			list = append(list, a)
		}
	}
	slices.SortStableFunc(list, func(a, b arrival) int { return a.when - b.when })
	return list
}

// Bytes is the size of all packets, before damage.
func (s *Simulator) Bytes() (bytes int64) {
	for _, st := range s.stations {
		for _, l := range st.lanes {
			bytes += s.packets * int64(l.packetBytes)
		}
	}
	return bytes
}

func (s *Simulator) warnf(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// Warnings returns what is doubtful in the config.
func (s *Simulator) Warnings() []string { return s.warnings }

// Clipping is a warning if too many of the values so far have been clipped, and otherwise empty.
func (s *Simulator) Clipping() string {
	var clipped float64
	for _, w := range s.workspaces {
		clipped += float64(w.clipped)
	}
	segments := (s.to + segmentPackets - 1) / segmentPackets
	clipped /= float64(max(1, segments) * segment * 4 * int64(len(s.subbands)*len(s.stations)))
	if clipped <= clipWarning {
		return ""
	}
	limit := 1<<(s.bits-1) - 1
	return fmt.Sprintf("%.3g%% of the values were clipped to ±%d; keep the sum of simulate.noise and the powers "+
		"under %.3g, or raise input.bits", 100*clipped, limit, 2*float64(limit*limit)/(3.3*3.3)) // 3.3 σ leaves 0.1%
}
