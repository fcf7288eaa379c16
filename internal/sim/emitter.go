package sim

import (
	"maps"
	"math"
	"math/rand/v2"

	"github.com/skyledger/skyledger/internal/config"
)

const (
	dispersionConstant = 4148.808e12 // s Hz² for a DM of 1 pc/cm³
	steadyTile         = 1024
	chirpTail          = 128 // samples allowed on each side for the ringing of the dispersion filter
)

// The kinds of random stream.
const (
	skyStream = iota
	noiseStream
	damageStream
	interferenceStream
)

// random is a generator that can jump to the stream of any place, so that no value depends on the order of work.
type random struct {
	*rand.Rand
	source *rand.PCG
	seed   uint64
}

func newRandom(seed uint64) random {
	source := new(rand.PCG)
	return random{rand.New(source), source, seed} //nolint:gosec // reproducible noise is the point
}

func (r random) jump(place ...int64) {
	r.source.Seed(r.seed, 0)
	for _, p := range place {
		r.source.Seed(r.source.Uint64(), r.source.Uint64()^uint64(p))
	}
}

// gauss is complex noise whose components have a standard deviation.
func (r random) gauss(sigma float64) complex128 {
	return complex(sigma*r.NormFloat64(), sigma*r.NormFloat64())
}

// emitter is one source's voltage in one subband, at the reference position. It is made in tiles on a fixed grid,
// so any stretch of it is the same whoever asks. Samples count from the observation's start.
type emitter struct {
	source, subband int
	sigma           float64
	pulses          *pulses // nil for a steady source

	tiles   map[tileKey]*tile
	spectra map[tileKey]*tile // of the windows of this segment, by first sample
	spare   [][]complex128    // from spectra of earlier segments
}

type tileKey struct {
	at  int64
	pol int
}

type tile struct {
	values []complex128
	used   bool
}

// pulses is a pulsar's envelope and dispersion in one subband. Times are in samples.
type pulses struct {
	centre, period, width float64 // the centre of one pulse at the subband's centre
	guard, points         int     // a tile is the middle of a transform, less a guard at each end
	chirp                 func(bin int) complex128
	fft                   fft
}

// smear is how many samples later a pulse reaches a subband's lower edge than its centre.
func smear(dm, centreHz, rateHz float64) float64 {
	if dm == 0 {
		return 0
	}
	return dispersionConstant * dm * (math.Pow(max(0, centreHz-rateHz/2), -2) - math.Pow(centreHz+1e-9, -2)) * rateHz
}

// newPulses leaves fft for the caller to set, since subbands share it. The epoch is in seconds from the start.
func newPulses(p config.Pulsar, epoch, centreHz, rateHz float64) *pulses {
	e := &pulses{centre: epoch * rateHz, period: p.Period.Seconds() * rateHz, width: p.Width.Seconds() * rateHz,
		guard: int(smear(p.DM, centreHz, rateHz)) + chirpTail, points: steadyTile}
	for e.points < 3*e.guard {
		e.points *= 4
	}
	if p.DM == 0 {
		return e
	}
	lag := dispersionConstant * p.DM / (centreHz * centreHz)
	e.centre += lag * rateHz
	// The phase's slope is minus the delay of each frequency behind the subband's centre.
	e.chirp = func(bin int) complex128 {
		offset := float64((bin+e.points/2)%e.points-e.points/2) * rateHz / float64(e.points)
		return turn(lag*offset*offset/(centreHz+offset)) / complex(float64(e.points), 0)
	}
	return e
}

// amplitude is the root of a Gaussian profile whose full width at half power is the pulse's width.
func (p *pulses) amplitude(sample int64) float64 {
	x := (float64(sample) - p.centre) / p.period
	x = (x - math.Round(x)) * p.period / p.width
	if math.Abs(x) > 4 { // under 1e-9
		return 0
	}
	return math.Exp2(-2 * x * x)
}

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// white fills dst with the source's noise before dispersion.
func (e *emitter) white(dst []complex128, first int64, pol int, r random) {
	for len(dst) > 0 {
		at := floorDiv(first, steadyTile)
		r.jump(skyStream, int64(e.source), int64(e.subband), int64(pol), at)
		for range first - at*steadyTile {
			r.gauss(0)
		}
		n := min(len(dst), int((at+1)*steadyTile-first))
		for i := range n {
			if dst[i] = r.gauss(e.sigma); e.pulses != nil {
				dst[i] *= complex(e.pulses.amplitude(first+int64(i)), 0)
			}
		}
		dst, first = dst[n:], first+int64(n)
	}
}

func (e *emitter) tileSamples() int64 {
	if p := e.pulses; p != nil && p.chirp != nil {
		return int64(p.points - 2*p.guard)
	}
	return steadyTile
}

func (e *emitter) tile(key tileKey, w *workspace) []complex128 {
	t := e.tiles[key]
	if t == nil {
		t = &tile{values: e.makeTile(key, w)}
		e.tiles[key] = t
	}
	t.used = true
	return t.values
}

func (e *emitter) makeTile(key tileKey, w *workspace) []complex128 {
	p, first := e.pulses, key.at*e.tileSamples()
	if p == nil || p.chirp == nil {
		values := make([]complex128, steadyTile)
		e.white(values, first, key.pol, w.random)
		return values
	}
	values := make([]complex128, p.points)
	if len(w.scratch) < p.points {
		w.scratch = make([]complex128, p.points)
	}
	e.white(values, first-int64(p.guard), key.pol, w.random)
	p.fft.forward(values, w.scratch)
	for bin := range values {
		values[bin] *= p.chirp(bin)
	}
	p.fft.inverse(values, w.scratch)
	return values[p.guard : p.points-p.guard]
}

// spectrum is the transform of the window that starts at a sample. It lasts until forget.
func (e *emitter) spectrum(first int64, pol int, w *workspace) []complex128 {
	if t := e.spectra[tileKey{first, pol}]; t != nil {
		return t.values
	}
	var values []complex128
	if last := len(e.spare) - 1; last >= 0 {
		values, e.spare = e.spare[last], e.spare[:last]
	} else {
		values = make([]complex128, window)
	}
	for n, size := 0, e.tileSamples(); n < window; {
		at := floorDiv(first+int64(n), size)
		n += copy(values[n:], e.tile(tileKey{at, pol}, w)[first+int64(n)-at*size:])
	}
	w.fft.forward(values, w.scratch)
	e.spectra[tileKey{first, pol}] = &tile{values: values}
	return values
}

// forget ends a segment, and keeps only the tiles that it used.
func (e *emitter) forget() {
	for _, t := range e.spectra {
		e.spare = append(e.spare, t.values)
	}
	clear(e.spectra)
	maps.DeleteFunc(e.tiles, func(_ tileKey, t *tile) bool {
		stale := !t.used
		t.used = false
		return stale
	})
}
