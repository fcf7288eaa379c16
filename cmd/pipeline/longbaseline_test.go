package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/cmplx"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/testenv"
)

const (
	toneRateHz   = 195312.5
	toneChannels = 16
)

// lead is a station's delay in seconds, as a polynomial of the reference's time since the recording began.
type lead [3]float64

func (l lead) at(seconds float64) float64 { return l[0] + seconds*(l[1]+seconds*l[2]) }

// leadsFile gives station Si lead i.
func leadsFile(t *testing.T, leads []lead) string {
	t.Helper()
	const margin = 10 // seconds by which the rows start before the recording
	var text []byte
	for i, l := range leads {
		text = fmt.Appendf(text, "S%d, 2023-11-14T22:13:10Z, 60, %v, %v, %v\n",
			i, l.at(-margin), l[1]-2*margin*l[2], l[2])
	}
	return fileOf(t, "delays.csv", text)
}

// tonePackets records a tone at the centre of some channels of each subband. Y is X a quarter turn ahead.
func tonePackets(l lead, centresHz []float64, channels []int, packets int) (data []byte) {
	const amplitude = 8000
	for first := 0; first < packets*lofar.PacketSamples; first += lofar.PacketSamples {
		data = lofar.NewHeader(noiseFirst+int64(first), 200, 16, len(centresHz)).Append(data)
		for _, centreHz := range centresHz {
			for n := first; n < first+lofar.PacketSamples; n++ {
				// What the station has at this time reaches the reference τ later, and τ is a function of that time.
				seconds := float64(n) / toneRateHz
				tau := l.at(seconds + l.at(seconds+l.at(seconds)))
				var x complex128
				for _, channel := range channels {
					baseHz := float64(channel-toneChannels/2) * toneRateHz / toneChannels
					_, turns := math.Modf(baseHz*seconds + (centreHz+baseHz)*tau)
					x += cmplx.Rect(amplitude, 2*math.Pi*turns)
				}
				for _, part := range [...]float64{real(x), imag(x), -imag(x), real(x)} {
					data = binary.LittleEndian.AppendUint16(data, uint16(int16(math.Round(part))))
				}
			}
		}
	}
	return data
}

func holdPhaseOver1000km(t *testing.T, backend string) {
	const packets, integrations = 72000, 288 // 5.9 s
	// The first is 762.37 widths, and the second a whole number of them.
	centresHz, channels := []float64{148900123.4, 148828125}, []int{1, 8, 14}
	leads := []lead{
		{},
		{651.4 / toneRateHz, 2.4e-7, -8e-12}, // 1000 km on the turning Earth; passes 651.5 samples
		{-651.3 / toneRateHz, -1e-6, 3e-11},  // moves by over a sample, so no shift can be held throughout
	}
	text := fmt.Sprintf("input: {frequencies_hz: [%f, %f]}\nchannels: %d\ncorrelator: {integration: 20.48ms}\n"+
		"pointing: {delays: %q}\nstations:\n", centresHz[0], centresHz[1], toneChannels, leadsFile(t, leads))
	for i, l := range leads {
		text += fmt.Sprintf("  - {name: S%d, sources: [%q]}\n", i,
			fileOf(t, "tones.raw", tonePackets(l, centresHz, channels, packets)))
	}
	out := replayed(t, fileOf(t, "long.yaml", []byte(text)), "--backend", backend, "--set", "on_gpu_loss=stop")
	balancedReport(t, out)

	rows, worst := visibilityRows(t, out), 0.0
	if len(rows) != integrations*len(centresHz) {
		t.Fatalf("%d rows", len(rows))
	}
	for _, row := range rows {
		if row.FrequencyHz != centresHz[row.Subband] {
			t.Fatalf("subband %d is at %v Hz", row.Subband, row.FrequencyHz)
		}
		for baseline := range len(leads) * (len(leads) + 1) / 2 {
			for _, channel := range channels {
				for product, want := range []complex128{1, 1i, -1i, 1} {
					v := row.Vis[((baseline*toneChannels+channel)*4+product)*2:]
					got := complex(float64(v[0]), float64(v[1])) / want / complex(float64(row.Vis[channel*8]), 0)
					degrees := math.Abs(cmplx.Phase(got)) * 180 / math.Pi
					// The Doppler shift of 150 Hz is far inside a channel's flat top, so the amplitude holds too.
					if worst = max(worst, degrees); !(degrees < 1 && math.Abs(cmplx.Abs(got)-1) < 0.01) {
						t.Fatalf("%v, subband %d, baseline %d, channel %d, product %d: %.3f degrees, amplitude %.4f",
							row.Time, row.Subband, baseline, channel, product, degrees, cmplx.Abs(got))
					}
				}
			}
		}
	}
	t.Logf("the worst phase is %.3f degrees", worst)
}

func TestPhaseHoldsWithinADegreeOver1000km(t *testing.T) { holdPhaseOver1000km(t, "cpu") }

func TestCUDAPhaseHoldsWithinADegreeOver1000km(t *testing.T) {
	if _, err := cuda.Open(); err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	holdPhaseOver1000km(t, "cuda")
}

func TestFrequenciesMustFitThePacketsAndStandAlone(t *testing.T) {
	recording := fileOf(t, "a.raw", noisePackets(t, noiseFirst, 100))
	for _, input := range []string{"{frequencies_hz: [1e8, 2e8, 3e8]}", "{frequencies_hz: [1e8], nyquist_zone: 2}"} {
		_, stderr, code := pipeline(t, "replay", recording, "--backend=cpu", "--out", t.TempDir(), "--set=input="+input)
		if code != exitUsage || !strings.Contains(stderr, "input.frequencies_hz") {
			t.Errorf("%s: exit code %d, and %s", input, code, stderr)
		}
	}
}
