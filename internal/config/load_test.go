package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"
)

const oneStation = "stations: [{name: a, sources: /a.raw}]\n"

const sample = `# A night's observing
name: 007
backend: cuda
input:
  clock_mhz: 160
  subbands: [250..252]
stations:
  - &first
    name: Nançay
    itrf_m: [1.5, -2, 3e6]
    sources: [/données/a b.raw, udp://127.0.0.1:4346]
    lanes: [2*0, 1]
    slots: [1..0, 7]
  - <<: *first
    name: b
    sources:
      - /b.raw
      - udp://[::1]:4347
start: 2014-04-18 15:02:00
duration: 2h30m
correlator: {integration: 0.1}
`

func write(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, text string, sets ...string) *Config {
	t.Helper()
	c, err := Load(write(t, t.TempDir(), "c.yaml", text), sets)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// values drops what a config knows about its file.
func values(c *Config) Config {
	v := *c
	v.file, v.origins = "", nil
	return v
}

func equal(t interface{ Fatalf(string, ...any) }, got, want any) {
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s", difference("", got, want))
	}
}

// difference shows only the first key that differs.
func difference(path string, got, want any) string {
	g, w := reflect.ValueOf(got), reflect.ValueOf(want)
	if g.Kind() == reflect.Struct && w.IsValid() && g.Type() == w.Type() {
		for _, f := range keyFields(g.Type()) {
			a, b := g.FieldByIndex(f.Index).Interface(), w.FieldByIndex(f.Index).Interface()
			if !reflect.DeepEqual(a, b) {
				return difference(childPath(path, f.Tag.Get("key")), a, b)
			}
		}
	}
	return fmt.Sprintf("%s\ngot  %.300s\nwant %.300s", path, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
}

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestConfigsAsPeopleSaveThemGiveTheSameValues(t *testing.T) {
	itrf, lanes, slots := &[3]float64{1.5, -2, 3e6}, IntList{0, 0, 1}, IntList{1, 0, 7}
	want := Config{
		Name: "007", Backend: "cuda", Retries: 2, OnGPULoss: "cpu", Standby: true, BundleLimitMB: 2048,
		Input: Input{
			Format: "auto", ClockMHz: 160, Subbands: IntList{250, 251, 252},
			ReorderWindow: 100 * time.Millisecond, MaxGap: time.Minute, Latency: 500 * time.Millisecond, ReceiveBufferMB: 64,
		},
		Stations: []Station{
			{Name: "Nançay", ITRF: itrf, Sources: []string{"/données/a b.raw", "udp://127.0.0.1:4346"},
				Lanes: lanes, Slots: slots},
			{Name: "b", ITRF: itrf, Sources: []string{"/b.raw", "udp://[::1]:4347"}, Lanes: lanes, Slots: slots},
		},
		Start: time.Date(2014, 4, 18, 15, 2, 0, 0, time.UTC), Duration: 150 * time.Minute,
		Channels: 64, Taps: 16, BlockDuration: 250 * time.Millisecond, QueueDepth: 4,
		Correlator: Correlator{Enabled: true, Integration: 100 * time.Millisecond},
		RFI:        RFI{FalseAlarmRate: 0.001, Window: 256},
		HTTP:       HTTP{Listen: DefaultListen},
		Nodes:      Nodes{Lease: 5 * time.Second, Lead: 2 * time.Second},
		Output:     Output{Visibilities: []string{"arrow"}, Beams: []string{"auto"}, QueueMB: 256},
	}
	for name, text := range map[string]string{
		"plain":           sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":             "\ufeff" + sample,
		"UTF-16LE":        asUTF16("\ufeff"+sample, binary.LittleEndian),
		"UTF-16BE":        asUTF16("\ufeff"+sample, binary.BigEndian),
		"UTF-16, no BOM":  asUTF16(sample, binary.LittleEndian),
		"Latin-1 comment": "# Nan\xe7ay\n" + sample,
		"trailing blanks": strings.ReplaceAll(sample, "\n", " \t\n\t\n"),
		"tab after colon": strings.ReplaceAll(sample, ": ", ":\t"),
		"markers":         "%YAML 1.2\n---\n" + sample + "...\n",
		"letter case":     strings.Replace(sample, "cuda", "CUDA", 1),
		"quoted number":   strings.Replace(sample, "160", `"160"`, 1),
		"bare range":      strings.Replace(sample, "[250..252]", "250..252", 1),
		"version":         sample + "version: 1",
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, values(mustLoad(t, text)), want)
			equal(t, IsConfig(write(t, t.TempDir(), "no-extension", text)), true)
		})
	}
}

