package array

import (
	"math"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// What decides the length of a cell. The drifts are from its middle to either end.
const (
	shortestCell      = 256 // samples
	longestCell       = 1.1 // seconds
	maxDriftSamples   = 0.1
	maxBeamDriftTurns = 1.0 / 360
)

// Model is the array's delays on a grid of cells. It implements stages.DelayModel.
type Model struct {
	// Notify, unless nil, hears of whatever makes a cell's data doubtful, from the goroutine that asks for the cell.
	Notify func(Notice)

	array       *Array
	rate        stages.Rate
	topHz       float64
	limits      limits
	cellSamples int64
	watch       watch
}

// HasDelays reports whether any station is ever delayed.
func (a *Array) HasDelays() bool {
	return slices.ContainsFunc(a.Pointings, func(p Pointing) bool { return p.Direction != nil || p.DelaysFile != "" }) ||
		slices.ContainsFunc(a.Stations, func(s Station) bool { return s.ClockOffsetSeconds != 0 })
}

// NewModel makes the model for sky frequencies up to topHz. A duration of 0 is unknown; it affects only notices.
func (a *Array) NewModel(rate stages.Rate, topHz float64, duration time.Duration) *Model {
	m := &Model{array: a, rate: rate, topHz: topHz, limits: a.limits(),
		watch: watch{array: a, duration: duration, raised: map[topic]bool{}}}
	m.chooseCell()
	return m
}

func (m *Model) chooseCell() {
	m.cellSamples = shortestCell
	for m.holds(2*m.cellSamples) && float64(2*m.cellSamples) <= longestCell*m.rate.Hz() {
		m.cellSamples *= 2
	}
}

// holds reports whether a shift and the beams' delays may stand still for so many samples.
func (m *Model) holds(samples int64) bool {
	return m.limits.rate*float64(samples)/2 <= maxDriftSamples && m.beamDriftTurns(samples) <= maxBeamDriftTurns
}

func (m *Model) beamDriftTurns(samples int64) float64 {
	return m.limits.beamRate * m.topHz * float64(samples) / 2 / m.rate.Hz()
}

// CellSamples is the length of a cell, a power of two.
func (m *Model) CellSamples() int64 { return m.cellSamples }

// MaxShift bounds the size of every shift.
func (m *Model) MaxShift() int64 { return int64(math.Ceil(m.limits.delay * m.rate.Hz())) }

// CellBytes is the memory that one cell takes.
func (m *Model) CellBytes() (bytes int64) {
	for _, p := range m.array.Pointings {
		bytes += int64(32*len(m.array.Stations) + 8*p.Count(Coherent)*len(m.array.BeamStations) + 24)
	}
	return bytes
}

// Cell is the one that starts at index × CellSamples, in an observation that starts at the sample index origin.
func (m *Model) Cell(origin, index int64) kernels.DelayCell {
	a := m.array
	cell := kernels.DelayCell{From: index * m.cellSamples, To: (index + 1) * m.cellSamples}
	from, length := m.rate.Time(origin+cell.From), m.rate.Duration(m.cellSamples)
	// Chebyshev's three points give the least error, and stay clear of a polynomial's row that ends with the cell.
	step := time.Duration(float64(length) * math.Sqrt(3) / 4)
	before, middle, after := a.At(from.Add(length/2-step)), a.At(from.Add(length/2)), a.At(from.Add(length/2+step))
	x, h, most := (length / 2).Seconds(), step.Seconds(), float64(m.MaxShift())
	for pointing := range a.Pointings {
		early, late := before.Delays(pointing, nil), after.Delays(pointing, nil)
		for i, tau := range middle.Delays(pointing, nil) {
			slope, curve := (late[i]-early[i])/(2*h), (late[i]-tau+(early[i]-tau))/(2*h*h)
			// Only an extrapolated polynomial can pass the bound, and the ring has no room for that.
			shift := min(max(math.Round(tau*m.rate.Hz()), -most), most)
			cell.Stations = append(cell.Stations, kernels.Delay{Shift: int64(shift),
				Seconds: [3]float64{tau - x*(slope-curve*x), slope - 2*curve*x, curve}})
		}
		if len(a.BeamStations) > 0 {
			cell.Beams = append(cell.Beams, middle.beamDelays(&a.Pointings[pointing]))
		}
	}
	if m.Notify != nil {
		m.watch.look(m.rate.Time(origin), from, middle, m.rate.Time(origin+cell.To), m.Notify)
	}
	return cell
}

// Unknown lists the runs of some samples that a pointing's polynomials have no row for at a station.
func (m *Model) Unknown(origin int64, over flagging.Range, pointing, station int) (runs []flagging.Range) {
	p := m.array.Pointings[pointing].polynomials
	if p == nil {
		return nil
	}
	for _, gap := range p.Gaps(m.array.Stations[station].Name, m.rate.Time(origin+over.From),
		m.rate.Time(origin+over.To)) {
		runs = append(runs, flagging.Range{From: m.rate.Index(gap[0]) - origin, To: m.rate.Index(gap[1]) - origin})
	}
	return runs
}

// beamDelays is each coherent beam's delay less its pointing's: [beam][station of the beamformer], flat.
func (at Instant) beamDelays(p *Pointing) []float64 {
	a, coherent := at.array, p.Beams[:p.Count(Coherent)]
	offsets := make([]sky.Vector, len(a.BeamStations))
	for i, station := range a.BeamStations {
		offsets[i] = a.Stations[station].ITRF.Sub(a.Reference)
	}
	centre, delays := at.slowness(p.Direction), make([]float64, 0, len(coherent)*len(offsets))
	for _, b := range coherent {
		difference := at.slowness(b.Direction).Sub(centre)
		for _, offset := range offsets {
			delays = append(delays, difference.Dot(offset))
		}
	}
	return delays
}
