package monitor

import (
	"math"
	"math/bits"
	"math/cmplx"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Bounds on the work of looking at products.
const (
	sampleInterval = 900 * time.Millisecond // under a second, so that jitter skips no one-second integration
	sampleWeights  = 1 << 20                // that a caller may have to fill for one look; one subband is always taken
	beamValues     = 4096                   // read in one look at beams
	plotSubbands   = 64
	plotPoints     = 512     // of one spectrum
	plotValues     = 1 << 15 // of all spectra
	plotBaselines  = 12
)

// power is what a look at some values found. Of two findings, the greater stands for both.
type power int

const (
	unseen power = iota // nothing had weight
	zero
	present
	broken // NaN or infinity
)

func (p power) String() string { return [...]string{"unseen", "zero", "present", "not finite"}[p] }

func powerOf(value float64) power {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return broken
	case value == 0:
		return zero
	}
	return present
}

// powerCheck is the latest finding about a product.
type powerCheck struct {
	found   power
	looked  time.Time
	present time.Time // when power was last found
}

func (c *powerCheck) note(found power, now time.Time) {
	c.looked = now
	if found != unseen {
		c.found = found
	}
	if found == present {
		c.present = now
	}
}

// number is a plotted value. JSON has no NaN, so what is not finite becomes null.
type number float32

func (n number) MarshalJSON() ([]byte, error) {
	if powerOf(float64(n)) == broken {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(n), 'g', 4, 32), nil
}

// subbandPlot is one look at one subband. Its points are means over neighbouring channels, and NaN without weight.
// Nobody changes one that has been stored.
type subbandPlot struct {
	Subband   int        `json:"subband"`
	Time      time.Time  `json:"time"`
	MHz       []float64  `json:"mhz"`       // [point]; empty if unknown
	Power     [][]number `json:"power"`     // [station][point], averaged over polarisations
	Phase     [][]number `json:"phase_deg"` // [pair][point], of XX
	Coherence [][]number `json:"coherence"` // [pair][point]

	found []power // [station]
}

// sampler takes turns through an even spread of subbands.
type sampler struct {
	observation *stages.Observation
	subbands    []int
	pairs       [][2]int
	points      int // of a subband
	perLook     int // subbands

	busy sync.Mutex // guards next and last
	next int
	last time.Time

	plots []*subbandPlot // shaped like subbands, and guarded by the monitor's lock
}

func newSampler(o *stages.Observation) *sampler {
	stations, channels := o.Plan.Stations, o.Plan.Correlator.Channels
	points := min(plotPoints, plotValues/stations)
	s := &sampler{observation: o, subbands: spread(len(o.Subbands), min(plotSubbands, points))}
	s.points = min(channels, 1<<(bits.Len(uint(points/len(s.subbands)))-1))
	s.perLook = min(max(sampleWeights/(o.Plan.Baselines()*channels), 1), len(s.subbands))
	s.plots = make([]*subbandPlot, len(s.subbands))
	if o.Plan.Baselines()-stations <= plotBaselines {
		for b := range stations {
			for a := range b {
				s.pairs = append(s.pairs, [2]int{a, b})
			}
		}
		return s
	}
	// Neighbours in the list, so that no one dead station blanks every plot.
	for _, a := range spread(stations-1, plotBaselines) {
		s.pairs = append(s.pairs, [2]int{a, a + 1})
	}
	return s
}

// spread picks at most some of the numbers below n, evenly.
func spread(n, most int) []int {
	picked := make([]int, min(n, most))
	for i := range picked {
		picked[i] = (2*i + 1) * n / (2 * len(picked))
	}
	return picked
}

// Integration looks at a finished integration, at most about once a second. subband gives the means,
// [baseline][channel][product][re, im], and the weights, [baseline][channel], of a position in the observation's
// list. They need last only until its next call.
func (m *Monitor) Integration(centre time.Time, subband func(int) (means, weights []float32)) {
	s := m.sampler
	if s == nil || !s.busy.TryLock() {
		return
	}
	defer s.busy.Unlock()
	if time.Since(s.last) < sampleInterval {
		return
	}
	s.last = time.Now()
	fresh, found := make([]*subbandPlot, s.perLook), make([]power, len(m.stations))
	for i := range fresh {
		position := s.subbands[(s.next+i)%len(s.subbands)]
		means, weights := subband(position)
		fresh[i] = s.look(position, centre, means, weights)
		for station, p := range fresh[i].found {
			found[station] = max(found[station], p)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, plot := range fresh {
		s.plots[s.next], s.next = plot, (s.next+1)%len(s.subbands)
	}
	for station, p := range found {
		m.stations[station].power = p
	}
	m.visibilities.note(slices.Max(found), time.Now())
}

func (s *sampler) look(position int, centre time.Time, means, weights []float32) *subbandPlot {
	o := s.observation
	channels, pols := o.Plan.Correlator.Channels, o.Plan.Format.Pols
	group := channels / s.points
	mean := func(a, b, product, point int) (value complex128, weighted bool) {
		var weight float64
		first := kernels.Baseline(a, b)*channels + point*group
		for i := first; i < first+group; i++ {
			if w, v := float64(weights[i]), means[(i*pols*pols+product)*2:]; w > 0 {
				value, weight = value+complex(w*float64(v[0]), w*float64(v[1])), weight+w
			}
		}
		return complex(real(value)/weight, imag(value)/weight), weight > 0
	}

	p := &subbandPlot{Subband: position, Time: centre, found: make([]power, o.Plan.Stations)}
	if centreHz := o.Subbands[position].CentreHz; !math.IsNaN(centreHz) {
		for point := range s.points {
			offsetHz := func(channel int) float64 { return o.Plan.Correlator.OffsetHz(point*group+channel, o.Rate.Hz()) }
			p.MHz = append(p.MHz, (centreHz+(offsetHz(0)+offsetHz(group-1))/2)/1e6)
		}
	}
	for station := range o.Plan.Stations {
		spectrum := make([]number, s.points)
		for point := range spectrum {
			xx, weighted := mean(station, station, 0, point)
			yy, _ := mean(station, station, pols*pols-1, point)
			spectrum[point] = number(real(xx+yy) / 2)
			if weighted {
				p.found[station] = max(p.found[station], powerOf(real(xx+yy)))
			}
		}
		p.Power = append(p.Power, spectrum)
	}
	for _, pair := range s.pairs {
		phase, coherence := make([]number, s.points), make([]number, s.points)
		for point := range phase {
			ab, _ := mean(pair[0], pair[1], 0, point)
			aa, _ := mean(pair[0], pair[0], 0, point)
			bb, _ := mean(pair[1], pair[1], 0, point)
			if ab == 0 {
				ab = cmplx.NaN() // zero has no phase, and would be drawn as a perfect fringe
			}
			phase[point] = number(cmplx.Phase(ab) * 180 / math.Pi)
			coherence[point] = number(cmplx.Abs(ab) / math.Sqrt(real(aa)*real(bb)))
		}
		p.Phase, p.Coherence = append(p.Phase, phase), append(p.Coherence, coherence)
	}
	return p
}

// Beams looks at the beams of a block that was done, in any layout, so that zeros are noticed without a correlator.
func (m *Monitor) Beams(values []float32) {
	if len(values) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.beams.found == present && time.Since(m.beams.looked) < sampleInterval {
		return
	}
	// An odd stride visits every Stokes parameter and channel.
	found := unseen
	for i := 0; i < len(values); i += (len(values)-1)/beamValues + 1 | 1 {
		found = max(found, powerOf(float64(values[i])))
	}
	m.beams.note(found, time.Now())
}