func TestEverySpellingOfAValueIsRead(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1s": 1e9, "1.0": 1e9, "1": 1e9, `"1 s"`: 1e9, "1 S": 1e9, "50ms": 5e7, "5min": 3e11, "1h 05m": 39e11,
		"1e-3": 1e6, ".5": 5e8, "5.12µs": 5120, "2 days": 48 * time.Hour, "31536000.000000001": 31536000000000001,
	} {
		equal(t, mustLoad(t, oneStation+"duration: "+text).Duration, want)
	}
	for text, want := range map[string]int64{
		"2014-04-18T15:02:00Z": 1397833320e9, "2014-04-18 15:02": 1397833320e9, "2014-04-18": 1397779200e9,
		"2014-04-18 15:02:00 UTC": 1397833320e9, "2014-04-18T17:02:00.000000001+02:00": 1397833320e9 + 1,
	} {
		equal(t, mustLoad(t, oneStation+"start: "+text).Start.UnixNano(), want)
	}
	for text, want := range map[string]IntList{
		"[1, 5..7]": {1, 5, 6, 7}, "3..1": {3, 2, 1}, "[2*0, 2*1]": {0, 0, 1, 1}, "7": {7}, "[]": nil,
		`"[1,2]"`: {1, 2},
	} {
		equal(t, mustLoad(t, oneStation+"input:\n  subbands: "+text).Input.Subbands, want)
	}
}

func TestSetsOverrideOnlyWhatTheyNameAndTheLastWins(t *testing.T) {
	want := values(mustLoad(t, sample))
	want.Channels, want.Input.Bits, want.Input.Subbands[1], want.Output.Visibilities = 8, 4, 9, nil
	want.Name, want.Stations[0].Name, want.Stations[1].Name, want.Stations[1].ITRF[2] = "a=b", "x", "y", 5
	want.Stations = append(want.Stations, Station{Name: "z", Sources: []string{"/y", "/z"}})
	equal(t, values(mustLoad(t, sample, "channels=4", "channels=8", "input={bits: 4}", "input.subbands.1=9",
		"name=a=b", "stations.0.name=x", "stations[1].name=y", "stations.1.itrf_m.2=5", "output.visibilities=[]",
		"stations.2.name=z", "stations.2.sources=[/y, /z]")), want)
}

func TestPathsStartFromTheConfigButSetsFromTheWorkingDirectory(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	equal(t, err, nil)
	equal(t, os.MkdirAll(dir+"/deep/conf", 0o700), nil)
	equal(t, os.Symlink("deep/conf", dir+"/link"), nil)
	write(t, dir, "link/c.yaml", "stations: [{name: a, sources: [a, ../b, c]}]")
	t.Chdir(dir)
	c, err := Load("link/c.yaml", []string{"stations.0.sources.2=d"})
	equal(t, err, nil)
	equal(t, c.Stations[0].Sources, []string{dir + "/link/a", dir + "/deep/b", dir + "/d"})
}

func TestBareFilesBecomeUniquelyNamedStations(t *testing.T) {
	c, err := FromFiles([]string{"/x/a.raw.zst", "/y/a.raw", "/a-2", "/b.1.raw", "/c\n.raw", "/.raw"},
		[]string{"taps=2"})
	equal(t, err, nil)
	var names []string
	for _, s := range c.Stations {
		names = append(names, s.Name)
	}
	equal(t, names, []string{"a", "a-2", "a-2-2", "b.1", "c", "station"})
	equal(t, c.Taps, 2)

	dir := t.TempDir()
	equal(t, os.Symlink(write(t, dir, "a", ""), dir+"/b"), nil)
	_, err = FromFiles([]string{dir + "/a", dir + "/b"}, nil)
	wantError(t, err, "name each file once")
}

func TestRecordingsAndPipesAreNotConfigs(t *testing.T) {
	dir := t.TempDir()
	equal(t, syscall.Mkfifo(dir+"/pipe", 0o600), nil) // with no writer, opening it would hang
	for path, want := range map[string]bool{
		dir + "/pipe": false, dir: false, dir + "/absent.YML": true, write(t, dir, "empty", ""): false,
		write(t, dir, "packets", "\x03\x80\x01\x00:#"): false,
	} {
		equal(t, IsConfig(path), want)
	}
}
