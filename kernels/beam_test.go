package kernels_test

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

// beamform gives an observed block a beamformer of all its stations, with the correlator's spectra and masks.
func beamform(p *kernels.Plan, b *kernels.Block, stokes kernels.Stokes, average int, beams kernels.Beams) {
	p.Beamformer = &kernels.Beamformer{Bank: p.Correlator, Stokes: stokes, Average: average, Beams: []kernels.Beams{beams}}
	for station := range p.Stations {
		p.Beamformer.Stations = append(p.Beamformer.Stations, station)
	}
	b.Beamform = b.Correlate
	b.Beams = make([]float32, p.BeamFloats(0, 1, b.Beamform.Count))
}

func referenceBeams(t *testing.T, p *kernels.Plan, b *kernels.Block) []float64 {
	t.Helper()
	reference(t, p, b)
	beams := kernels.ReferenceBeams(p, b)
	if len(beams) != len(b.Beams) {
		t.Fatalf("%d values for a block with room for %d", len(beams), len(b.Beams))
	}
	return beams
}

func near(got, want []float64, scale, tolerance float64) bool {
	return slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g/scale-w) <= tolerance })
}

func TestACoherentBeamHasTheGainOfItsArrayOnAndOffSource(t *testing.T) {
	const stations, channels, channel, sourceStep = 5, 4, 3, 1.3e-6
	skyHz := channelHz(channel, channels)
	p, b := observe(t, stations, 1, kernels.FilterBank{Channels: channels, Taps: 1, MaxSpectra: 3},
		func(station, _ int, n int64) complex128 { return received(skyHz, float64(station)*sourceStep, n) })
	narrow(p, b, 3)
	offsets := []float64{0, 0.07, 1.0 / stations, 0.5} // from the source, in turns from one station to the next
	beamform(p, b, kernels.StokesI, 3, kernels.Beams{Coherent: len(offsets), Incoherent: true, FlysEye: true})
	var delays, want []float64
	for _, offset := range offsets {
		for station := range stations {
			delays = append(delays, float64(station)*(sourceStep+offset/skyHz))
		}
		// The pattern of a uniform line of antennas.
		pattern := math.Sin(stations*math.Pi*(offset+1e-9)) / math.Sin(math.Pi*(offset+1e-9))
		want = append(want, pattern*pattern/stations)
	}
	// Only the middle cell holds the sample's centre, though the others hold spectra of it.
	none, elsewhere := make([]kernels.Delay, stations), [][]float64{make([]float64, len(delays))}
	b.Delays = []kernels.DelayCell{
		{From: 0, To: 6, Stations: none, Beams: elsewhere},
		{From: 6, To: 7, Stations: none, Beams: [][]float64{delays}},
		{From: 7, To: 12, Stations: none, Beams: elsewhere},
	}
	var got []float64
	for beam := range slices.Chunk(referenceBeams(t, p, b), channels) {
		got = append(got, beam[channel])
	}
	want = append(want, slices.Repeat([]float64{1}, 1+stations)...)
	if !near(got, want, channels*amplitude*amplitude, stations*rounding) {
		t.Errorf("got %v, want gains of %v", got, want)
	}
}

func TestNoiseKeepsItsLevelWhenStationsDropOut(t *testing.T) {
	const average, power = 4000, 2 * (201*201 - 1) / 12.0
	p, b := observe(t, 3, 1, kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: 4 * average}, noise)
	beamform(p, b, kernels.StokesI, average, kernels.Beams{Coherent: 1, Incoherent: true, FlysEye: true})
	for station, halves := range []int{2, 3, 5} {
		b.Beamform.Valid[station].Clear(halves*average/2, 4*average)
	}
	want := []float64{1, 1, 1, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 0}
	// The mean of 2000 powers scatters by up to 2.2%; this is four times that.
	if got := referenceBeams(t, p, b); !near(got, want, power, 0.09) {
		t.Errorf("got %.0f, want %v times %.0f", got, want, power)
	}
}

func TestStokesVIsPositiveWhenXLeadsY(t *testing.T) {
	for _, c := range []struct {
		x, y complex128
		want []float64
	}{
		{1i, 1, []float64{2, 0, 0, 2}},
		{1, 1i, []float64{2, 0, 0, -2}},
		{1, 1, []float64{2, 0, 2, 0}},
		{1, 0, []float64{1, 1, 0, 0}},
	} {
		p, b := observe(t, 1, 2, kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: 4},
			func(_, pol int, n int64) complex128 {
				return []complex128{c.x, c.y}[pol] * cmplx.Rect(100, math.Pi/2*float64(n))
			})
		beamform(p, b, kernels.StokesIQUV, 4, kernels.Beams{Coherent: 1, Incoherent: true, FlysEye: true})
		if got := referenceBeams(t, p, b); !near(got, slices.Repeat(c.want, 3), 100*100, 0) {
			t.Errorf("X = %v and Y = %v give %v, want %v", c.x, c.y, got, c.want)
		}
	}
}

func TestVoltageBeamsTakeOnlyTheirOwnStations(t *testing.T) {
	p, b := observe(t, 3, 2, kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: 2}, noise)
	beamform(p, b, kernels.Voltages, 1, kernels.Beams{Coherent: 1})
	p.Beamformer.Stations = []int{0, 2}
	var want []float64
	for i := range 4 {
		sum := noise(0, i%2, int64(i/2)) + noise(2, i%2, int64(i/2))
		want = append(want, real(sum), imag(sum))
	}
	if got := referenceBeams(t, p, b); !near(got, want, 1/math.Sqrt2, 1e-12) {
		t.Errorf("got %v, want %v over the root of 2", got, want)
	}
}
