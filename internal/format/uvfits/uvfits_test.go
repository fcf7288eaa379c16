package uvfits

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/internal/testenv"
)

func header(stations, pols int, metres float64) uv.Header {
	h := uv.Header{
		Telescope: "O'Brien\n", Reference: sky.FromGeodetic(2, -0.5, 300),
		Direction:     &sky.Direction{Lon: 4.5, Lat: -0.7},
		Earth:         sky.FixedEarth(-0.2056, 0.027, 0.357), // as measured on the test's day
		FrequenciesHz: []float64{149.9e6, 150e6, 150.1e6, 150.2e6, 139.9e6, 140e6, 140.1e6, 140.2e6},
		Channels:      2, ChannelWidthHz: 1e5, EdgeChannel: true, Pols: pols, IntegrationSeconds: 1,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range stations {
		at := sky.FromGeodetic(2+random.Float64()*metres/6.4e6, -0.5+random.Float64()*metres/6.4e6, 300)
		h.Stations = append(h.Stations, uv.Station{Name: fmt.Sprint("long name é ", i), ITRF: at})
	}
	return h
}

// observe makes visibilities from voltages' phases alone: a station that is nearer the source leads.
func observe(h uv.Header, source sky.Direction, count int) iter.Seq2[uv.Integration, error] {
	return func(yield func(uv.Integration, error) bool) {
		for i := range count {
			centre := time.Date(2020, 3, 1, 23, 59, 59+i, 5e8, time.UTC)
			epoch := h.Earth.At(centre)
			offset := epoch.Toward(source, h.Reference).Sub(epoch.Toward(*h.Direction, h.Reference))
			if !yield(uv.Integration{Centre: centre, Subband: func(subband int) (means, weights []float32) {
				for b, second := range h.Stations {
					for _, first := range h.Stations[:b+1] {
						early := offset.Dot(second.ITRF.Sub(first.ITRF)) / sky.SpeedOfLight
						for _, hz := range h.FrequenciesHz[subband*h.Channels:][:h.Channels] {
							for _, product := range []complex128{2, 1i, -1i, 3}[:h.Pols*h.Pols] {
								v := product * cmplx.Rect(1, 2*math.Pi*hz*early)
								means = append(means, float32(real(v)), float32(imag(v)))
							}
							weights = append(weights, 0.75)
						}
					}
				}
				return means, weights
			}}, nil) {
				return
			}
		}
	}
}

func TestPyuvdataRephasesAnOffCentreSourceToZeroPhase(t *testing.T) {
	for name, c := range map[string]struct {
		stations, pols, times int
		metres, dec           float64
	}{
		"two polarisations over midnight": {4, 2, 3, 2e3, -0.7},
		"257 stations":                    {257, 1, 1, 1e3, 0.4},
		"1000 km":                         {4, 2, 1, 1e6, 0}, // on the equator, where pyuvdata's north is exact
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, path := header(c.stations, c.pols, c.metres), filepath.Join(t.TempDir(), "a.uvfits")
			h.Direction.Lat = c.dec
			source := sky.Direction{Lon: h.Direction.Lon + 20/c.metres, Lat: h.Direction.Lat - 10/c.metres}
			if err := Write(path, h, observe(h, source, c.times)); err != nil {
				t.Fatal(err)
			}
			// Ten turns of phase, in axes that may differ by 2e-5 radians.
			const toleranceDegrees = "0.1"
			out, err := testenv.Python(t, "testdata/judge.py", path, fmt.Sprint(source.Lon), fmt.Sprint(source.Lat),
				fmt.Sprint(c.stations), toleranceDegrees).CombinedOutput()
			if err != nil || !bytes.HasSuffix(out, []byte("ok\n")) {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}

func TestLongBaselinesKeepMicrometres(t *testing.T) {
	h := header(2, 1, 1e6)
	w, uvw := &writer{Header: h, splitUVW: needsSplitUVW(h)}, []sky.Vector{{}, {987654.321, 0, 0}}
	var parts [2]float32
	if _, err := binary.Decode(w.appendParameters(nil, uvw, 0, 1, 0, 0), binary.BigEndian, &parts); err != nil {
		t.Fatal(err)
	}
	if got := (float64(parts[0]) + float64(parts[1])) * sky.SpeedOfLight; math.Abs(got+987654.321) > 1e-6 {
		t.Errorf("u is %v", got)
	}
}

func TestTheBufferSizeChangesNoByte(t *testing.T) {
	h, path := header(3, 2, 1e3), filepath.Join(t.TempDir(), "a")
	var want []byte
	for _, size := range []int{bufferBytes, 1, 1800} {
		err := (&writer{Header: h, bufferBytes: size}).write(path, observe(h, sky.Direction{Lon: 4.51, Lat: -0.7}, 2))
		got, _ := os.ReadFile(path)
		if want == nil {
			want = got
		}
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("a buffer of %d gives another file: %v", size, err)
		}
	}
}

func TestAFailedExportSaysWhyAndLeavesNothing(t *testing.T) {
	good, drift, bare := header(2, 1, 10), header(2, 1, 10), header(2, 1, 10)
	drift.Direction.Horizontal, bare.Direction = true, nil
	broken := func(yield func(uv.Integration, error) bool) { yield(uv.Integration{}, errors.New("cut")) }
	dir := t.TempDir()
	path := filepath.Join(dir, "a")
	for want, err := range map[string]error{
		"right ascension": Write(path, drift, nil), "export UVH5": Write(path, bare, nil),
		"no integrations": Write(path, good, observe(good, *good.Direction, 0)), "cut": Write(path, good, broken),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
