package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/monitor"
)

// The night has three stations with two lanes of one subband. Its sources are numbered 2 × station + lane.
const nightObservation = `name: night
input: {bits: 8, beamlets: 1, nyquist_zone: 2, subbands: [250, 251]}
stations:
  - {name: A, sources: [udp://%v, udp://%v]}
  - {name: B, sources: [udp://%v, udp://%v]}
  - {name: C, sources: [udp://%v, udp://%v]}
channels: 64
block_duration: 52.4288ms
correlator: {integration: 104.8576ms}
rfi: {spectral_kurtosis: true, window: 80}
`

// packets is those numbered [from, to).
type packets struct{ from, to int }

func (p packets) has(n int) bool { return n >= p.from && n < p.to }
func (p packets) samples() int64 { return int64(p.to-p.from) * lofar.PacketSamples }

func nightPacket(source, n int, loud bool) [][]byte {
	h := lofar.NewHeader(noiseFirst+int64(n)*lofar.PacketSamples, 200, 8, 1)
	packet, random, deviation := h.Append(nil), rand.New(rand.NewPCG(uint64(source), uint64(n))), 4.0
	if loud {
		deviation = 30
	}
	for len(packet) < h.PacketBytes() {
		packet = append(packet, byte(int8(max(-127, min(127, math.Round(deviation*random.NormFloat64()))))))
	}
	return [][]byte{packet}
}

func TestTheReportNamesALiveNightsTroublesAndNothingElse(t *testing.T) {
	const block, steps, lossEvery, lostStep = blockPackets, 72, 200, 26
	dead, stall := packets{3*block + 100, 14*block + 300}, packets{17*block + 500, 20*block + 50}
	lossy, burst := packets{8 * block, 32 * block}, packets{36 * block, 40 * block}
	r, disk := newLiveRun(t, 6), t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) }) // removing the folder reports a failure
	s := r.sources
	r.out = filepath.Join(disk, "out")
	r.config = fileOf(t, "night.yaml", fmt.Appendf(nil, nightObservation, s[0], s[1], s[2], s[3], s[4], s[5]))
	r.start("--duration", packetsLong(steps*block), "--set", "input.latency=1m", "--set", "input.buffer=5s",
		"--inject", fmt.Sprintf("illegal-address@12,crash@%[1]d,crash@%[1]d,crash@%[1]d", 2*lostStep))
	follower := pipelineCommand(t, "report", r.out, "--follow")
	var followed strings.Builder
	follower.Stdout = &followed
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}

	// The stations wait while the disk is filled and emptied, so that this falls at known times of the data.
	gates := map[int]chan struct{}{50 * block: make(chan struct{}), 62 * block: make(chan struct{})}
	var dropped []int
	for n := lossy.from; n < lossy.to; n++ {
		if n%lossEvery == 0 && !stall.has(n) {
			dropped = append(dropped, n)
		}
	}
	r.feed(func(source, n int) [][]byte {
		if gate := gates[n]; gate != nil {
			select {
			case <-gate:
			case <-t.Context().Done():
			}
		}
		switch {
		case source/2 == 1 && dead.has(n), stall.has(n):
			return nil
		case source == 5 && lossy.has(n) && n%lossEvery == 0:
			return nil
		}
		// The pulses keep clear of the blocks' edges, which the filter would smear them over.
		return nightPacket(source, n, source%2 == 0 && burst.has(n) && n%160/8 == 10)
	})
	r.await("the burst has passed", func(s monitor.Status) bool { return s.Blocks[flagging.Done] >= 2*42 })
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	close(gates[50*block])
	r.await("visibilities are lost", func(s monitor.Status) bool { return s.OutputLosses["arrow"] > 0 })
	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	close(gates[62*block])
	all := r.end(0)
	text, _ := mustPipeline(t, "report", r.out)
	t.Log("\n" + text)
	if err := follower.Wait(); err != nil || !strings.HasSuffix(followed.String(), text) {
		t.Errorf("--follow ended with %v, after\n%s", err, &followed)
	}

	lost, unstored := packets{lostStep * block, (lostStep + 1) * block}, absentIntegrations(t, r.out, steps/2)
	for _, want := range []struct {
		kind            report.Kind
		stations, lanes string
		packets
		samples int64
		slack   int // packets
	}{
		{report.StationDown, "[B]", "[0 1]", dead, 2 * dead.samples(), 0},
		{report.AllStations, "[A B C]", "[0 1]", stall, 6 * stall.samples(), 0},
		{report.SteadyLoss, "[C]", "[1]", packets{dropped[0], dropped[len(dropped)-1] + 1}, int64(16 * len(dropped)), 0},
		{report.GPUFault, "[]", "[]", packets{6 * block, 7 * block}, 0, block}, // its neighbours may be in flight
		{report.GPUFault, "[A B C]", "[0]", lost, 3 * lost.samples(), 0},
		{report.OutputLoss, "[]", "[]", unstored, 0, 0},
		{report.Interference, "[A B C]", "[0]", burst, zeroWeightSamples(t, r.out, burst), 0},
	} {
		near := func(got *time.Time, n int) bool {
			return got.Sub(packetStart(n)).Abs() <= time.Duration(want.slack)*packetTime+time.Nanosecond
		}
		if !slices.ContainsFunc(all.Incidents, func(in report.Incident) bool {
			return in.Kind == want.kind && fmt.Sprint(in.Stations) == want.stations && fmt.Sprint(in.Lanes) == want.lanes &&
				near(in.Start, want.from) && near(in.End, want.to) && in.Samples == want.samples
		}) {
			t.Errorf("no incident %+v, from %v to %v", want, packetStart(want.from), packetStart(want.to))
		}
	}
	if len(all.Incidents) != 7 {
		t.Errorf("there are %d incidents", len(all.Incidents))
	}
}

// nightRows gives the rows in the files, each with the first packet of its integration.
func nightRows(t *testing.T, out string, visit func(first int, row arrowvis.Row)) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(out, "visibilities*.arrows"))
	for _, path := range paths {
		for row, err := range arrowvis.Read(path) {
			if err == nil {
				visit(int(row.Time.Sub(packetStart(0))/packetTime)/integrationPackets*integrationPackets, row)
			} else if !errors.Is(err, arrowvis.ErrCut) {
				t.Fatal(err)
			}
		}
	}
}

func absentIntegrations(t *testing.T, out string, integrations int) (absent packets) {
	t.Helper()
	rows := make([]int, integrations)
	nightRows(t, out, func(first int, _ arrowvis.Row) { rows[first/integrationPackets]++ })
	for i, n := range rows {
		if n < 2 && absent.to == 0 {
			absent.from = i * integrationPackets
		}
		if n < 2 {
			absent.to = (i + 1) * integrationPackets
		}
	}
	return absent
}

// zeroWeightSamples is what the autocorrelations of subband 0 lack within a span.
func zeroWeightSamples(t *testing.T, out string, within packets) (samples int64) {
	t.Helper()
	const channels, spectra = 64, integrationPackets * lofar.PacketSamples / 64
	nightRows(t, out, func(first int, row arrowvis.Row) {
		for _, baseline := range []int{0, 2, 5} {
			for _, weight := range row.Weight[baseline*channels:][:channels] {
				if row.Subband == 0 && within.has(first) {
					samples += int64(math.Round(float64(1-weight) * spectra))
				}
			}
		}
	})
	return samples
}
