package main

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

func blocksIn(t *testing.T, dir string) map[int64]*flagging.Block {
	t.Helper()
	blocks := map[int64]*flagging.Block{}
	for record, err := range flagging.Read(dir) {
		if err != nil {
			t.Fatal(err)
		}
		if b := record.Block; b != nil {
			if blocks[b.Number] != nil {
				t.Errorf("block %d is counted twice", b.Number)
			}
			blocks[b.Number] = b
		}
	}
	return blocks
}

func chargedTo(b *flagging.Block, cause flagging.Cause) bool {
	return slices.ContainsFunc(b.Flags, func(f flagging.Flag) bool { return f.Cause == cause })
}

func TestTwoNodesAndASpareSurviveADeathAndAPartition(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	makeBridges(t)
	hosts := []*host{newHost(t, 1), newHost(t, 2), newHost(t, 3)}
	r := newNodeRig(t, brokerAddress, []*net.UDPAddr{multicastGroup(0), multicastGroup(1), multicastGroup(2), multicastGroup(3)})
	const onData = "--set=input.interface=data"
	a := r.start("a", hosts[0].do, onData)
	r.awaitLog(a, "takes share 0")
	b := r.start("b", hosts[1].do, onData)
	r.awaitLog(b, "takes share 1")
	c := r.start("c", hosts[2].do, onData)
	r.awaitLog(c, "waits as a spare")
	r.feed(net.ParseIP(stationsAddress))
	r.awaitData(time.Time{})

	// The spare must inherit this.
	gains := r.ctl("gains", fileOf(t, "gains.csv", []byte("station,subband,polarisation,real,imaginary\nB,0,,0,1\nB,1,,2,0\n")))
	r.awaitData(gains.Effective.Add(4 * sharedIntegration))
	r.kill(a)
	r.await("c has taken over", func(s roster) bool { return s.Shares[0].Node == "c" && s.works(time.Time{}) })

	// The first machine comes back as the spare, and covers for one that is alive but cut off, and misses two changes.
	d := r.start("d", hosts[0].do, onData)
	r.await("d is a spare", func(s roster) bool { return slices.Contains(s.Spares, "d") })
	hosts[1].cut()
	r.await("d has taken over", func(s roster) bool { return s.Shares[1].Node == "d" && s.works(time.Time{}) })
	flag, point := r.ctl("flag", "B"), r.ctl("point", "06h10m00s", "+80d00m00s")
	r.awaitData(point.Effective.Add(3 * sharedIntegration))
	hosts[1].mend()
	r.await("b is a spare", func(s roster) bool { return slices.Contains(s.Spares, "b") })
	unflag := r.ctl("unflag", "B")
	r.awaitData(unflag.Effective)
	r.ctl("stop")
	r.wantEnd(b, c, d)

	parts := map[string]map[int64]*flagging.Block{}
	for name, part := range map[string]string{"a": "share000-001-a", "b": "share001-001-b", "c": "share000-002-c", "d": "share001-002-d"} {
		parts[name] = blocksIn(t, filepath.Join(r.out, "parts", part, "ledger"))
	}
	merged, totals := blocksIn(t, r.out), balancedReport(t, r.out)
	start, steps := merged[0].Start, totals.Blocks.Total/2
	var length, gap, overlap int64
	for number := range totals.Blocks.Total {
		block, step := merged[number], number/2
		if parts["b"][number] != nil && parts["d"][number] != nil {
			overlap++
		}
		for name, blocks := range parts {
			if own := blocks[number]; own != nil && !own.Start.Equal(start.Add(time.Duration(step)*sharedIntegration/2)) {
				t.Errorf("%s has block %d at %v, and the start is %v", name, number, own.Start, start)
			}
		}
		switch {
		case block == nil && (number%2 == 1 || parts["c"][number-2] != nil || parts["a"][number+2] != nil):
			t.Errorf("block %d has no record, and does not lie between a's death and c's start", number)
		case block == nil:
			gap++
		case chargedTo(block, flagging.Operator) != (number >= flag.Block && number < unflag.Block) && !chargedTo(block, flagging.Missing):
			t.Errorf("block %d has %+v, and B was flagged from %d to %d", number, block.Flags, flag.Block, unflag.Block)
		}
		if block != nil && number%2 == 1 {
			length += block.Samples
		}
	}
	last := 2*steps - 1
	if gap == 0 || overlap == 0 || parts["b"][point.Block+1] == nil || parts["b"][last] != nil ||
		merged[last-1] == nil || merged[last-1].Samples != merged[last].Samples {
		t.Errorf("the gap has %d blocks and the overlap %d; want both, then an end to the overlap, and one end for all", gap, overlap)
	}
	for _, s := range totals.Stations {
		if s.Expected != 2*length || s.Flagged["unknown"] != gap*160*lofar.PacketSamples {
			t.Errorf("got %+v; want %d samples in each of two subbands, and a gap of %d blocks", s, length, gap)
		}
	}
	all, err := report.Load(r.out)
	if err != nil {
		t.Fatal(err)
	}
	if all.State != report.Finished || countEvents(all, "takeover") != 2 || countEvents(all, "lease_lost") != 1 ||
		countEvents(all, "change_late") != 2 || !slices.ContainsFunc(all.Incidents, func(in report.Incident) bool {
		return strings.HasPrefix(in.Summary, "No node recorded the data on lane 0")
	}) {
		t.Errorf("the run is %s, with the events %+v and the incidents %+v", all.State, all.Events, all.Incidents)
	}

	if strings.Contains(string(contentOf(t, r.out, "parts", "share001-001-b", "pipeline.log")), "by a signal") {
		t.Error("a node that handed its share over blames a signal")
	}

	// Wherever the network lost nothing, one export of the nodes has the bits of one process's replay.
	changes := "--set=changes=" + filepath.Join(r.out, "parts", "share000-002-c", "changes.jsonl")
	replay := r.replayed(start, lofar.Rate(200).Duration(length), changes)
	got, want := exportedCells(t, r.out), exportedCells(t, replay)
	same := 0
	for at, value := range want {
		first, whole := int64(at.centre.Sub(start)/sharedIntegration)*2, true
		for step := first - 1; step <= first+2; step++ { // the filter reaches into the neighbours
			block := merged[2*step+int64(at.subband)]
			whole = whole && block != nil && !chargedTo(block, flagging.Missing)
		}
		// A killed node's last integration may not have reached its file.
		if _, stored := got[at]; !whole || !stored && parts["a"][2*first] != nil && at.subband == 0 {
			continue
		}
		if same++; !got[at].equal(value) {
			t.Errorf("%+v has weights %v in %q, and in the replay %v in %q, or other values", at, got[at].weights,
				got[at].file, value.weights, value.file)
		}
	}
	if same < len(want)/4 || len(got) > len(want) {
		t.Errorf("%d of the replay's %d rows could be compared, and the nodes have %d", same, len(want), len(got))
	}
	stdout, _ := mustPipeline(t, "export", r.out, "--format", "psrfits")
	if strings.Count(stdout, ".fits") != 2 {
		t.Errorf("want a file of the beam for each pointing:\n%s", stdout)
	}
	t.Logf("%d blocks, with %d in the gap and %d in the overlap; %d of %d rows compared; %+v", totals.Blocks.Total, gap,
		overlap, same, len(want), totals.Stations)
}
