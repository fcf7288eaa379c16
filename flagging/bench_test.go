package flagging

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var nightMinutes = flag.Int("night", 20, "minutes of observation in BenchmarkNight")

// BenchmarkNight summarises the ledger of 76 stations and 488 subbands in 4 lanes, with 0.1% of packets lost at
// random. Its batches are those of a live run, whose writer flushes every three time steps or so.
func BenchmarkNight(b *testing.B) {
	const stations, lanes, subbands, packets, packetSamples = 76, 4, 122, 3052, 16
	const samples = packets * packetSamples
	run := Run{Name: "night", Lanes: make([][]int, lanes), RateSamples: 390625, RateSeconds: 2}
	for i := range stations {
		run.Stations = append(run.Stations, fmt.Sprintf("CS%03d", i))
	}
	for i := range lanes * subbands {
		run.Lanes[i/subbands] = append(run.Lanes[i/subbands], i)
	}
	first, err := note(kindRun, time.Time{}, header{Run: run})
	must(b, err)
	out := segments{dir: b.TempDir(), run: &run, header: first.detail, create: createFile, maxBytes: segmentBytes}
	out.encoder, err = newEncoder(newSchema(out.header))
	must(b, err)
	must(b, out.begin())

	random, began := rand.New(rand.NewPCG(1, 2)), time.Now()
	blocks := int64(*nightMinutes) * 60 * 4 * lanes
	var rows []row
	var lost int64
	for number := range blocks {
		block := Block{
			Number: number, Steps: 1, Lane: int(number % lanes), First: number / lanes * samples, Samples: samples,
			Outcome: Done, Attempts: 1, Backend: "cuda",
			Weights: []Weight{{"visibilities", 17e9, random.Int64N(1e9)}},
		}
		block.Start = epoch().Add(run.duration(block.First))
		gap := func() int64 { return int64(1000 * random.ExpFloat64()) }
		for station := range stations {
			f := Flag{Station: station, Cause: Missing}
			for p := gap(); p < packets; p += 1 + gap() {
				f.Ranges = append(f.Ranges, Range{p * packetSamples, (p + 1) * packetSamples})
				f.Samples += packetSamples * subbands
			}
			if lost += f.Samples; f.Samples > 0 {
				block.Flags = append(block.Flags, f)
			}
		}
		if rows = append(rows, row{kind: kindBlock, block: stored(block)}); len(rows) == 3*lanes {
			must(b, out.write(rows, classBlocks))
			rows = rows[:0]
		}
	}
	must(b, out.end())
	writing := time.Since(began)

	var s *Summary
	for b.Loop() {
		s = summarize(b, out.dir)
	}
	for _, station := range s.Stations {
		lost -= station.Flagged[Missing]
	}
	equal(b, "samples not accounted for", lost, int64(0))
	var size int64
	for i := range out.next {
		info, err := os.Stat(filepath.Join(out.dir, segmentName(i)))
		must(b, err)
		size += info.Size()
	}
	// Without its end, a segment's totals are not trusted: the extra work of a killed or running observation.
	data := readSegment(b, out.dir, 0)
	putSegment(b, out.dir, 0, data[:len(data)-len(endOfStream)])
	began = time.Now()
	summarize(b, out.dir)
	b.ReportMetric(float64(time.Since(began).Milliseconds()), "unfinished-ms")
	b.ReportMetric(float64(size)/float64(blocks), "bytes/block")
	b.ReportMetric(float64(writing.Microseconds())/float64(blocks), "write-µs/block")
}
