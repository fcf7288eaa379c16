package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/monitor"
	"github.com/skyledger/skyledger/internal/testenv"
)

const hourPackets = 34332 * integrationPackets

type causes = map[flagging.Cause]int

// weightAt is the weight of a baseline's first channel, in the integration that holds a packet.
func weightAt(t *testing.T, out string, packet, baseline int) float32 {
	t.Helper()
	centre := packetStart(packet - packet%integrationPackets + integrationPackets/2)
	for _, row := range visibilityRows(t, out) {
		if row.Time.Equal(centre) {
			return row.Weight[baseline*len(row.Weight)/3]
		}
	}
	t.Fatalf("no integration is stamped %v", centre)
	return 0
}

func TestTheSkySentOverLoopbackGivesWhatItsReplayGives(t *testing.T) {
	recorded := testenv.Shared(t, "data/sky/observation.yaml")
	r := newLiveRun(t, 6)
	r.config = recorded
	args := []string{"--duration", "251.65824ms", "--set", "output.visibilities=[arrow]"}
	want := replayed(t, append([]string{recorded}, args...)...)
	sending := []string{"send", recorded, "--speed", "0.25"}
	for i, to := range r.sources {
		args = append(args, "--set", fmt.Sprintf("stations[%d].sources=[udp://%v]", i, to))
		sending = append(sending, "--to", fmt.Sprint("udp://", to))
	}
	r.start(append(args, "--set", "input.beamlets=3", "--set", "output.raw=true")...)
	mustPipeline(t, sending...)
	live := r.end(0)
	wantSameProducts(t, r.out, want)
	for i, s := range balancedReport(t, want).Stations {
		if got := live.Stations[i]; got.Expected != s.Expected || got.Good != s.Good {
			t.Errorf("got %+v, and the replay %+v", got, s)
		}
	}
	wantSameProducts(t, replayed(t, filepath.Join(r.out, "raw", "replay.yaml")), r.out)
}

func TestADamagedSimulationIsReplayedFromItsRawRecording(t *testing.T) {
	r := newLiveRun(t, 2).start("--duration", packetsLong(4*integrationPackets), "--set", "output.raw=true")
	mustPipeline(t, "send", r.config, "--duration", "500ms", "--speed", "0.5", "--loss", "0.01", "--repeat", "0.01",
		"--reorder", "0.01")
	live := r.end(0)
	again := replayed(t, filepath.Join(r.out, "raw", "replay.yaml"))
	wantSameProducts(t, again, r.out)
	for i, s := range balancedReport(t, again).Stations {
		got := live.Stations[i]
		if got.Good != s.Good || got.Flagged[flagging.Missing] == 0 || got.Packets.Repeated*got.Packets.Reordered == 0 {
			t.Errorf("got %+v, and the replay %+v", got, s)
		}
	}
}

func TestAStationThatDiesHasNoWeightUntilItReturns(t *testing.T) {
	const packets, from, to = 10 * integrationPackets, 2*integrationPackets - 100, 6*integrationPackets + 77
	r := newLiveRun(t, 2).start("--duration", packetsLong(packets)).feed(func(station, n int) [][]byte {
		if station == 1 && n >= from && n < to {
			return nil
		}
		return steady(station, n)
	})
	all := r.end(0)
	wantSamples(t, all.Stations[0], packets, nil)
	wantSamples(t, all.Stations[1], packets, causes{flagging.Missing: to - from})
	const aa, ab, dead, back = 0, 1, 4 * integrationPackets, 8 * integrationPackets
	if weightAt(t, r.out, dead, aa) != 1 || weightAt(t, r.out, dead, ab) != 0 || weightAt(t, r.out, back, ab) != 1 {
		t.Error("the weights do not follow the station")
	}
}

func TestARunEndsOnTimeWhenAllInputStops(t *testing.T) {
	const packets, sent = 6 * integrationPackets, 1000
	all := newLiveRun(t, 2).start("--duration", packetsLong(packets)).feed(func(station, n int) [][]byte {
		if n >= sent {
			return nil
		}
		return steady(station, n)
	}).end(0)
	for _, s := range all.Stations {
		wantSamples(t, s, packets, causes{flagging.Missing: packets - sent})
	}
}

