package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// burstSamples is what the rig flagged in the night's burst.
func (n night) burstSamples() (samples int64) {
	for _, b := range n.blocks {
		for _, f := range b.Flags {
			for slot, count := range f.Subbands {
				if n.rfi(f.Station, b.Lane*laneWidth+slot, spanOf(&b)) > 0 {
					samples += count
				}
			}
		}
	}
	return samples
}

func TestANightsIncidentsAreNamedAndNothingElse(t *testing.T) {
	for _, c := range []struct {
		stations   int
		background float64
	}{{3, 0}, {3, 0.001}, {76, 0}, {76, 0.001}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			n, all := newNight(c.stations), c.stations
			background := new(mishap)
			// Loss on all lanes is in each count, by its share, and caps the ranges that would give the edges.
			slack, margin := 0.0, 0.0
			if c.background > 0 {
				background, slack, margin = n.lose(-1, -1, seconds(0, 100), c.background), 0.003, 0.002
			}
			r := load(t, n.write(t), Filter{})
			want := []wanted{
				{StationDown, 1, n.dead.span, n.dead.samples, slack, margin},
				{AllStations, all - 1, n.stall.span, n.stall.samples, slack, margin},
				{SteadyLoss, 1, n.lossy.span, n.lossy.samples, 0.25, 0.001 + 75*c.background},
				{GPUFault, 0, seconds(5, 5.25), 0, 0, 0},
				{GPUFault, all, n.gpu.span, n.gpu.samples, 0, 0},
				{OutputLoss, 0, seconds(86, 90), 0, 0, 0},
				{Interference, all, seconds(60, 66), n.burstSamples(), 0, 0},
			}
			if c.background > 0 {
				want = append(want, wanted{SteadyLoss, all, background.span, background.samples, 0.5, 0.15})
			}
			wantIncidents(t, r, want...)
			if !slices.IsSortedFunc(r.Incidents, func(a, b Incident) int { return int(1e9 * (b.Percent - a.Percent)) }) {
				t.Error("the worst is not first")
			}
			if c.stations == 3 && c.background == 0 {
				text := textOf(t, r)
				t.Log("\n" + text)
				contains(t, text, "Degraded: ", "Station CS001 went dead", "2024-03-01 23:59:10.100 to 23:59:52.600 (42.5s)",
					"Station CS002 steadily lost", "on lane 1", "lost data at once", "The disk was full",
					"4.00% of visibilities as arrow", "H100 (card 0): WORKER_HUNG", "replaced the worker",
					"subbands 3..5 (100.600 to 101.000 MHz)", "23:59:20.", " to 2024-03-02 00:00:")
			}
		})
	}
}

