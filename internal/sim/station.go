package sim

import (
	"encoding/binary"
	"math"

	"github.com/skyledger/skyledger/internal/format/lofar"
)

// A station that is early by τ records s(t + τ). If s is z(t) exp(2πi f t), with f the subband's centre, its
// samples are z(t + τ) exp(2πi f τ). z is moved by overlap-save: a segment is the middle of a window.
const (
	window    = 1024
	margin    = 64
	segment   = window - 2*margin // samples: a whole number of packets
	shiftGrid = 32                // windows start on multiples of this, so that nearby stations share their transforms
	rampRun   = 32                // values of a phase ramp that come from one table

	// Sources share an inverse transform if their fringes drift apart by less than this many cycles in a segment.
	// At the segment's ends that errs by 0.02 degrees, and in its mean by nothing.
	sharedDrift = 1e-4
)

// workspace is what one goroutine needs.
type workspace struct {
	random
	fft          fft
	scratch      []complex128
	sum, voltage []complex128
	pending      []int
	clipped      int64
}

// path is how early a signal reaches one input: in seconds at the middle of a segment, and its change over it.
type path struct{ early, change float64 }

// addRamp adds x[i] exp(2πi (start + i step)) to dst[i]. The length is a multiple of rampRun.
func addRamp(dst, x []complex128, start, step float64) {
	var fine [rampRun]complex128
	fine[0] = 1
	for i, by := 1, turn(step); i < rampRun; i++ {
		fine[i] = fine[i-1] * by
	}
	coarse, by := turn(start), turn(step*rampRun)
	for at := 0; at < len(dst); at += rampRun {
		to, from := (*[rampRun]complex128)(dst[at:]), (*[rampRun]complex128)(x[at:])
		for i := range to {
			to[i] += from[i] * (fine[i] * coarse)
		}
		coarse *= by
	}
}

// receive leaves in w.voltage the segment of one input that starts at a sample.
func (s *Simulator) receive(w *workspace, b *subband, station, pol int, first int64, delays *segmentDelays) {
	w.jump(noiseStream, int64(station), int64(b.position), int64(pol), first)
	for i := range w.voltage {
		w.voltage[i] = w.gauss(s.noiseSigma)
	}
	errs := &s.cfg.Stations[station]
	phase := float64(errs.Phase[pol]) / (2 * math.Pi)
	pathOf := func(signal int) path {
		from, to := delays.from[b.pointing][signal][station], delays.to[b.pointing][signal][station]
		return path{(from+to)/2 + float64(errs.Delay[pol]), to - from}
	}

	w.pending = w.pending[:0]
	for source := range b.emitters {
		w.pending = append(w.pending, source)
	}
	for len(w.pending) > 0 {
		drift, later := pathOf(w.pending[0]).change*b.centreHz, w.pending[:0]
		clear(w.sum)
		for _, source := range w.pending {
			p := pathOf(source)
			if math.Abs(p.change*b.centreHz-drift) > sharedDrift {
				later = append(later, source)
				continue
			}
			shift := math.Round(p.early*s.rateHz/shiftGrid) * shiftGrid
			rest, fringe := p.early*s.rateHz-shift, p.early*b.centreHz
			x := b.emitters[source].spectrum(first+int64(shift)-margin, pol, w)
			addRamp(w.sum[:window/2], x, fringe, rest/window)
			addRamp(w.sum[window/2:], x[window/2:], fringe-rest/2, rest/window) // the negative frequencies
		}
		w.fft.inverse(w.sum, w.scratch)
		addRamp(w.voltage, w.sum[margin:], phase-drift/2, drift/segment)
		w.pending = later
	}

	for _, t := range b.tones {
		p, step := pathOf(t.signal), (t.frequencyHz-b.centreHz)/s.rateHz
		addRamp(w.voltage, t.amplitude, phase+step*float64(first)+t.frequencyHz*(p.early-p.change/2),
			step+t.frequencyHz*p.change/segment)
	}
}

// digitise rounds w.voltage into one slot and polarisation of consecutive packets.
func (w *workspace) digitise(packets []byte, packetBytes, slot, pol, bits int) {
	limit, size := float64(int(1)<<(bits-1)-1), bits/4
	level := func(v float64) int {
		if v = math.RoundToEven(v); v > limit || v < -limit {
			w.clipped++
			return int(math.Copysign(limit, v))
		}
		return int(v)
	}
	at := lofar.HeaderBytes + (slot*lofar.PacketSamples*2+pol)*size
	for first := 0; first < segment; first, at = first+lofar.PacketSamples, at+packetBytes {
		for i, v := range w.voltage[first : first+lofar.PacketSamples] {
			re, im, to := level(real(v)), level(imag(v)), packets[at+2*i*size:]
			switch bits {
			case 4:
				to[0] = byte(re&0xF | im<<4)
			case 8:
				binary.LittleEndian.PutUint16(to, uint16(re&0xFF|im<<8))
			default:
				binary.LittleEndian.PutUint32(to, uint32(re&0xFFFF|im<<16))
			}
		}
	}
}
