package array

import (
	"math"
	"math/cmplx"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const gainsFile = "station,subband,polarisation,real,imaginary\nA,,,0.5,0\nB/1,2,Y,0.8,-0.6\n"

func readGains(text string) (*gains, error) {
	g := newGains([]string{"A", "B/1"}, 3, 2)
	return g, g.parse(splitLines(text))
}

func TestGainsAsPeopleSaveThemGiveTheSameValues(t *testing.T) {
	want := []complex128{0.5, 0.5, 1, 1, 0.5, 0.5, 1, 1, 0.5, 0.5, 1, 0.8 - 0.6i}
	_, rows, _ := strings.Cut(gainsFile, "\n")
	for _, text := range []string{
		gainsFile, rows, "\ufeff" + strings.ReplaceAll(gainsFile, "\n", "\r\n"), strings.ReplaceAll(gainsFile, ",", "\t"),
		"sep=;\n" + strings.NewReplacer(",", ";", ".", ",").Replace(gainsFile), strings.ReplaceAll(gainsFile, ",", " , "),
		"Gains of run 12 of May\n\n# solved\n" + gainsFile + ",,,,\n",
		"Im,Re,Station,note,Pol,Subband\n0,\"0,5\",\"A\",\"a, b\",,\n\u22120.6,8e-1,B/1,,y,2.0",
	} {
		g := newGains([]string{"A", "B/1"}, 3, 2)
		if err := parseFile(write(t, text), g.parse); err != nil || !slices.Equal(g.values, want) {
			t.Errorf("%q: %v, %v", text, g.values, err)
		}
	}
}

func TestBadGainsAreRefusedByLine(t *testing.T) {
	for row, want := range map[string]string{
		"B/1,0,X,NaN,0": "finite", "B/1,0,X,1,": "finite", "B/1,0,X,0,0": "magnitude", "B/1,0,X,1e7,0": "magnitude",
		"C,0,X,1,0": "no station", "B/1,3,X,1,0": "no subband", "B/1,0,Z,1,0": "no polarisation", "A,1,X,1,0": "line 2",
		"B/1,0,X,1": "4 values", "B/1,0,X,1,5,0,2": "7 values", `B/1,0,X,"1,234",0`: "thousands", `"B/1,0`: "quotes",
	} {
		if _, err := readGains(gainsFile + row); err == nil || !strings.HasPrefix(err.Error(), "line 4: ") ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", row, err, want)
		}
	}
}

func FuzzGainsAndCoefficients(f *testing.F) {
	f.Add(gainsFile)
	f.Add("A;;x;\"1,5\";2\n1 2 3")
	f.Fuzz(func(t *testing.T, text string) {
		g, _ := readGains(text)
		for _, gain := range g.values {
			if size := cmplx.Abs(gain); !(size >= leastGain && size <= greatestGain) {
				t.Fatalf("a gain of %v", gain)
			}
		}
		if c, err := parseCoefficients(splitLines(text)); err == nil && len(c) != stationPoints*stationTaps {
			t.Fatalf("%d coefficients", len(c))
		}
	})
}

func TestCalibrationJoinsGainDelayAndPhaseInEachLanesOrder(t *testing.T) {
	o := &stages.Observation{Stations: []string{"A", "B/1"}, Lanes: [][]int{{1}, {0, 2}}, Rate: rate(),
		Subbands: []stages.Subband{{CentreHz: 50e6}, {CentreHz: 100e6}, {CentreHz: 125e6}},
		Plan:     kernels.Plan{Format: kernels.Format{Pols: 2}}}
	lanes, err := Calibration(load(t, stations, "calibration.gains="+write(t, gainsFile), "stations.1.delay=[0, 2ns]",
		"stations.1.phase=[90, 0]"), o)
	if err != nil || !slices.Equal(lanes[1].DelaysSeconds, []float64{0, 0, 0, 2e-9}) || len(lanes[1].Gains) != 8 {
		t.Fatal(lanes, err)
	}
	for i, want := range []complex128{0.5, 0.5, -1i, (0.8 - 0.6i) * -1i} { // 2 ns at 125 MHz is a quarter turn
		if g := lanes[1].Gains[4+i]; cmplx.Abs(complex(float64(g[0]), float64(g[1]))-want) > 1e-7 { // float32
			t.Errorf("input %d: %v, want %v", i, g, want)
		}
	}
	if _, err := Calibration(load(t, stations, "stations.1.delay=-1ms"), o); err == nil {
		t.Error("a delay of 195 samples was accepted")
	}
	if lanes, err := Calibration(load(t, stations), o); lanes != nil || err != nil {
		t.Error(lanes, err)
	}
}

func TestBandpassIsCOBALTs(t *testing.T) {
	path := testenv.Shared(t, "data/lofar/station-ppf-FIR-Coeffs16384Kaiser-quant.dat")
	for channels, want := range map[int]map[int]float64{
		4096: {0: 256 * 0.005477008875, 1: 256 * 0.005476939958, 2608: 256 * 0.003918072674},
		16:   {0: 1.402114, 1: 0.995788, 3: 1.033480, 8: 1.005210, 11: 1.029465, 15: 0.995788},
		2:    {0: 1.402114, 1: 1.005210},
		1:    {},
	} {
		got, err := Bandpass(path, channels)
		if err != nil || (got == nil) != (channels == 1) {
			t.Fatal(channels, err)
		}
		for c, factor := range want {
			if math.Abs(float64(got[c])-factor) > 1e-6 { // the values have six decimals
				t.Errorf("channel %d of %d: %v, want %v", c, channels, got[c], factor)
			}
		}
	}
}

func TestAFileThatIsNoStationFilterIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"1\n2\n": "has 2 numbers", "1\nx\n": "line 2", strings.Repeat("0\n", 16384): "would multiply",
	} {
		if _, err := Bandpass(write(t, text), 4); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
