package array

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const topHz = 240e6

func rate() stages.Rate { return stages.Rate{Samples: 390625, Seconds: 2} }

// polynomials covers ten seconds from start, for the first few stations.
func polynomials(t testing.TB, count int) string {
	rows := []string{"A, 2023-08-14T08:30:00Z, 10, 0, 0\n", "B/1, 2023-08-14T08:30:00Z, 10, 2e-3, 2.9e-6, -4e-10, 1e-14\n"}
	return write(t, strings.Join(rows[:count], ""))
}

func TestAStationNearerTheSourceIsEarly(t *testing.T) {
	a := resolve(t, load(t, `site: {longitude: -70, latitude: -30}
stations: [{name: a, enu_m: [2997.92458, 0, 0], clock_offset: 1us, sources: a}]
pointing: {azimuth: 90, elevation: 60}`))
	if got := a.Delay(0, 0, start()); math.Abs(got-6e-6) > 1e-15 { // 10 µs × cos 60° + 1 µs, but for rounding
		t.Errorf("%g s", got)
	}
}

func TestCellsFollowTheTrueDelaysOfPointingsAndBeams(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 60 {
		ra, dec, apart := 30+300*random.Float64(), 160*random.Float64()-80, math.Pow(10, -4*random.Float64())
		beam := fmt.Sprintf("ra: %fdeg, dec: %f", ra+apart, dec-apart)
		a := resolve(t, load(t, stations+fmt.Sprintf(`pointings:
- {name: p, azimuth: 10, elevation: 50, subbands: 0}
- {name: q, ra: %fdeg, dec: %f, subbands: 1..2}
beamformer: {stations: B/1, beams: [{name: i, pointing: q, incoherent: on}, {name: b, pointing: q, %s}]}`,
			ra, dec, beam), fmt.Sprint("stations.1.clock_offset=", random.Float64()-0.5)))
		m, origin := a.NewModel(rate(), topHz, 0), rate().Index(start())+random.Int64N(1e13)
		cell, q := m.Cell(origin, random.Int64N(1e5)), a.Pointings[1]
		if len(cell.Beams[0]) != 0 || len(cell.Beams[1]) != 1 || cell.To-cell.From != m.CellSamples() {
			t.Fatalf("%+v", cell)
		}
		for _, sample := range []int64{cell.From, cell.From + random.Int64N(m.CellSamples()), cell.To} {
			epoch := a.Earth.At(rate().Time(origin + sample))
			truth := func(d *sky.Direction, s Station) float64 {
				return epoch.Wavefront(*d, a.Reference).Dot(s.ITRF.Sub(a.Reference))/sky.SpeedOfLight +
					s.ClockOffsetSeconds
			}
			for i, d := range cell.Stations {
				want := truth(a.Pointings[i/2].Direction, a.Stations[i%2])
				// A hundredth of the degree that is allowed; and half a sample of rounding, with the drift.
				if degrees := 360 * topHz * (d.At(float64(sample-cell.From)/rate().Hz()) - want); math.Abs(degrees) > 0.01 ||
					math.Abs(float64(d.Shift)-want*rate().Hz()) > 0.6 || max(d.Shift, -d.Shift) > m.MaxShift() {
					t.Fatalf("%+v is %g degrees from %g s", d, degrees, want)
				}
			}
			want := truth(q.Beams[0].Direction, a.Stations[1]) - truth(q.Direction, a.Stations[1])
			if degrees := 360 * topHz * (cell.Beams[1][0] - want); math.Abs(degrees) > 1 {
				t.Fatalf("a beam %g degrees away is out by %g degrees in %d samples", apart, degrees, m.CellSamples())
			}
		}
	}
}

func TestPolynomialsAreFollowedAndTheirEndIsNoticedOnce(t *testing.T) {
	a := resolve(t, load(t, "stations: [{name: A, sources: a}, {name: B/1, clock_offset: -5us, sources: b}]",
		"pointing.delays="+polynomials(t, 2)))
	for duration, want := range map[time.Duration][]string{0: {"delays_extrapolated"}, 10 * time.Second: nil} {
		m := a.NewModel(rate(), topHz, duration)
		var kinds []string
		m.Notify = func(n Notice) { kinds = append(kinds, n.Kind) }
		if m.CellSamples() != 65536 { // 2.9e-6 × 32768 is just under 0.1 sample
			t.Fatalf("cells of %d", m.CellSamples())
		}
		for index := int64(0); index < 30 || duration == 0 && index < 60; index++ {
			cell := m.Cell(rate().Index(start()), index)
			d, x := cell.Stations[1], float64(cell.From)/rate().Hz()+0.3
			// The cubic term leaves about 1e-17 s.
			if tau := 2e-3 + x*(2.9e-6+x*(-4e-10+x*1e-14)) - 5e-6; math.Abs(d.At(0.3)-tau) > 1e-14 || d.Shift > m.MaxShift() {
				t.Fatalf("cell %d: %+v, want %g", index, d, tau)
			}
		}
		if !slices.Equal(kinds, want) {
			t.Errorf("duration %v: %v", duration, kinds)
		}
	}
}

func TestLossOfCoherenceIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		dec               string
		channels, average int
		want              string
	}{
		{"48d12m01s", 64, 16, ""},
		{"0", 64, 1, "too fast to follow"},
		{"48d14m", 64, 16384, "beamformer.time_integration"},
		{"48d14m", 1, 1, "beamformer.channels"},
		{"48d12m", 4096, 1, "fringe"},
	} {
		a := resolve(t, load(t, pointed+"beamformer: {beams: [{name: b, ra: 08h13m36s, dec: "+c.dec+"}]}"))
		got := strings.Join(a.NewModel(rate(), topHz, 0).Warnings(&kernels.Plan{
			Beamformer: &kernels.Beamformer{Bank: kernels.FilterBank{Channels: c.channels}, Average: c.average}}), "\n")
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func BenchmarkCellOf919BeamsAnd48Stations(b *testing.B) {
	text := "site: {longitude: 7, latitude: 53}\npointing: {ra: 8h, dec: 48}\n" +
		"beamformer: {beams: [{name: b, rings: 17, ring_spacing: 3arcmin}]}\nstations:\n"
	for i := range 48 {
		text += fmt.Sprintf("- {name: s%d, enu_m: [%[1]d, %d, 0], sources: s%[1]d}\n", i, 40*i)
	}
	m := resolve(b, load(b, text)).NewModel(rate(), topHz, 0)
	for b.Loop() {
		m.Cell(rate().Index(start()), 7)
	}
	b.ReportMetric(rate().Duration(m.CellSamples()).Seconds(), "data-s/op")
}
