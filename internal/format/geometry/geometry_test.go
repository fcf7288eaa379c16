package geometry

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

const sample = `{"format":"skyledger.geometry","version":1,"pointings":[{"subbands":[1,4],
"header":{"stations":[{"name":"A"}],"pols":2,"channels":1,"frequencies_hz":[1e8,2e8]}}]}`

func TestAFileReadsBackToTheSameBits(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	if _, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without a file: %v", err)
	}
	first := []Pointing{{[]int{3}, uv.Header{
		Stations: []uv.Station{{Name: `Onsala "ö"`, ITRF: sky.Vector{1.0 / 3, 2, 3}}}, Pols: 1, Channels: 2,
		FrequenciesHz: []float64{1e8 / 3, 2e8 / 3}, Earth: sky.FixedEarth(0.1, 0.2, 0.3),
		Direction: &sky.Direction{Lon: 1.0 / 7, Lat: -1.0 / 9},
	}}}
	want := []Scan{{0, first}}
	for scan, earth := range []*sky.Earth{first[0].Header.Earth, sky.FixedEarth(0.4, 0, 0), sky.FixedEarth(0.4, 0, 0)} {
		p := first[0]
		p.Header.Scan, p.Header.Earth, p.Header.Direction = 2*scan+1, earth, &sky.Direction{Lon: float64(scan)}
		want = append(want, Scan{int64(10 * (scan + 1)), []Pointing{p}})
	}
	if err := Write(path, want); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestDamageIsRefusedWithTheFilesName(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	for _, c := range [][3]string{
		{`"version":1`, `"version":2`, "version 2"},
		{"skyledger", "other", "not the geometry"},
		{"}]}", "", "damaged"},
		{`"channels":1`, `"channels":0`, "each channel"},
		{"[1,4]", "[1]", "each channel"},
		{"[1,4]", "[1,1]", "twice"},
		{"[1,4]", "[4,1]", "rise"},
		{"}}]}", `}}],"scans":[{"scan":1,"first_integration":1}]}`, "lacks a direction"},
		{"}}]}", `}}],"scans":[{"scan":1,"directions":[null]}]}`, "out of order"},
	} {
		if err := os.WriteFile(path, []byte(strings.Replace(sample, c[0], c[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Read(path)
		if err == nil || !strings.Contains(err.Error(), c[2]) || !strings.Contains(err.Error(), path) {
			t.Errorf("%v: %v", c, err)
		}
	}
}

func FuzzAcceptedPointingsHaveTheirSubbands(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		scans, _ := parse(strings.NewReader(text))
		for _, scan := range scans {
			for _, p := range scan.Pointings {
				if len(p.Subbands)*p.Header.Channels != len(p.Header.FrequenciesHz) {
					t.Fatalf("%+v", p)
				}
			}
		}
	})
}