func TestKindsOfLossAreToldApart(t *testing.T) {
	const one = laneWidth * second // a second of one station's lane
	for name, stage := range map[string]func(*rig) []wanted{
		"nothing": func(*rig) []wanted { return nil },
		"one lane": func(r *rig) []wanted {
			return []wanted{{LaneDown, 1, r.lose(0, 1, seconds(0, 7.1), 1).span, 7.1 * one, 0, 0}}
		},
		"two stations at once": func(r *rig) []wanted {
			r.lose(0, -1, seconds(3, 30), 1)
			return []wanted{{StationDown, 2, r.lose(4, -1, seconds(3, 30), 1).span, 4 * 27 * one, 0, 0}}
		},
		"dead twice": func(r *rig) []wanted {
			return []wanted{
				{StationDown, 1, r.lose(2, -1, seconds(3, 4), 1).span, 2 * one, 0, 0},
				{StationDown, 1, r.lose(2, -1, seconds(5, 7), 1).span, 4 * one, 0, 0},
			}
		},
		"dead after a stall": func(r *rig) []wanted {
			r.lose(2, -1, seconds(3, 9), 1)
			return []wanted{
				{AllStations, 5, r.lose(-1, -1, seconds(3, 4), 1).span, 10 * one, 0, 0},
				{StationDown, 1, seconds(4, 9), 10 * one, 0, 0},
			}
		},
		"two gaps, one across blocks": func(r *rig) []wanted {
			return []wanted{
				{Gap, 1, r.lose(1, 0, seconds(3.24, 3.26), 1).span, 0.02 * one, 0, 0},
				{Gap, 1, r.lose(1, 0, span{20 * second, 20*second + 16}, 1).span, 64, 0, 0},
			}
		},
		"one packet of all": func(r *rig) []wanted {
			return []wanted{{AllStations, 5, r.lose(-1, -1, span{160, 176}, 1).span, 640, 0, 0}}
		},
		"a ragged stall": func(r *rig) []wanted {
			for station := range 5 {
				r.lose(station, -1, seconds(4.875+float64(station)/16, 6+float64(station)/16), 1)
			}
			return []wanted{{AllStations, 5, seconds(4.875, 6.25), 11.25 * one, 0, 0}}
		},
		"flapping": func(r *rig) []wanted {
			for i := range 14 {
				r.lose(3, -1, seconds(float64(2*i), float64(2*i+1)), 1)
			}
			return []wanted{{StationDown, 1, seconds(0, 27), 28 * one, 0, 0}}
		},
		"two lossy lanes": func(r *rig) []wanted {
			return []wanted{
				{SteadyLoss, 1, r.lose(0, 0, seconds(0, 30), 0.01).span, 0.3 * one, 0.25, 0.1},
				{SteadyLoss, 1, r.lose(1, 1, seconds(0, 30), 0.01).span, 0.3 * one, 0.25, 0.1},
			}
		},
		"a lane that is lossy twice": func(r *rig) []wanted {
			return []wanted{
				{SteadyLoss, 1, r.lose(0, 0, seconds(1, 6), 0.05).span, 0.25 * one, 0.25, 0.1},
				{SteadyLoss, 1, r.lose(0, 0, seconds(20, 25), 0.05).span, 0.25 * one, 0.25, 0.1},
			}
		},
		"rare loss everywhere": func(r *rig) []wanted {
			return []wanted{{SteadyLoss, 5, r.lose(-1, -1, seconds(0, 30), 0.0001).span, 0.03 * one, 2, 0.3}}
		},
		"heavy loss everywhere": func(r *rig) []wanted {
			return []wanted{{SteadyLoss, 5, r.lose(-1, -1, seconds(0, 30), 0.03).span, 9 * one, 0.25, 0.05}}
		},
		"other causes": func(r *rig) []wanted {
			r.lose(-1, -1, seconds(2.1, 4.1), 1).cause = flagging.Overrun
			r.lose(1, -1, seconds(10, 12), 1).cause = flagging.Operator
			r.lose(2, -1, seconds(10, 12), 1).cause = flagging.Invalid
			r.lose(-1, -1, seconds(20, 21), 1).cause = flagging.GPU
			return []wanted{
				{Overrun, 5, seconds(2.1, 4.1), 20 * one, 0.001, 0.001}, {Flagged, 1, seconds(10, 12), 4 * one, 0, 0},
				{StationDown, 1, seconds(10, 12), 4 * one, 0, 0}, {NoBackend, 5, seconds(20, 21), 10 * one, 0, 0},
			}
		},
		"false alarms": func(r *rig) []wanted {
			r.falseAlarms, r.rfi = 0.01, func(int, int, span) int64 { return 0 }
			return nil
		},
		"a carrier in one channel, and a burst at one station": func(r *rig) []wanted {
			r.falseAlarms, r.rfi = 0.001, func(station, subband int, at span) int64 {
				if subband == 6 {
					return 1
				} else if station == 4 && at.shared(seconds(8, 9)) > 0 {
					return 40
				}
				return 0
			}
			return []wanted{
				{Interference, 5, seconds(0, 30), 150 * second / 64, 1, 0.1},
				{Interference, 1, seconds(8, 9), 7 * second * 40 / 64, 0, 0.02},
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(5, 2, 30)
			want := stage(r)
			wantIncidents(t, load(t, r.write(t), Filter{}), want...)
		})
	}
}

// Whatever happens, each flagged sample is in one incident, and a filter leaves what plain sums of the blocks give.
func TestRandomNightsBalanceUnderRandomFilters(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(1+random.IntN(9), 1+random.IntN(3), 20)
		for range random.IntN(30) {
			from := random.Float64() * 20
			m := r.lose(random.IntN(len(r.names)+1)-1, random.IntN(r.lanes+1)-1, seconds(from, from+random.ExpFloat64()),
				[]float64{1, 1, 0.6, 0.02, 0.001}[random.IntN(5)])
			m.cause = flagging.Causes()[max(0, random.IntN(8)-4)]
		}
		r.falseAlarms, r.rfi = 0.01, func(int, int, span) int64 { return random.Int64N(41) / 40 * 50 }
		dir := r.write(t)
		station, subband, from := random.IntN(len(r.names)), random.IntN(r.lanes*laneWidth), random.Int64N(10)
		for _, f := range []Filter{
			{}, {Stations: r.names[station:]}, {Subbands: []int{subband}}, {From: fmt.Sprint(from, "s"), To: "15s"},
			{Stations: r.names[:station+1], Subbands: []int{0, subband}, Causes: []flagging.Cause{"missing", "rfi"}},
		} {
			got := load(t, dir, f)
			for _, s := range got.Stations {
				want := map[flagging.Cause]int64{}
				for _, b := range r.blocks {
					if f.From == "" || b.First >= from*second && b.First < 15*second {
						addPlainly(want, &b, slices.Index(r.names, s.Name), &f)
					}
				}
				maps.DeleteFunc(want, func(_ flagging.Cause, n int64) bool { return n == 0 })
				equal(t, fmt.Sprintf("seed %d, filter %v, %s", seed, &f, s.Name), s.Flagged, want)
			}
		}
	}
}

