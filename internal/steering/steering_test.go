package steering_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/steering"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const (
	origin = 323528554687526
	lanes  = 2
	yaml   = `
stations:
  - {name: A, itrf_m: [3826600.961, 460953.402, 5064881.136], sources: [a]}
  - {name: B, itrf_m: [3829205.598, 469142.533, 5062181.002], sources: [b]}
pointing: {name: field, ra: 120deg, dec: 48deg}
beamformer:
  beams:
    - {name: centre}
    - {name: fixed, ra: 121deg, dec: 48deg}
    - {name: ring, rings: 1, ring_spacing: 5arcmin}
    - {name: sum, incoherent: true}
`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func options(t testing.TB, sets ...string) steering.Options {
	t.Helper()
	cfg := must(config.Load(write(t, yaml), sets))
	a := must(array.Resolve(cfg, lanes))
	o := &stages.Observation{Stations: []string{"A", "B"}, Subbands: make([]stages.Subband, lanes),
		Lanes: [][]int{{0}, {1}}, Rate: lofar.Rate(200), Timeline: stages.NewTimeline(16, 100, 30),
		Plan: kernels.Plan{Format: lofar.Format(8)}}
	return steering.Options{Config: cfg, Observation: o, Array: a, Model: a.NewModel(o.Rate, 150e6, 0)}
}

// state is what a step's data would show.
type state struct {
	flagged   bool
	gain, dec int
	scan      int
}

func observe(s *steering.Steering, step int64) state {
	setting := s.At(origin, step)
	got := state{flagged: slices.Contains(setting.Flagged, true), gain: 1, scan: setting.Pointings,
		dec: int(math.Round(s.Array(setting.Pointings).Pointings[0].Direction.Lat * 180 / math.Pi))}
	if setting.Calibration != nil {
		got.gain = int(setting.Calibration[0].Gains[0][0])
	}
	return got
}

func randomChange(random *rand.Rand) (steering.Change, func(*state)) {
	switch n := 2 + random.IntN(80); random.IntN(4) {
	case 0:
		return steering.Change{Command: "point", RA: "10deg", Dec: fmt.Sprint(n)}, func(s *state) { s.dec = n }
	case 1:
		return steering.Change{Command: "gains", Gains: fmt.Sprintf("A,,,%d,0\r\n", n)}, func(s *state) { s.gain = n }
	case 2:
		return steering.Change{Command: "flag", Stations: []string{"B"}}, func(s *state) { s.flagged = true }
	}
	return steering.Change{Command: "unflag", Stations: []string{"B"}}, func(s *state) { s.flagged = false }
}

func TestChangesTakeEffectWhereTheReplySaidAndAgainInAReplay(t *testing.T) {
	for seed := range uint64(20) {
		random, o := rand.New(rand.NewPCG(seed, 5)), options(t)
		line, rate := o.Observation.Timeline, o.Observation.Rate
		s, path := steering.New(o), filepath.Join(t.TempDir(), "changes.jsonl")
		if err := s.Store(path); err != nil {
			t.Fatal(err)
		}
		due, want, seen := map[int64][]func(*state){}, state{gain: 1, dec: 48}, []state{}
		for step := range int64(60) {
			for range random.IntN(3) {
				c, effect := randomChange(random)
				if step > 0 && random.IntN(2) == 0 {
					c.At = rate.Time(origin + line.First(step)).Add(time.Duration(random.IntN(3) * random.IntN(1e7)))
				}
				first := step
				for rate.Time(origin+line.First(first)).Before(c.At) || c.Command == "point" && first%4 != 0 {
					first++
				}
				r := must(s.Submit(c))
				if r.Block != first*lanes || step > 0 && !r.Time.Equal(rate.Time(origin+line.First(first))) {
					t.Fatalf("seed %d: %+v before step %d is answered with %+v, not step %d", seed, c, step, r, first)
				}
				due[first] = append(due[first], effect)
			}
			for _, effect := range due[step] {
				effect(&want)
			}
			got := observe(s, step)
			if want.scan = got.scan; got != want {
				t.Fatalf("seed %d, step %d: %+v, not %+v", seed, step, got, want)
			}
			seen = append(seen, got)
		}
		again := steering.New(o)
		if err := again.Load(path); err != nil || s.Close() != nil {
			t.Fatal(err)
		}
		for step, want := range seen {
			if got := observe(again, int64(step)); got != want {
				t.Fatalf("seed %d, step %d of the replay: %+v, not %+v", seed, step, got, want)
			}
		}
	}
}

