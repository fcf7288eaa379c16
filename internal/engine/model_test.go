package engine_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/sim"
	"github.com/skyledger/skyledger/kernels"
)

// model is a random observation, and what the definitions say should come of it. It shares only the prototype
// filter with the product.
type model struct {
	config                      string // its path
	clockMHz, bits              int
	channels, taps, integration int // integration is in spectra
	laneOf                      []int
	stations                    []modelStation
	first, end                  int64 // the span, as sample indices
}

type modelStation struct {
	slots []int // [subband]
	lanes []map[int64][]byte
	odd   flagging.Packets
}

const (
	modelBeamlets = 4
	disorder      = 6 // packets by which one may be out of place
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func newModel(t *testing.T, random *rand.Rand) *model {
	t.Helper()
	dir, lanes := t.TempDir(), 1+random.IntN(3)
	m := &model{config: filepath.Join(dir, "observation.yaml"), clockMHz: pick(random, 160, 200),
		bits: pick(random, 4, 8, 16), channels: pick(random, 1, 2, 8, 32), taps: pick(random, 1, 2, 3, 16),
		first: math.MaxInt64}
	if m.channels == 1 {
		m.taps = 1
	}
	m.integration = (100 + random.IntN(900)) / m.channels
	for lane := range lanes {
		m.laneOf = append(m.laneOf, slices.Repeat([]int{lane}, 1+random.IntN(2))...)
	}
	random.Shuffle(len(m.laneOf), func(i, j int) { m.laneOf[i], m.laneOf[j] = m.laneOf[j], m.laneOf[i] })

	list := func(values any) string { return strings.ReplaceAll(fmt.Sprint(values), " ", ", ") }
	text := fmt.Sprintf("backend: cpu\nstandby: false\nchannels: %d\ntaps: %d\ncorrelator: {integration: %s}\n"+
		"input: {reorder_window: %s, nyquist_zone: 2, subbands: [100..%d]}\nstations:\n", m.channels, m.taps,
		m.duration(m.integration*m.channels), m.duration(16*disorder), 99+len(m.laneOf))
	for i := range 1 + random.IntN(4) {
		var s modelStation
		var files []string
		s.slots = make([]int, len(m.laneOf))
		for lane := range lanes {
			files = append(files, fmt.Sprintf("s%d-%d.raw", i, lane))
			s.lanes = append(s.lanes, m.record(t, random, filepath.Join(dir, files[lane]), &s.odd))
			free := random.Perm(modelBeamlets)
			for subband, its := range m.laneOf {
				if its == lane {
					s.slots[subband], free = free[0], free[1:]
				}
			}
		}
		m.stations = append(m.stations, s)
		text += fmt.Sprintf("  - {name: s%d, sources: %s, lanes: %s, slots: %s}\n",
			i, list(files), list(m.laneOf), list(s.slots))
	}
	if err := os.WriteFile(m.config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *model) rateHz() float64 { return float64(m.clockMHz) * 1e6 / 1024 }

func (m *model) duration(samples int) string { return fmt.Sprint(samples*1024000/m.clockMHz, "ns") }

// modelSecond is odd, so that at 200 MHz it starts between two samples.
const modelSecond = 1700000001

// record writes a lane that crosses a second and loses, repeats and reorders packets. It returns each sample
// index's bytes, [beamlet][X, Y][re, im].
func (m *model) record(t *testing.T, random *rand.Rand, path string, odd *flagging.Packets) map[int64][]byte {
	t.Helper()
	type arrival struct {
		packet int
		at     float64
	}
	var arrivals []arrival
	loss, delay := pick(random, 0, 0.01, 0.03, 0.2), pick(random, 0.0, disorder)
	for n, count := 0, 150+random.IntN(30); n < count; n++ {
		if random.Float64() < loss {
			n += pick(random, 0, 0, 0, 1, 20)
			continue
		}
		for again := true; again; again = random.Float64() < loss {
			arrivals = append(arrivals, arrival{n, float64(n) + delay*random.Float64()})
		}
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	noise := sim.Noise{Seed: random.Uint64(), ClockMHz: m.clockMHz, Bits: m.bits, Beamlets: modelBeamlets,
		First: int64(modelSecond*m.rateHz()) - 1000 - random.Int64N(100)}
	for _, a := range arrivals {
		if slices.Contains(noise.Order, a.packet) {
			odd.Repeated++
		} else if len(noise.Order) > 0 && a.packet < slices.Max(noise.Order) {
			odd.Reordered++
		}
		noise.Order = append(noise.Order, a.packet)
	}
	if err := noise.Write(path); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	cell, samples := m.bits/2, map[int64][]byte{}
	for i, n := range noise.Order {
		payload, start := data[i*(16+modelBeamlets*16*cell)+16:], noise.First+16*int64(n)
		m.first, m.end = min(m.first, start), max(m.end, start+16)
		for step := range 16 {
			var cells []byte
			for beamlet := range modelBeamlets {
				cells = append(cells, payload[(beamlet*16+step)*cell:][:cell]...)
			}
			samples[start+int64(step)] = cells
		}
	}
	return samples
}

// sample is X and Y at a time step of the span, if it came.
func (m *model) sample(station, subband int, step int64) (xy [2]complex128, ok bool) {
	s := m.stations[station]
	cells, ok := s.lanes[m.laneOf[subband]][m.first+step]
	if !ok {
		return xy, false
	}
	cell := cells[s.slots[subband]*m.bits/2:]
	part := func(i int) float64 {
		switch m.bits {
		case 4:
			return float64(int8(cell[i/2]<<(4-4*(i%2))) >> 4)
		case 8:
			return float64(int8(cell[i]))
		}
		return float64(int16(binary.LittleEndian.Uint16(cell[2*i:])))
	}
	return [2]complex128{complex(part(0), part(1)), complex(part(2), part(3))}, true
}

// spectrum is [channel][X, Y] by a direct transform, or nil if a sample of its window is absent.
func (m *model) spectrum(station, subband, number int, prototype []float64, turns []complex128) [][2]complex128 {
	n := m.channels
	out := make([][2]complex128, n)
	for j, h := range prototype {
		xy, ok := m.sample(station, subband, int64(number*n-(m.taps-1)*n/2+j))
		if !ok {
			return nil
		}
		for c := range out {
			w := complex(h, 0) * turns[(c-n/2+n)*j%n]
			out[c][0], out[c][1] = out[c][0]+w*xy[0], out[c][1]+w*xy[1]
		}
	}
	return out
}

// visibilities is one row: [baseline][channel][product], and the count of spectra in each baseline.
func (m *model) visibilities(integration, subband int) (vis []complex128, counts []int) {
	prototype, turns := kernels.FilterBank{Channels: m.channels, Taps: m.taps}.Prototype(), []complex128{}
	for k := range m.channels {
		turns = append(turns, cmplx.Rect(1, -2*math.Pi*float64(k)/float64(m.channels)))
	}
	spectra := make([][][][2]complex128, len(m.stations))
	for b := range m.stations {
		for i := range m.integration {
			spectra[b] = append(spectra[b], m.spectrum(b, subband, integration*m.integration+i, prototype, turns))
		}
		for a := range b + 1 {
			sum, count := make([]complex128, 4*m.channels), 0
			for i, x := range spectra[a] {
				if y := spectra[b][i]; x != nil && y != nil {
					count++
					for k := range sum {
						sum[k] += cmplx.Conj(x[k/4][k/2%2]) * y[k/4][k%2]
					}
				}
			}
			for _, s := range sum {
				vis = append(vis, s/complex(float64(max(count, 1)), 0))
			}
			counts = append(counts, count)
		}
	}
	return vis, counts
}

// holes lists the time steps of a block that a station's subband lacks.
func (m *model) holes(station, subband int, b *flagging.Block) (ranges []flagging.Range, steps int64) {
	for i := range b.Samples {
		if _, ok := m.sample(station, subband, b.First+i); ok {
			continue
		}
		if steps++; len(ranges) == 0 || ranges[len(ranges)-1].To < i {
			ranges = append(ranges, flagging.Range{From: i})
		}
		ranges[len(ranges)-1].To = i + 1
	}
	return ranges, steps
}
