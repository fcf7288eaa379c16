package array

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sky"
)

// The stations are 1000 km apart, and at start the pointing is high at both.
const (
	stations = `stations:
  - {name: A, itrf_m: [3826600.961, 460953.402, 5064881.136], sources: a}
  - {name: B/1, itrf_m: [3801633.868, -529022.268, 5076996.892], sources: b}
`
	pointed = stations + "pointing: {name: Sgr A*, ra: 08h13m36s, dec: +48d12m}\n"
)

func start() time.Time { return time.Date(2023, 8, 14, 8, 30, 0, 0, time.UTC) }

func write(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t testing.TB, text string, sets ...string) *config.Config {
	t.Helper()
	cfg, err := config.Load(write(t, text), sets)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func resolve(t testing.TB, cfg *config.Config) *Array {
	t.Helper()
	a, err := Resolve(cfg, 3)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestBeamsAreNamedAndPutInTheKernelsOrder(t *testing.T) {
	a := resolve(t, load(t, pointed+`beamformer:
  stations: [B/1]
  beams: [{name: eye, flys_eye: true}, {name: sum, incoherent: true}, {name: r, rings: 1, ring_spacing: 1}, {name: c}]`))
	p := a.Pointings[0]
	var names []string
	for _, b := range p.Beams {
		names = append(names, b.Name)
	}
	if got := strings.Join(names, " "); got != "r-000 r-001 r-002 r-003 r-004 r-005 r-006 c sum eye-B_1" {
		t.Error(got)
	}
	if p.Name != "Sgr_A_" || p.Title != "Sgr A*" || p.Beams[9].Station != 1 || *p.Beams[0].Direction != *p.Direction ||
		!slices.Equal(a.BeamStations, []int{1}) || !slices.Equal(p.Subbands, []int{0, 1, 2}) {
		t.Errorf("%+v", a)
	}
	if err := sky.OnEarth(a.Reference); err != nil { // the mean itself is 19 km down
		t.Error(err)
	}
}

func TestOffsetsStartFromTheSite(t *testing.T) {
	a := resolve(t, load(t, "site: {longitude: 0, latitude: 0}\nstations: [{name: a, enu_m: [1, 2, 3], sources: a}]"))
	if a.Stations[0].ITRF.Sub(sky.Vector{6378140, 1, 2}).Norm() > 1e-6 || a.Reference != (sky.Vector{6378137, 0, 0}) ||
		a.HasDelays() {
		t.Errorf("%+v", a)
	}
}

func TestTheManualsExampleResolves(t *testing.T) {
	page, err := os.ReadFile("../../docs/pointing.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if got := len(resolve(t, load(t, blocks[0][1])).Pointings[0].Beams); got != 20 {
		t.Errorf("%d beams", got)
	}
	if err := newGains([]string{"north", "east"}, 3, 2).parse(splitLines(blocks[1][1])); err != nil {
		t.Error(err)
	}
}

func TestBadArraysAreRefusedByNameAndLine(t *testing.T) {
	const third, beams = stations + "  - {name: C, sources: c", "beamformer: {beams: ["
	const two = stations + "pointings:\n- {name: p, ra: 1h, dec: 0, subbands: [0]}\n- {ra: 1h, dec: 0, "
	for text, want := range map[string]string{
		third + "}\npointing: {ra: 1h, dec: 0}":                    ":4: stations.2..itrf_m: C has no position",
		third + "}\noutput: {visibilities: uvh5}":                  ":4: .*C has no position, which uvh5",
		third + ", itrf_m: [3826, 460, 5064]}":                     ":4: .*C: .*not on the Earth",
		third + ", itrf_m: [0, 0, 0]}":                             ":4: .*C: .*not on the Earth",
		stations + "reference_itrf_m: [1, 2, 3]":                   ":4: reference_itrf_m: .*not on the Earth",
		stations + "earth: {finals: absent}":                       ":4: earth.finals: .*no such file",
		stations + beams + "{name: a, ra: 1h, dec: 0}]}":           ":4: .*give pointing a direction",
		pointed + beams + "{name: ../a}]}":                         `:5: .*"../a" is not safe`,
		pointed + beams + "{name: -a}]}":                           `:5: .*"-a" is not safe`,
		pointed + beams + "{name: a}, {name: A}]}":                 `:5: .*also makes a beam named "A"`,
		pointed + beams + "{name: a, pointing: z}]}":               ":5: .*one of the pointings",
		two + "subbands: [1]}":                                     "subband 2 has no pointing",
		two + "subbands: [0..2]}":                                  `:6: .*subband 0 already belongs to "p"`,
		two + "subbands: [1..3]}":                                  ":6: .*no subband 3",
		two + "name: P, subbands: [1..2]}":                         ":6: .*its own name",
		two + "subbands: [1..2]}\n" + beams + "{name: a}]}":        ":7: .*one of the pointings",
		stations + "pointing: {delays: " + polynomials(t, 1) + "}": ":4: .*no rows for B/1",

		pointed + beams + "{name: a, incoherent: on}, {name: b, incoherent: on}]}":                        ":5: .*repeats",
		pointed + beams + "{name: a, rings: 17, ring_spacing: 1}, {name: b, rings: 6, ring_spacing: 1}]}": ":5: .*1046",
	} {
		_, err := Resolve(load(t, text), 3)
		if !errors.As(err, new(*config.Error)) || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestReviewFindsWhatDependsOnTheDate(t *testing.T) {
	var finals string
	for day := range 2 {
		finals += fmt.Sprintf("23 8%2d %8.2f I  0.200000 0.000010  0.400000 0.000010  I-0.0100000 0.0000100\n",
			14+day, 60170.0+float64(day))
	}
	const fixed = "earth.ut1_utc_s=0"
	earth, delays := "earth.finals="+write(t, finals), "pointing.delays="+polynomials(t, 2)
	for _, c := range []struct {
		sets           []string
		warning, fault string
	}{
		{[]string{fixed, "duration=100h"}, "", ""},
		{[]string{earth}, "", ""},
		{nil, "taken as zero.* 990 km", ""},
		{[]string{fixed, "pointing.dec=-60"}, `:4: pointing: "Sgr A\*" is .* below the horizon at 2023-08-14T08:30`, ""},
		{[]string{fixed, "pointing.dec=0", "duration=24h"}, "below the horizon at 2023-08-14T16:", ""},
		{[]string{fixed, "beamformer.beams=[{name: low, azimuth: 0, elevation: -2}]"}, `"low" is 2.0 degrees below`, ""},
		{[]string{earth, "duration=20h"}, "", "does not cover"},
		{[]string{delays, "duration=11s"}, "will be flagged invalid", ""},
		{[]string{delays, "start=2023-08-14 08:29:59"}, "", "no polynomial for A at the observation's start"},
	} {
		cfg := load(t, pointed+"start: 2023-08-14 08:30\n", c.sets...)
		warnings, err := resolve(t, cfg).Review(cfg, cfg.Start)
		for i, got := range []error{errors.Join(warnings...), err} {
			want := []string{c.warning, c.fault}[i]
			if (got == nil) != (want == "") || !regexp.MustCompile(want).MatchString(fmt.Sprint(got)) {
				t.Errorf("%v: got %v, want %q", c.sets, got, want)
			}
		}
	}
}
