package recording

import (
	"encoding/binary"
	"math"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/kernels"
)

// maxPeriodBytes is the longest time step whose bytes are counted whole.
const maxPeriodBytes = 32

// meter measures the streams of one thread.
type meter struct {
	format  kernels.Format
	streams []format.Stream
	codes   []int64 // shared by all threads

	energy  []float64 // [stream]
	samples []int64   // [stream]
	// Narrow samples are many to a byte, so each byte of a time step, or of several, is counted and decoded once.
	bytes [][256]int64
}

func newMeter(f kernels.Format, streams []format.Stream, codes []int64) *meter {
	m := &meter{format: f, streams: streams, codes: codes, energy: make([]float64, len(streams)),
		samples: make([]int64, len(streams))}
	k := f.Packing
	periodic := 8%f.Bits == 0 && k.Run == 0 && k.Step > 0 && (8%k.Step == 0 || k.Step%8 == 0) && k.Step <= 8*maxPeriodBytes
	for _, s := range streams {
		periodic = periodic && s.Start < k.Step
	}
	if periodic {
		period := max(k.Step/8, 1)
		m.bytes = make([][256]int64, period*max(1, 4/period)) // a few tables at least, so that counts do not wait for each other
	}
	return m
}

func (m *meter) add(payload []byte, samples int, lost uint64) {
	k := m.format.Packing
	if size := samples * k.Step / 8; m.bytes != nil && lost == 0 && samples*k.Step%(8*len(m.bytes)) == 0 {
		for rest := payload[:size]; len(rest) > 0; rest = rest[len(m.bytes):] {
			for i, b := range rest[:len(m.bytes)] {
				m.bytes[i][b]++
			}
		}
		return
	}
	for i, s := range m.streams {
		if lost>>(s.Channel%64)&1 != 0 {
			continue
		}
		m.samples[i] += int64(samples)
		run := k.Run
		if run == 0 {
			run = samples
		}
		for t := 0; t < samples; t += run {
			m.energy[i] += m.sum(payload, s.Start+k.Offset(t), min(run, samples-t))
			if !m.format.Real {
				m.energy[i] += m.sum(payload, s.Start+k.Offset(t)+k.Imag, min(run, samples-t))
			}
		}
	}
}

// sum is the energy of some fields, a step apart.
func (m *meter) sum(payload []byte, bit, count int) (energy float64) {
	step, levels, mask := m.format.Packing.Step, m.format.Packing.Levels, uint32(1<<m.format.Bits-1)
	for range count {
		code := binary.LittleEndian.Uint32(payload[bit>>5<<2:]) >> (bit & 31) & mask
		var value float32
		if levels != nil {
			value = levels[code]
		} else if value = math.Float32frombits(code); value >= -kernels.MaxPeak && value <= kernels.MaxPeak {
			code >>= floatCodeShift
		} else {
			value, code = 0, 0 // as a backend reads it
		}
		m.codes[code]++
		energy += float64(value) * float64(value)
		bit += step
	}
	return energy
}

// powers ends the measurement.
func (m *meter) powers() []float64 {
	k, parts := m.format.Packing, []int{0, m.format.Packing.Imag}
	if m.format.Real {
		parts = parts[:1]
	}
	for i, s := range m.streams {
		for bit := s.Start; bit < 8*len(m.bytes); bit += k.Step {
			for part, offset := range parts {
				for b, count := range m.bytes[(bit+offset)/8] {
					code := b >> ((bit + offset) % 8) & (1<<m.format.Bits - 1)
					m.codes[code] += count
					m.energy[i] += float64(count) * float64(k.Levels[code]) * float64(k.Levels[code])
					if part == 0 {
						m.samples[i] += count
					}
				}
			}
		}
		m.energy[i] /= float64(max(m.samples[i], 1))
	}
	return m.energy
}
