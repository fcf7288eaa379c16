package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

const liveVDIF = `input: {sample_rate_hz: 100000, threads: %s, latency: 2s, buffer: 30s}
stations:
  - {name: A, sources: [udp://%v]}
  - {name: B, sources: [udp://%v]}
channels: 4
taps: 2
duration: 1s
block_duration: 33ms
correlator: {integration: 200ms}
`

// listenForVDIF returns once the run listens, which is before it has a status page.
func listenForVDIF(t *testing.T, threads string) *liveRun {
	t.Helper()
	r := newLiveRun(t, 2)
	r.config = fileOf(t, "live.yaml", fmt.Appendf(nil, liveVDIF, threads, r.sources[0], r.sources[1]))
	console, err := os.Create(r.console)
	if err != nil {
		t.Fatal(err)
	}
	defer console.Close()
	r.cmd = pipelineCommand(t, "run", r.config, "--out", r.out, "--backend", "cpu", "--set", "http.listen="+r.http.String())
	r.cmd.Args[0], r.cmd.Stdout, r.cmd.Stderr = r.out, console, console
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { _ = r.cmd.Wait(); close(r.ended) }() // the exit code tells
	t.Cleanup(func() {
		if <-r.ended; t.Failed() {
			t.Logf("the run printed:\n%s", contentOf(t, r.console))
		}
	})
	waitUntil(t, "it listens", func() bool { return bytes.Contains(contentOf(t, r.console), []byte("listening")) })
	return r
}

// A has VTP prefixes and damage, and B has bare frames of more than 8192 bytes.
func TestLiveVDIFGivesWhatItsReplayGives(t *testing.T) {
	for _, threads := range []string{"subbands", "polarisations"} {
		t.Run(threads, func(t *testing.T) {
			r := listenForVDIF(t, threads)
			a, b := noiseStream(), noiseStream()
			b.samples, b.station = 10*a.samples, 2
			own := [][][]byte{a.noises(0, 120, 3, 17), b.noises(0, 12, 0, 1)}
			own[0][40], own[0][81] = nil, bytes.Repeat([]byte{0xd7}, len(own[0][0]))
			c, err := net.ListenUDP("udp4", &net.UDPAddr{IP: r.host.AsSlice()})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			for n, began := 0, time.Now(); n < len(own[0]); n++ {
				time.Sleep(time.Until(began.Add(time.Duration(n) * 5 * time.Millisecond)))
				if own[0][n] != nil { // the ledger shows what came
					_, _ = c.WriteToUDPAddrPort(append(binary.LittleEndian.AppendUint64(nil, uint64(n+77)), own[0][n]...), r.sources[0])
				}
				if n%10 == 9 {
					_, _ = c.WriteToUDPAddrPort(own[1][n/10], r.sources[1])
				}
				for r.queued() && r.pause(t.Context(), time.Millisecond) {
				}
			}
			r.end(0)
			expected := map[string]int64{"subbands": 200000, "polarisations": 100000}[threads]
			wantAccounts(t, r.out, [3]int64{expected, vdifSamples, vdifSamples}, [3]int64{expected, 0, 0})
			wantSameVisibilities(t, r.out, replayedVDIF(t, fileOf(t, "a", own[0]...), fileOf(t, "b", own[1]...),
				"--duration", "1s", "--set", "input.threads="+threads))
		})
	}
}

func TestSendLoopsVDIFWithStampsThatContinue(t *testing.T) {
	c, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	s := noiseStream()
	stdout, _ := mustPipeline(t, "send", fileOf(t, "a", s.noises(95, 98, 0, 1)...), "--set", vdifRate, "--vtp", "--loop",
		"--duration", "80ms", "--to", "udp://"+c.LocalAddr().String())
	if !strings.Contains(stdout, "Sent 16 packets") {
		t.Fatal(stdout)
	}
	for i := range 16 {
		want := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(i+1)), s.noise(i%2, 95+i/2)[:32], s.noise(i%2, 95+i/2%3)[32:])
		got := make([]byte, 2*len(want))
		_ = c.SetReadDeadline(time.Now().Add(time.Minute))
		if n, err := c.Read(got); err != nil || !bytes.Equal(got[:n], want) {
			t.Fatalf("datagram %d starts %x, not %x: %v", i, got[:24], want[:24], err)
		}
	}
}
