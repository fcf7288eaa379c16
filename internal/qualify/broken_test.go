package qualify

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

func TestMain(m *testing.M) {
	if !worker.Invoked() {
		os.Exit(m.Run())
	} else if err := worker.Serve(backends.Opener(cuda.Open)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// defect makes the pipeline do something other than the experiment asked for.
type defect func(t *testing.T, o *engine.Options)

func qualifyWith(t *testing.T, e experiment, broken defect) *Report {
	t.Helper()
	b := &bench{Options: Options{Backend: "cpu", Channels: 64, Taps: 16}, dir: t.TempDir()}
	b.replay = func(ctx context.Context, o engine.Options) (kernels.Info, error) {
		broken(t, &o)
		return replay(ctx, o)
	}
	r, err := b.run(t.Context(), []experiment{e})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// setting changes the config.
func setting(sets ...string) defect {
	return func(t *testing.T, o *engine.Options) {
		var err error
		if o.Config, err = config.Load(filepath.Join(filepath.Dir(o.Out), trialConfig), sets); err != nil {
			t.Error(err)
		}
	}
}

// inFile rewrites a file of the trial.
func inFile(name string, change func([]byte) []byte) defect {
	return func(t *testing.T, o *engine.Options) {
		path := filepath.Join(filepath.Dir(o.Out), name)
		data, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, change(data), 0o666)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

// inPackets replaces each packet of the second station with any number of them.
func inPackets(change func(i int, h lofar.Header, packet []byte) []byte) defect {
	return inFile("S01.raw", func(data []byte) (out []byte) {
		for i := 0; len(data) > 0; i++ {
			h, _ := lofar.ParseHeader(data)
			out, data = append(out, change(i, h, data[:h.PacketBytes()])...), data[h.PacketBytes():]
		}
		return out
	})
}

func clipping(_ int, _ lofar.Header, packet []byte) []byte {
	for part := range slices.Chunk(packet[lofar.HeaderBytes:], 2) {
		binary.LittleEndian.PutUint16(part, uint16(min(max(int16(binary.LittleEndian.Uint16(part)), -29000), 29000)))
	}
	return packet
}

func swappingPolarisations(_ int, _ lofar.Header, packet []byte) []byte {
	for s := range slices.Chunk(packet[lofar.HeaderBytes:], 4) {
		s[0], s[1], s[2], s[3] = s[2], s[3], s[0], s[1]
	}
	return packet
}

// paddingGaps passes lost packets off as zeros.
func paddingGaps() defect {
	var next int64
	return inPackets(func(i int, h lofar.Header, packet []byte) (out []byte) {
		for ; i > 0 && next < h.Index(); next += lofar.PacketSamples {
			pad := lofar.NewHeader(next, h.ClockMHz, h.Bits, h.Beamlets)
			pad.Station = h.Station
			out = append(pad.Append(out), make([]byte, h.PayloadBytes())...)
		}
		next = h.Index() + lofar.PacketSamples
		return append(out, packet...)
	})
}

func ignoringAcceleration(table []byte) (out []byte) {
	for row := range strings.Lines(string(table)) {
		out = fmt.Appendln(out, row[:strings.LastIndex(row, ",")])
	}
	return out
}

func TestEachRequirementFailsWhenItsSubjectIsBroken(t *testing.T) {
	var everyFault []string
	for _, r := range faults().requirements {
		everyFault = append(everyFault, r.Name)
	}
	var broken []string
	for _, c := range []struct {
		name       string
		experiment experiment
		defect     defect
		fails      []string
	}{
		{"no window", response(), setting("taps=1"), []string{"leakage", "channel_width"}},
		{"half the taps", response(), setting("taps=8"), []string{"channel_width"}},
		{"a delay 3 ps out", phase(), setting("stations.1.clock_offset=3e-12"), []string{"phase_delay"}},
		{"linear delays", phase(), inFile("delays.csv", ignoringAcceleration), []string{"phase_delay_rate"}},
		{"a gain of 1.004", noise(), func(t *testing.T, o *engine.Options) {
			path := filepath.Join(t.TempDir(), "gains.csv")
			if err := os.WriteFile(path, []byte("S00,,,1.004,0\n"), 0o666); err != nil {
				t.Error(err)
			}
			o.Config.Calibration.Gains = path
		}, []string{"noise_power"}},
		{"one packet in 8000 unused", noise(), inPackets(func(i int, _ lofar.Header, packet []byte) []byte {
			return packet[:min(i%8000, 1)*len(packet)]
		}), []string{"sensitivity"}},
		{"a station out of phase", beamGain(), setting("stations.2.phase=20deg"), []string{"beam_gain"}},
		{"clipping", linearity(), inPackets(clipping), []string{"linearity"}},
		{"clocks 0.15 samples out", timing(), func(_ *testing.T, o *engine.Options) {
			for i := range o.Config.Stations {
				o.Config.Stations[i].ClockOffset += config.Seconds(0.15 * 1024 / rateHz)
			}
		}, []string{"pulse_time"}},
		{"two stations swapped", slots(), func(_ *testing.T, o *engine.Options) {
			s := o.Config.Stations
			s[68].Sources, s[69].Sources = s[69].Sources, s[68].Sources
		}, []string{"slots"}},
		{"polarisations swapped", slots(), inPackets(swappingPolarisations), []string{"slots"}},
		{"an image a pixel out", side(), setting("pointing.dec=35d04m"), []string{"source_side"}},
		{"beams mirrored", side(), setting("beamformer.beams.0.name=west", "beamformer.beams.1.name=source"),
			[]string{"source_side"}},
		{"zeros for lost packets", loss(), paddingGaps(), []string{"loss_bias", "loss_ledger"}},
		{"no retries", faults(), setting("retries=0"), everyFault},
		{"drills that do not fire", faults(), func(_ *testing.T, o *engine.Options) { o.Drills = nil }, everyFault},
	} {
		broken = append(broken, c.fails...)
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := qualifyWith(t, c.experiment, c.defect)
			var failed []string
			for _, q := range r.Checks[0].Requirements {
				if t.Log(q.Name, q.MeasuredText()); !q.Passed {
					failed = append(failed, q.Name)
				}
			}
			// Only drills that do not fire leave nothing to measure.
			if r.Passed || !slices.Equal(failed, c.fails) || (r.Checks[0].Error != "") != strings.HasPrefix(c.name, "drills") {
				t.Errorf("passed %v, with %v failing and the error %q; want %v to fail", r.Passed, failed,
					r.Checks[0].Error, c.fails)
			}
		})
	}
	for _, e := range experiments() {
		for _, q := range e.requirements {
			if !slices.Contains(broken, q.Name) {
				t.Errorf("nothing shows that %s can fail", q.Name)
			}
		}
	}
}
