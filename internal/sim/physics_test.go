package sim

import (
	"fmt"
	"math"
	"math/cmplx"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

// product is the mean of conj(a) b.
func product(a, b []complex128) (sum complex128) {
	for i := range a {
		sum += cmplx.Conj(a[i]) * b[i]
	}
	return sum / complex(float64(len(a)), 0)
}

// checkEarly holds b to be a's radio wave at t + early(t), by a plain sinc sum, over stretches of 3 ms.
func checkEarly(t *testing.T, a, b []complex128, phase float64, early func(seconds float64) float64) {
	t.Helper()
	const reach, stretch, room = 300, 600, 1100
	for first := room; first+stretch < len(a)-room; first += (len(a) - 2*room) / 4 {
		want := make([]complex128, stretch)
		for i := range want {
			tau := early(float64(first+i) / rateHz)
			at := float64(first+i) + tau*rateHz
			for n := int(at) - reach; n <= int(at)+reach; n++ {
				x := math.Pi*(at-float64(n)) + 1e-12
				want[i] += a[n] * complex(math.Sin(x)/x, 0)
			}
			want[i] *= cmplx.Rect(1, 2*math.Pi*centreHz*tau+phase)
		}
		got := b[first : first+stretch]
		match := product(want, got) / complex(math.Sqrt(powerOf(want)*powerOf(got)), 0)
		// Both sums cut the sinc's tails, which hold up to 0.5% of the power, at the band's edges.
		// That residue, over 600 samples, moves the phase by about 0.1 degrees.
		if degrees := cmplx.Phase(match) * 180 / math.Pi; cmplx.Abs(match) < 0.995 || math.Abs(degrees) > 0.4 {
			t.Errorf("from sample %d: coherence %.4f at %.2f degrees", first, cmplx.Abs(match), degrees)
		}
	}
}

func TestTheStationNearerASourceHearsItFirst(t *testing.T) {
	// B is 9 km east of A, and the source is 60 degrees up in the east. Nothing here comes from the array's model.
	all := drawn(simulator(t, "simulate={noise: 0, sources: [{azimuth: 90deg, elevation: 60deg, power: 1e6}]}",
		"stations.1.clock_offset=-700us", "stations.1.delay=[0s, 900ns]", "stations.1.phase=[10deg, -70deg]"))
	for pol, extra := range []struct{ seconds, degrees float64 }{{0, 10}, {900e-9, -70}} {
		a, b := samplesOf(t, all[0][0], 0, pol), samplesOf(t, all[1][0], 0, pol)
		checkEarly(t, a, b, extra.degrees*math.Pi/180, func(float64) float64 {
			return 9000*0.5/299792458 - 700e-6 + extra.seconds
		})
		if power := powerOf(b); math.Abs(power/1e6-1) > 0.05 { // 4 standard deviations of 7800 samples
			t.Errorf("the power is %g", power)
		}
	}
	if x := product(samplesOf(t, all[0][0], 0, 0), samplesOf(t, all[0][0], 0, 1)); cmplx.Abs(x) > 0.05e6 {
		t.Errorf("the source is polarised: %g", x)
	}
}

func distant() []string {
	far := sky.FromGeodetic(-8*math.Pi/180, 53*math.Pi/180, 0)
	return []string{"stations.1.enu_m=null", fmt.Sprintf("stations.1.itrf_m=[%f, %f, %f]", far[0], far[1], far[2])}
}

func TestFringesTurnWithTheEarthOver1000km(t *testing.T) {
	for _, signal := range []string{"sources: [{", "tones: [{frequency_hz: 148800000, "} {
		s := simulator(t, append(distant(), "duration=300ms",
			"simulate={noise: 0, "+signal+"ra: 6h, dec: 20deg, power: 1e6}]}")...)
		all, began := drawn(s), s.rate.Time(s.start)
		checkEarly(t, samplesOf(t, all[0][0], 0, 0), samplesOf(t, all[1][0], 0, 0), 0, func(seconds float64) float64 {
			return s.array.At(began.Add(time.Duration(seconds*1e9))).Delays(0, s.signals[0].direction)[1]
		})
	}
}

func TestSourcesAddWhetherOrNotTheyShareATransform(t *testing.T) {
	// The first two fringe at nearly one rate, and the third at another.
	with := func(a, b, c float64) []complex128 {
		return samplesOf(t, drawn(simulator(t, append(distant(), fmt.Sprintf("simulate={noise: 0, sources: ["+
			"{ra: 6h, dec: 20deg, power: %g}, {ra: 6h, dec: 20.01deg, power: %g}, {ra: 12h, dec: 70deg, power: %g}]}",
			a, b, c))...))[1][0], 0, 0)
	}
	rest := with(1e6, 1e6, 1e6)
	for _, part := range [][]complex128{with(1e6, 0, 0), with(0, 1e6, 0), with(0, 0, 1e6)} {
		for i := range rest {
			rest[i] -= part[i]
		}
	}
	if power := powerOf(rest); power > 0.75 { // four roundings leave 4/6
		t.Errorf("a power of %g is left", power)
	}
}

func TestAToneTurnsAtItsOffsetFromTheCentre(t *testing.T) {
	all := drawn(simulator(t, "simulate={noise: 0, tones: [{frequency_hz: 148850000, power: 1e8}]}"))
	for n, got := range samplesOf(t, all[0][0], 0, 0) {
		if want := cmplx.Rect(1e4, 2*math.Pi*(148850000-centreHz)*float64(n)/rateHz); cmplx.Abs(got-want) > 0.71 {
			t.Fatalf("sample %d is %g, which is not %g rounded", n, got, want)
		}
	}
}

func TestCoherentDedispersionRestoresAPulseAtItsTime(t *testing.T) {
	const dm, points, width = 30, 16384, 200e-6
	lag := 4148.808e12 * dm / (centreHz * centreHz)
	s := simulator(t, "duration=90ms", "simulate={noise: 0, pulsars: [{ra: 8h, dec: 48deg, power: 1e7, period: 1h, "+
		"width: 200us, dm: 30}]}")
	s.cfg.Simulate.Pulsars[0].Epoch = s.cfg.Start.Add(time.Duration((0.04 - lag) * 1e9))
	s, err := New(s.cfg)
	if err != nil {
		t.Fatal(err)
	}
	x, f, scratch := samplesOf(t, drawn(s)[0][0], 0, 0)[:points], newFFT(points), make([]complex128, points)
	f.forward(x, scratch)
	for k := range x {
		// The cold plasma advances the phase by K DM / f cycles. Undo that, and keep the centre's delay.
		offset := float64((k+points/2)%points-points/2) * rateHz / points
		x[k] *= cmplx.Rect(1, -2*math.Pi*(4148.808e12*dm/(centreHz+offset)+lag*offset))
	}
	f.inverse(x, scratch)
	from, to := int(math.Round((0.04-1.5*width)*rateHz)), int(math.Round((0.04+1.5*width)*rateHz))
	// The sweep across the subband was 15 ms. A Gaussian has 99.96% of its power within 1.5 widths.
	if share := powerOf(x[from:to]) * float64(to-from) / (powerOf(x) * points); share < 0.99 {
		t.Errorf("only %.3f of the power is in the pulse", share)
	}
}
