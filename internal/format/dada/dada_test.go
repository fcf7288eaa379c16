package dada

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
)

func TestVoltagesAreTimeFrequencyPolarisationWithZerosForWhatIsLost(t *testing.T) {
	for _, chunk := range []int{1, 77, 1100} {
		h, path := beamtest.Header(beam.XY, 0), filepath.Join(t.TempDir(), "a.dada")
		h.Name = "x\nNBIT 8 #é"
		beamtest.Write(t, Create, path, h, beamtest.Damage, 1100, chunk)
		raw, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		keys := map[string]string{}
		for line := range strings.Lines(string(raw[:4096])) {
			if fields := strings.Fields(line); len(fields) == 2 {
				keys[fields[0]] = fields[1]
			}
		}
		for key, want := range map[string]string{
			"HDR_SIZE": "4096", "FILE_SIZE": "281600", "TELESCOPE": "LOFAR", "SOURCE": "x_NBIT_8___", "FREQ": "100.55",
			"BW": "1.6", "NPOL": "2", "NBIT": "32", "NDIM": "2", "NCHAN": "16", "TSAMP": "10000", "OBS_OFFSET": "0",
			"UTC_START": "2024-02-29-12:00:01", "PICOSECONDS": "123456789000", "MJD_START": "60369.5000130029720949",
		} {
			if keys[key] != want {
				t.Errorf("%s is %q, not %s", key, keys[key], want)
			}
		}
		var data [1100][16][4]float32
		if n, err := binary.Decode(raw[4096:], binary.LittleEndian, &data); err != nil || n != len(raw)-4096 {
			t.Fatalf("%d bytes, %v", len(raw), err)
		}
		for sample := range int64(len(data)) {
			for channel, values := range data[sample] {
				for component, got := range values {
					var want float32
					if subband := []int{1, 2, -1, 0}[channel/4]; subband >= 0 && beamtest.Damage(subband, sample) > 0 {
						want = beamtest.Value(99.8e6+1e5*float64(channel), component, sample)
					}
					if got != want {
						t.Fatalf("sample %d, channel %d is %v, not %v", sample, channel, got, want)
					}
				}
			}
		}
		if mask, _ := os.ReadFile(beam.MaskPath(path)); !strings.Contains(string(mask), "\n200,0000000000100,") {
			t.Errorf("the mask is %s", mask)
		}
	}
}

func TestDetectedBeamsAreRefused(t *testing.T) {
	if _, err := Check(beamtest.Header(beam.I, 32)); err == nil || !strings.Contains(err.Error(), "voltages") {
		t.Errorf("got %v", err)
	}
}