func TestATurnedArrayHasTheDelaysOfOneConfiguredSoAndStaysInTheEnvelope(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 5))
	for range 20 {
		ra, dec := fmt.Sprint(random.IntN(360), "deg"), fmt.Sprint(random.IntN(180)-90, "deg")
		o := options(t)
		s, envelope := steering.New(o), o.Model.Envelope()
		must(s.Submit(steering.Change{Command: "point", RA: ra, Dec: dec}))
		got, want := s.At(origin, 0).Delays, options(t, "pointing.ra="+ra, "pointing.dec="+dec).Model
		if !reflect.DeepEqual(got.Cell(origin, 3), want.Cell(origin, 3)) {
			t.Fatalf("the delays towards %s %s differ", ra, dec)
		}
		if got.CellSamples() < envelope.CellSamples() || got.MaxShift() > envelope.MaxShift() {
			t.Fatalf("towards %s %s, cells of %d and shifts of %d do not fit", ra, dec, got.CellSamples(), got.MaxShift())
		}
	}
}

func TestWrongChangesAreRefusedAndDoubtfulOnesWarnedOf(t *testing.T) {
	o := options(t, "duration=1s")
	s, start, b := steering.New(o), o.Observation.Rate.Time(origin), []string{"B"}
	s.At(origin, 5)
	for want, c := range map[string]steering.Change{
		"is past":                   {Command: "flag", Stations: b, At: start},
		"ends before":               {Command: "flag", Stations: b, At: start.Add(time.Second)},
		`no station is named "C"`:   {Command: "flag", Stations: []string{"B", "C"}},
		"either ra and dec":         {Command: "point", RA: "1deg", Elevation: "3deg"},
		"one of the pointings":      {Command: "point", RA: "1deg", Dec: "3deg", Pointing: "other"},
		"from the 0.01 on line 1":   {Command: "gains", Gains: "A,,,0.01,0\nB,,,0,11"},
		"inputs that have no row":   {Command: "gains", Gains: "A,,,1001,0"},
		`there is no change "turn"`: {Command: "turn"},
	} {
		if _, err := s.Submit(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", c, err, want)
		}
	}
	if pending := s.State().Pending; len(pending) != 0 {
		t.Errorf("refused changes wait: %v", pending)
	}
	r := must(s.Submit(steering.Change{Command: "point", RA: "0deg", Dec: "-80deg"}))
	if !strings.Contains(strings.Join(r.Warnings, " "), "below the horizon") {
		t.Errorf("warnings %q", r.Warnings)
	}
}

func TestDamagedFilesOfChangesAreRefusedByLine(t *testing.T) {
	const good = `{"version":1,"command":"flag","stations":["A"]}` + "\r\n\r\n"
	for want, line := range map[string]string{
		"newer Skyledger": `{"version":2,"command":7}`, "not a whole change": `{"version":1,"comm`,
		`unknown field "time"`: `{"version":1,"time":"2022-01-01T00:00:00Z"}`, `needs "version"`: `{}`,
	} {
		err := steering.New(options(t)).Load(write(t, good+line))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 3") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(`{"version":1,"command":"point","at":"2022-06-29T01:30:01Z","azimuth":"3","elevation":"80"}`)
	f.Add(`{"version":1,"command":"gains","gains":"A,0,X,1,2"}`)
	o := options(f)
	f.Fuzz(func(t *testing.T, text string) {
		if s := steering.New(o); s.Load(write(t, text)) == nil {
			if s.At(origin, 1<<50); len(s.State().Pending) != 0 {
				t.Error("a change never takes effect")
			}
		}
	})
}
