package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

const pair = `
start: 2025-01-15T00:00:00.99Z
duration: 40ms
input: {bits: 16, nyquist_zone: 2, subbands: [250]}
site: {longitude: 7deg, latitude: 53deg}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [a]}
  - {name: B, enu_m: [9000, 0, 0], sources: [b]}
`

const (
	rateHz   = 200e6 / 1024
	centreHz = (512 + 250) * rateHz
	busySky  = "simulate={sources: [{ra: 8h, dec: 48deg, power: 900}], " +
		"pulsars: [{ra: 9h, dec: 40deg, power: 900, period: 10ms, width: 1ms, dm: 10}], " +
		"tones: [{frequency_hz: 148850000, power: 50}], damage: [{loss: 0.1, repeat: 0.1, reorder: 0.1}]}"
)

func configured(t testing.TB, sets ...string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sim.yaml")
	if err := os.WriteFile(path, []byte(pair), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path, sets)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func simulator(t testing.TB, sets ...string) *Simulator {
	t.Helper()
	s, err := New(configured(t, sets...))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// drawn is every packet, [station][source][packet].
func drawn(s *Simulator) [][][][]byte {
	all := make([][][][]byte, len(s.cfg.Stations))
	for i := range all {
		all[i] = make([][][]byte, len(s.cfg.Stations[i].Sources))
	}
	for s.Next() {
		for station := range all {
			for source := range all[station] {
				for packet := range s.Packets(station, source) {
					all[station][source] = append(all[station][source], bytes.Clone(packet))
				}
			}
		}
	}
	return all
}

func headerOf(t testing.TB, packet []byte) lofar.Header {
	t.Helper()
	h, err := lofar.ParseHeader(packet)
	if err != nil || h.PacketBytes() != len(packet) || !h.Timed() {
		t.Fatalf("%+v in %d bytes: %v", h, len(packet), err)
	}
	return h
}

func samplesOf(t testing.TB, packets [][]byte, slot, pol int) (samples []complex128) {
	t.Helper()
	for _, packet := range packets {
		bits := headerOf(t, packet).Bits
		for i := range 16 {
			b := packet[16+(32*slot+2*i+pol)*bits/4:]
			var re, im int
			switch bits {
			case 4:
				re, im = int(int8(b[0]<<4)>>4), int(int8(b[0])>>4)
			case 8:
				re, im = int(int8(b[0])), int(int8(b[1]))
			default:
				re, im = int(int8(b[1]))<<8|int(b[0]), int(int8(b[3]))<<8|int(b[2])
			}
			samples = append(samples, complex(float64(re), float64(im)))
		}
	}
	return samples
}

func powerOf(x []complex128) float64 { return real(product(x, x)) }

func TestEveryClockAndWidthCarriesEachSubbandInItsSlot(t *testing.T) {
	for _, clock := range []int{160, 200} {
		for bits, noise := range map[int]float64{4: 8, 8: 128, 16: 32768} {
			t.Run(fmt.Sprint(clock, "MHz ", bits, "bits"), func(t *testing.T) {
				s := simulator(t, fmt.Sprint("input.clock_mhz=", clock), fmt.Sprint("input.bits=", bits),
					"input.subbands=[250..252]", "stations.0.sources=[a0, a1]", "stations.1.sources=[b0, b1]",
					"stations.1.lanes=[1, 0, 0]", "stations.1.slots=[0, 60, 0]", "simulate.noise="+fmt.Sprint(noise/4),
					fmt.Sprintf("simulate.tones=[{frequency_hz: %f, power: %g}]", 763.1*float64(clock)*1e6/1024, noise))
				all := drawn(s)
				for _, c := range []struct {
					station, source, slot int
					want                  float64
				}{{0, 0, 0, 0.25}, {0, 1, 0, 1.25}, {0, 1, 1, 0.25}, {1, 1, 0, 0.25}, {1, 0, 60, 1.25}, {1, 0, 0, 0.25}} {
					// Rounding adds 1/6. The mean of 6000 powers is good to 1.3%.
					got := (powerOf(samplesOf(t, all[c.station][c.source], c.slot, 1)) - 1.0/6) / noise
					if math.Abs(got/c.want-1) > 0.06 {
						t.Errorf("%+v: %g", c, got)
					}
				}
				first := lofar.Rate(clock).Index(s.cfg.Start)
				for i, packet := range all[1][1] { // they cross a second
					if h := headerOf(t, packet); h.Index() != first+16*int64(i) || h.ClockMHz != clock {
						t.Fatalf("packet %d: %+v", i, h)
					}
				}
				if got, want := len(all[0][0]), math.Ceil(0.04*float64(clock)*1e6/1024/16); got != int(want) {
					t.Errorf("%d packets, not %g", got, want)
				}
			})
		}
	}
}

func TestPacketsDependOnTheSeedAndNotOnTheThreads(t *testing.T) {
	with := func(set string) []byte {
		return slices.Concat(drawn(simulator(t, busySky, "input.subbands=[248..252]", "threads=1", set))[1][0]...)
	}
	if one := with("threads=1"); !bytes.Equal(one, with("threads=4")) || bytes.Equal(one, with("simulate.seed=1")) {
		t.Error("threads changed the packets, or the seed did not")
	}
}

func TestDamageComesAtItsRatesAndOnlyWhereAsked(t *testing.T) {
	clean := drawn(simulator(t, "duration=500ms"))
	all := drawn(simulator(t, "duration=500ms", "simulate.damage=[{stations: [B], loss: 1, to: 81.92ms}, "+
		"{stations: [B], loss: 0.1, repeat: 0.2, reorder: 0.05}]"))
	if !slices.EqualFunc(all[0][0], clean[0][0], bytes.Equal) {
		t.Error("the other station was touched")
	}
	first, latest, seen := headerOf(t, clean[1][0][0]).Index(), int64(0), map[int64]bool{}
	var repeated, reordered float64
	for _, packet := range all[1][0] {
		n := (headerOf(t, packet).Index() - first) / 16
		switch {
		case n < 1000 || n < latest-reorderReach || !bytes.Equal(packet, clean[1][0][n]):
			t.Fatalf("packet %d, after %d, is in the dead stretch, too late, or changed", n, latest)
		case seen[n]:
			repeated++
		case n < latest:
			reordered++
		}
		seen[n], latest = true, max(latest, n)
	}
	sent, kept := float64(len(clean[1][0])-1000), float64(len(seen))
	for want, got := range map[float64]float64{0.1: 1 - kept/sent, 0.2: repeated / kept, 0.05: reordered / kept} {
		if math.Abs(got-want) > 4*math.Sqrt(want/sent) { // counting statistics
			t.Errorf("a rate of %g came out as %g", want, got)
		}
	}
}

func TestMemoryDoesNotGrow(t *testing.T) {
	s := simulator(t, busySky, "duration=1h")
	after := func(batches int) int64 {
		for range batches {
			s.Next()
		}
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	if early, late := after(5), after(60); late-early > 1<<20 { // keeping the tiles would take 14 MB
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
	runtime.KeepAlive(s)
}

func TestDoubtfulConfigsAreWarnedOf(t *testing.T) {
	for set, want := range map[string]string{
		"simulate.noise=1e9":                                 "clipped to ±32767",
		"simulate.tones=[{frequency_hz: 1e8, power: 1}]":     "simulate.tones[0], at 100 MHz, is in none",
		"simulate.sources=[{ra: 0h, dec: -80deg, power: 1}]": "degrees below the horizon",
		"input.bits=4": "",
	} {
		s := simulator(t, set)
		drawn(s)
		if got := strings.Join(s.Warnings(), "") + s.Clipping(); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: %q", set, got)
		}
	}
}

func TestWhatCannotBeSimulatedIsNamed(t *testing.T) {
	for want, sets := range map[string][]string{
		"needs duration, input.subbands, input.nyquist_zone": {"duration=0s", "input.subbands=[]", "input.nyquist_zone=0"},
		"from 1970 to 2106":           {"start=2200-01-01T00:00:00Z"},
		"give each station 2 sources": {"input.subbands=[0..61]"},
		"there is no slot 61":         {"stations.0.lanes=[0]", "stations.0.slots=[61]"},
		"B needs lanes and slots too": {"input.subbands=[1, 2]", "stations.0.sources=[a0, a1]",
			"stations.1.sources=[b0, b1]", "stations.0.lanes=[0, 1]", "stations.0.slots=[7, 0]"},
		"B has no position":     {busySky, "stations.1.enu_m=null"},
		"pulsars[0].dm: smears": {busySky, "input.nyquist_zone=1", "input.subbands=[0]"},
	} {
		_, err := New(configured(t, sets...))
		if !errors.As(err, new(*config.Error)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", sets, err)
		}
	}
}

func TestAnInterruptedSimulationLeavesTheOldFiles(t *testing.T) {
	s := simulator(t)
	old := s.cfg.Stations[1].Sources[0]
	if err := os.WriteFile(old, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := s.Write(ctx, true, new(atomic.Int64))
	data, _ := os.ReadFile(old)
	left, _ := os.ReadDir(filepath.Dir(old))
	if !errors.Is(err, context.Canceled) || string(data) != "precious" || len(left) != 2 {
		t.Errorf("%v; the file has %d bytes, and the folder %v", err, len(data), left)
	}
}

func BenchmarkSimulate(b *testing.B) {
	for name, set := range map[string]string{"noise": "simulate.seed=0", "sky": busySky} {
		b.Run(name, func(b *testing.B) {
			s := simulator(b, set, "duration=24h", "input.subbands=[250..257]", "input.bits=8")
			b.SetBytes(2 * 8 * batchSegments * segment * 4)
			for b.Loop() {
				s.Next()
			}
		})
	}
}