func addPlainly(sums map[flagging.Cause]int64, b *flagging.Block, station int, f *Filter) {
	for _, flag := range b.Flags {
		for slot := range laneWidth {
			switch {
			case flag.Station != station || !f.wants(flag.Cause):
			case f.Subbands != nil && !slices.Contains(f.Subbands, b.Lane*laneWidth+slot):
			case flag.Subbands != nil:
				sums[flag.Cause] += flag.Subbands[slot]
			default:
				sums[flag.Cause] += flag.Samples / laneWidth
			}
		}
	}
}

func TestAnIncidentHasTheDocumentedFields(t *testing.T) {
	r := newRig(2, 1, 2)
	r.lose(1, 0, seconds(1, 2), 1)
	text, err := json.Marshal(load(t, r.write(t), Filter{}).Incidents)
	must(t, err)
	equal(t, "JSON", string(text), `[{"kind":"station_down","cause":"missing","start":"2024-03-01T23:59:01Z",`+
		`"end":"2024-03-01T23:59:02Z","wall_clock":false,"count":1,"stations":["CS001"],"lanes":[0],"subbands":[0,1,2,3],`+
		`"samples":256000,"percent":25,"faults":[],"outputs":[],`+
		`"summary":"Station CS001 went dead: no packet came on any lane.",`+
		`"action":"The pipeline gave those samples no weight, and went on.","advice":"Check the station and its link."}]`)
}

func TestWarningsAndEndlessFaultsAreFewIncidents(t *testing.T) {
	r := newRig(2, 1, 1)
	r.notes = func(w *flagging.Writer) (err error) {
		for i := range 200 {
			at := dusk().Add(time.Duration(i) * time.Hour)
			err = errors.Join(err, w.Fault(flagging.Fault{Time: at, Name: "WORKER_DIED"}),
				w.Event(flagging.Event{Time: at, Kind: flagging.EventClipping, Station: 1}))
		}
		return errors.Join(err, w.Event(flagging.Event{Kind: flagging.EventZeros}))
	}
	counts, dir := map[Kind]int64{}, r.write(t)
	got := load(t, dir, Filter{})
	for _, in := range got.Incidents {
		counts[in.Kind] += in.Count
	}
	equal(t, "counts", counts, map[Kind]int64{GPUFault: 200, flagging.EventClipping: 200, flagging.EventZeros: 1})
	equal(t, "incidents", len(got.Incidents), maxOfAKind+2)
	contains(t, textOf(t, load(t, dir, Filter{Stations: []string{"CS001"}})), "by this host's clock")
}

func TestTimesHoldAtGigahertzAndOverAJumpBack(t *testing.T) {
	const rate, block = 4_096_000_000, 1_024_000_000
	s := newSurvey("", Filter{})
	s.add(flagging.Skimmed{Record: flagging.Record{Run: &flagging.Run{
		Stations: []string{"A", "B"}, Lanes: [][]int{{0}}, RateSamples: rate, RateSeconds: 1,
	}}})
	for i := range int64(40) {
		b := flagging.Block{Number: i, Steps: 1, First: i * block, Samples: block, Start: dusk().Add(time.Duration(i) * 250e6)}
		if i >= 20 {
			b.Start = b.Start.Add(-time.Hour)
		}
		if i == 30 {
			b.Flags = []flagging.Flag{{Cause: flagging.Missing, Samples: 4096, Ranges: []flagging.Range{{From: 8192, To: 12288}}}}
		}
		// A second ledger with the same block changes nothing.
		s.add(flagging.Skimmed{Record: flagging.Record{Block: &b}})
		s.add(flagging.Skimmed{Record: flagging.Record{Block: &b}})
	}
	r := s.report()
	balance(t, r)
	contains(t, textOf(t, r), "2024-03-01 22:59:05.000 to 2024-03-01 23:59:05.000", "lost 1µs of data",
		"22:59:07.500002 to 22:59:07.500003", "0.000005% flagged", "40,960,000,000")
}

func TestLossThatAllShareIsOneIncidentAtAnyRate(t *testing.T) {
	for _, stations := range []int{2, 3, 5, 14} {
		for _, packets := range []float64{2, 3, 5, 8, 13, 30, 100} { // that each lane loses, on average
			r := newRig(stations, 2, 10)
			r.lose(-1, -1, seconds(0, 10), packets/40000)
			if got := load(t, r.write(t), Filter{}); len(got.Incidents) != 1 {
				t.Errorf("%d stations that lose %v packets give\n%s", stations, packets, textOf(t, got))
			}
		}
	}
}
