package main

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/testenv"
)

// loopbackRig has unicast sources, on an address of its own.
func loopbackRig(t *testing.T) *nodeRig {
	t.Helper()
	var sources []*net.UDPAddr
	for host := net.IPv4(127, byte(1+rand.N(250)), byte(rand.N(250)), 1); len(sources) < 4; {
		c, err := net.ListenUDP("udp4", &net.UDPAddr{IP: host})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		sources = append(sources, c.LocalAddr().(*net.UDPAddr))
	}
	return newNodeRig(t, "127.0.0.1", sources)
}

func TestNodesWithFixedSharesRecordWhatCanBeReplayedAndRefuseAnotherConfig(t *testing.T) {
	t.Parallel()
	r := loopbackRig(t)
	// Each node has a pointing of its own, and gains that differ by subband.
	gains := fileOf(t, "gains.csv", []byte("station,subband,polarisation,real,imaginary\nA,0,X,0.5,0\nA,1,,0,0.3\n"))
	text := strings.NewReplacer("pointing: {name: field, ra: 06h00m00s, dec: +80d00m00s}",
		"pointings: [{name: one, ra: 6h, dec: 80deg, subbands: [0]}, {name: two, ra: 7h, dec: 80deg, subbands: [1]}]",
		"{name: centre}", "{name: first, pointing: one}, {name: second, pointing: two}",
		"lease: 4s", "lease: 1m").Replace(string(contentOf(t, r.config)))
	r.config = fileOf(t, "two.yaml", []byte(text+"output: {raw: true, visibilities: [arrow, uvh5]}\ncalibration: {gains: "+gains+"}\n"))
	b := r.start("b", here, "--share=1")
	a := r.start("a", here, "--share=0", "--set=queue_depth=5")
	r.awaitLog(a, "listening")
	r.awaitLog(b, "listening")
	if _, log, code := pipeline(t, r.arguments("c", "--taps=8")...); code != 2 || !strings.Contains(log, "differs in taps;") {
		t.Errorf("a node with other taps ends with %d: %s", code, log)
	}
	r.feed(r.sources[0].IP)
	now := r.awaitData(time.Time{}).Shares[0].Sealed
	if _, log, code := pipeline(t, "ctl", r.out, "flag", "A", "--at", now.Format(time.RFC3339Nano)); code != 1 ||
		!strings.Contains(log, "too soon") {
		t.Errorf("a change for a time that is past ends with %d: %s", code, log)
	}
	r.ctl("gains", fileOf(t, "gains.csv", []byte("station,subband,polarisation,real,imaginary\nB,1,Y,3,1\n")))
	r.awaitData(r.ctl("point", "--pointing=two", "07h10m", "80deg").Effective.Add(2 * sharedIntegration))
	r.ctl("dump")
	if status, _ := mustPipeline(t, "ctl", r.out, "status"); !strings.Contains(status, "lanes 1 to 1: b,") {
		t.Errorf("the status lacks a share:\n%s", status)
	}
	r.ctl("stop")
	r.wantEnd(a, b)

	if total := balancedReport(t, r.out); !total.Complete {
		t.Errorf("the nodes did not start and end together: %+v", total)
	}
	if stdout, _ := mustPipeline(t, "export", r.out, "--format=uvh5"); strings.Count(stdout, ".uvh5") < 3 {
		t.Errorf("want both pointings, and the second's two scans:\n%s", stdout)
	}
	for _, name := range []string{"share000-001-a", "share001-001-b"} {
		part, again := filepath.Join(r.out, "parts", name), filepath.Join(r.dir, name)
		mustPipeline(t, "check", filepath.Join(part, "dumps", "1", "replay.yaml"))
		mustPipeline(t, "replay", filepath.Join(part, "raw", "replay.yaml"), "--out", again)
		live, replayed := visibilityRows(t, part), visibilityRows(t, again)
		if len(live) != len(replayed) {
			t.Fatalf("%s has %d rows, and its replay %d", name, len(live), len(replayed))
		}
		for i, row := range live {
			if !row.Time.Equal(replayed[i].Time) || !slices.Equal(row.Vis, replayed[i].Vis) {
				t.Fatalf("row %d of %s differs in its replay", i, name)
			}
		}
	}
	for _, args := range [][]string{r.arguments("a"), {"run", r.config, "--out", r.out, "--set=nodes.shares=0", "--overwrite"}} {
		if _, log, code := pipeline(t, args...); code != 2 || !strings.Contains(log, "already holds a run") {
			t.Errorf("%v ends with %d: %s", args, code, log)
		}
	}
}

func TestTheExampleForNodesRunsToItsDurationInADatedFolder(t *testing.T) {
	t.Parallel()
	r := loopbackRig(t)
	example := contentOf(t, testenv.Root(t), "configs", "nodes.yaml")
	for i, group := range []string{"1:4346", "2:4347", "3:4348", "4:4349"} {
		example = bytes.Replace(example, []byte("239.255.45."+group), []byte(r.sources[i].String()), 1)
	}
	r.config = fileOf(t, "nodes.yaml", example)
	quick := []string{"--dated", "--backend=cpu", "--listen=off", "--duration=100ms", "--integration=50ms", "--set=standby=false",
		"--set=input.latency=20s", "--set=input.reorder_window=5ms", "--set=nodes.lease=1m"}
	all := []*nodeProcess{r.start("a", here, quick...), r.start("b", here, quick...)}
	r.awaitLog(all[0], "listening")
	r.awaitLog(all[1], "listening")
	all = append(all, r.start("c", here, quick...))
	mustPipeline(t, "send", r.config, "--noise", "--duration=200ms", "--speed=0.06")
	r.wantEnd(all...)
	total := balancedReport(t, filepath.Join(r.out, "latest"))
	if s := total.Stations[0]; !total.Complete || s.Expected != 4*19531 || s.Good < s.Expected/2 {
		t.Errorf("got %+v, want 100 ms of four subbands", total)
	}
	if entries, _ := os.ReadDir(r.out); len(entries) != 2 {
		t.Errorf("want one folder and its link, got %v", entries)
	}
}

func TestRunRefusesWhatNodesCannotShare(t *testing.T) {
	t.Parallel()
	r := loopbackRig(t)
	for flags, want := range map[string]string{
		"--set=nodes.shares=3":          "3 shares need as many lanes",
		"--share=2":                     "there is no share 2",
		"--nats=":                       "set control.nats",
		"--set=input.format=vdif":       "only LOFAR packets",
		"--overwrite":                   "another node's work",
		"--set=nodes.shares=0 --node=a": "set nodes.shares",
	} {
		args := append([]string{"run", r.config, "--out", r.out, "--nats", r.broker}, strings.Fields(flags)...)
		if _, log, code := pipeline(t, args...); code != 2 || !strings.Contains(log, want) {
			t.Errorf("%s ends with %d: %s", flags, code, log)
		}
	}
}