func TestHealthIsRedWhileAllInputIsStopped(t *testing.T) {
	var silent atomic.Bool
	r := newLiveRun(t, 2).start("--set", "input.latency=500ms").feed(func(station, n int) [][]byte {
		if silent.Load() {
			return nil
		}
		return steady(station, n)
	})
	r.awaitHealth(http.StatusOK)
	silent.Store(true)
	r.awaitHealth(http.StatusServiceUnavailable)
	silent.Store(false)
	r.awaitHealth(http.StatusOK)
	all := r.stop()
	wantNoLoss(t, all, flagging.Missing)
	if missing := all.Stations[0].Flagged[flagging.Missing]; missing < lofar.Rate(200).Count(4*time.Second) {
		t.Errorf("only %d samples are missing", missing)
	}
}

func TestInputThatNeverStartsIsNotHealthyAndNotASuccess(t *testing.T) {
	r := newLiveRun(t, 2).start()
	if code, body := r.get("/healthz"); code == http.StatusOK || !strings.Contains(string(body), "No data") {
		t.Errorf("its health is %d: %s", code, body)
	}
	r.ctl("stop")
	if all := r.end(exitFailed); all.Blocks.Total != 0 {
		t.Errorf("got %+v", all.Blocks)
	}
}

func TestOddPacketsAreCountedAndCostOnlyTheirOwnSamples(t *testing.T) {
	const packets, late, wild = 8 * integrationPackets, 1000, 5000
	r := newLiveRun(t, 2).start("--duration", packetsLong(packets)).feed(func(station, n int) [][]byte {
		p := smallPacket(station, n)
		if station == 0 {
			return [][]byte{p}
		}
		switch n {
		case 100:
			return [][]byte{p, p}
		case 200, late:
			return nil
		case 205:
			return [][]byte{p, smallPacket(station, 200)}
		case late + 2*integrationPackets: // twice the reorder window
			return [][]byte{p, smallPacket(station, late)}
		case 300:
			return [][]byte{{}, {3}, p[:len(p)-1], append(slices.Clone(p), 0), make([]byte, 9000), p}
		case 400:
			p[1] |= 0x40 // the station's error bit
		case wild:
			p = smallPacket(station, n+hourPackets)
		}
		return [][]byte{p}
	})
	all := r.end(0)
	wantSamples(t, all.Stations[0], packets, nil)
	b := all.Stations[1]
	if b.Good != (packets-3)*lofar.PacketSamples || b.Flagged[flagging.Invalid]*b.Flagged[flagging.Missing] == 0 {
		t.Errorf("got %+v, want the late, the damaged and the wild packet flagged", b)
	}
	if p := b.Packets; p.Late != 1 || p.Repeated != 1 || p.Reordered != 1 || p.Invalid != 5+2 {
		t.Errorf("got %+v", p)
	}
	if n := countEvents(all, "clock_jump"); n != 0 {
		t.Errorf("a wild stamp was taken for %d jumps", n)
	}
}

func TestAWildFirstStampDoesNotSetTheStart(t *testing.T) {
	const packets = 2 * integrationPackets
	all := newLiveRun(t, 2).start("--duration", packetsLong(packets)).feed(func(station, n int) [][]byte {
		if station == 0 && n == 0 {
			return [][]byte{smallPacket(0, -hourPackets), smallPacket(0, 0)}
		}
		return steady(station, n)
	}).end(0)
	if !all.Start.Equal(packetStart(0)) {
		t.Errorf("the run starts at %v", all.Start)
	}
	wantSamples(t, all.Stations[0], packets, nil)
}

func TestAJumpOfAllClocksIsFollowedWithTrueTimeStamps(t *testing.T) {
	for name, jump := range map[string]int{"ahead": hourPackets, "back": -hourPackets} {
		t.Run(name, func(t *testing.T) {
			const at = 3 * integrationPackets
			r := newLiveRun(t, 2).start("--set", "input.latency=1s").feed(func(station, n int) [][]byte {
				if n >= at {
					n += jump
				}
				return steady(station, n)
			})
			r.awaitEvent("clock_jump")
			r.await("it follows", func(s monitor.Status) bool {
				return s.DataTime.Sub(packetStart(at+jump)).Abs() < time.Minute
			})
			r.awaitBlocks(12)
			wantNoLoss(t, r.stop(), flagging.Missing)
			var before, after int
			for _, row := range visibilityRows(t, r.out) {
				switch since := row.Time.Sub(packetStart(at + jump)); {
				case row.Weight[1*16] == 0:
				case row.Time.After(packetStart(0)) && row.Time.Before(packetStart(at)):
					before++
				case since > 0 && since < 2*time.Minute:
					after++
				default:
					t.Errorf("an integration is stamped %v, when no packet was", row.Time)
				}
			}
			if before != 3 || after < 3 {
				t.Errorf("%d integrations have weight before the jump, and %d after", before, after)
			}
		})
	}
}
