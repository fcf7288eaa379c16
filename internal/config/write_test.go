package config

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func checkRoundTrip(t interface{ Fatalf(string, ...any) }, c *Config, path string) {
	var text strings.Builder
	equal(t, c.WriteYAML(&text), nil)
	equal(t, os.WriteFile(path, []byte(text.String()), 0o600), nil)
	again, err := Load(path, nil)
	if err != nil {
		t.Fatalf("%v in\n%s", err, &text)
	}
	equal(t, values(again), values(c))
}

func TestWrittenConfigLoadsTheSameWhateverItsText(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		equal(t, seed.Value.Set("1"), nil)
	}
	path := t.TempDir() + "/c.yaml"
	text := rapid.OneOf(
		rapid.StringN(0, 20, 60),
		rapid.StringOfN(rapid.RuneFrom([]rune(" \t\n\\\"'#:-,[]{}&*!|>%~<.a0\u0085\u2028\ufeff😀")), 0, 8, -1),
		rapid.SampledFrom([]string{"null", "No", "010", "1e3", ".inf", "<<", "---", "\xff\xfe"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		c := Default()
		c.Name, c.Telescope = text.Draw(t, "name"), text.Draw(t, "telescope")
		c.Start = time.Unix(0, rapid.Int64Range(0, 9e18).Draw(t, "start")).UTC()
		c.Duration = time.Duration(rapid.Int64Range(0, 3e16).Draw(t, "duration"))
		c.Input.ReorderWindow = time.Duration(rapid.IntRange(0, 1).Draw(t, "window"))
		c.Input.Subbands = append(c.Input.Subbands, rapid.SliceOf(rapid.IntRange(0, 4)).Draw(t, "subbands")...)
		if rapid.Bool().Draw(t, "no output") {
			c.Output.Visibilities = nil
		}
		for i := range rapid.IntRange(1, 3).Draw(t, "stations") {
			file := strings.NewReplacer("/", "", "\x00", "").Replace(text.Draw(t, "file"))
			c.Stations = append(c.Stations, Station{
				Name:    fmt.Sprint(stationName(text.Draw(t, "station")), "-", i),
				ITRF:    (*[3]float64)(rapid.SliceOfN(rapid.Float64(), 3, 3).Draw(t, "itrf")),
				Sources: []string{fmt.Sprintf("/%d%s", i, file)},
			})
		}
		checkRoundTrip(t, c, path)
	})
}

func TestAKeyOfAnyKindNeedsOnlyAField(t *testing.T) {
	type beam struct {
		On   bool    `key:"on" default:"true"`
		Gain float32 `key:"gain" default:"2" max:"10"`
	}
	type later struct {
		Main   *beam           `key:"main"`
		Absent *beam           `key:"absent"`
		Named  map[string]beam `key:"named"`
		Grid   [][2]uint8      `key:"grid"`
		Host   netip.Addr      `key:"host"`
	}
	want := later{
		Main: &beam{false, 2}, Named: map[string]beam{"a b": {true, 0.1}, "c": {false, 2}},
		Grid: [][2]uint8{{1, 255}}, Host: netip.AddrFrom4([4]byte{127, 0, 0, 1}),
	}
	written, _, err := encode(reflect.ValueOf(want))
	equal(t, err, nil)
	for _, text := range []string{
		"{main: {on: No}, named: {a b: {gain: 0.1}, c: {}}, grid: [[1, 255]], host: 127.0.0.1}",
		strings.Join(written, "\n"),
	} {
		var got later
		d, v := decoder{origins: map[string]origin{}}, reflect.ValueOf(&got).Elem()
		equal(t, d.document(v, []byte(text), origin{}), nil)
		equal(t, d.set(v, "named.c.on=false"), nil)
		equal(t, got, want)
	}
}

// checkLoad requires either a printable *Error, or a config that survives being written.
func checkLoad(t *testing.T, dir, text string, sets ...string) {
	c, err := Load(write(t, dir, "c.yaml", text), sets)
	if err == nil {
		checkRoundTrip(t, c, dir+"/again.yaml")
	} else if _, ok := errors.AsType[*Error](err); !ok || strings.ContainsFunc(err.Error(), isControl) {
		t.Fatalf("unfit error %T %q", err, err)
	}
}

func FuzzLoad(f *testing.F) {
	dir := f.TempDir()
	for _, text := range []string{
		sample, pointed, oneStation + "? name\n: !!str |\n  x\n", "a: &a {<<: [*a]}", "!!binary",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkLoad(t, dir, text) })
}

func FuzzSets(f *testing.F) {
	dir := f.TempDir()
	f.Add("stations[1].itrf_m.2=1e3", "input={subbands: [3..1], max_gap: 1h5s}")
	f.Add("stations.2={name: 'c', sources: [c, ~/d]}", "start=2014-04-18T15:02:00.5+02:00")
	f.Fuzz(func(t *testing.T, a, b string) { checkLoad(t, dir, sample, a, b) })
}
