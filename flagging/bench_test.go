package flagging

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"
)

// The night of all LOFAR. A cell of spectral kurtosis is one of 64 channels, for a third of a block.
const (
	nightStations, nightLanes, nightWidth = 76, 4, 122
	nightPackets, nightPacketSamples      = 3052, 16
	nightSamples, nightCells              = nightPackets * nightPacketSamples, 64 * 3
	nightRate                             = 0.001 // of lost packets, and of false alarms
)

// WriteNight writes a ledger of so many time steps, in which packets are lost at random, and returns its size and the
// samples that it flags. Its batches are those of a live run, whose writer flushes every three time steps or so.
func WriteNight(b *testing.B, dir string, steps int64, falseAlarms bool) (bytes, flagged int64) {
	run := Run{Name: "night", Lanes: make([][]int, nightLanes), RateSamples: 390625, RateSeconds: 2}
	if falseAlarms {
		run.FalseAlarmRate, run.RFICellSamples = nightRate, nightSamples/nightCells
	}
	for i := range nightStations {
		run.Stations = append(run.Stations, fmt.Sprintf("CS%03d", i))
	}
	for i := range nightLanes * nightWidth {
		run.Lanes[i/nightWidth] = append(run.Lanes[i/nightWidth], i)
	}
	// Segments stand alone, so each processor writes a part of the night.
	parts := int64(runtime.NumCPU())
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(int(parts)))
	outs, sums, errs := make([]segments, parts), make([]int64, parts), make([]error, parts)
	var group sync.WaitGroup
	for i := range parts {
		outs[i] = segments{dir: filepath.Join(dir, strconv.Itoa(int(i))), run: &run, create: createUnsynced, maxBytes: segmentBytes}
		group.Go(func() { sums[i], errs[i] = writeNightPart(&outs[i], steps*i/parts, steps*(i+1)/parts, i == parts-1) })
	}
	group.Wait()
	must(b, errors.Join(errs...))
	index := 0
	for i := range outs {
		for segment := range outs[i].next {
			path := filepath.Join(dir, segmentName(index))
			must(b, os.Rename(filepath.Join(outs[i].dir, segmentName(segment)), path))
			info, err := os.Stat(path)
			must(b, err)
			bytes, index = bytes+info.Size(), index+1
		}
		flagged += sums[i]
	}
	return bytes, flagged
}

func writeNightPart(out *segments, from, to int64, last bool) (flagged int64, err error) {
	first, err := note(kindRun, time.Time{}, header{Run: *out.run})
	closing, closingErr := note(kindClosing, epoch(), Closing{Finished: true, Steps: to, Samples: to * nightSamples})
	out.header = first.detail
	encoder, encoderErr := newEncoder(newSchema(out.header))
	if err := errors.Join(err, closingErr, encoderErr, os.MkdirAll(out.dir, 0o700)); err != nil {
		return 0, err
	}
	out.encoder = encoder
	err = out.begin()
	random, counts := rand.New(rand.NewPCG(1, uint64(from))), make([]int64, nightStations*nightWidth)
	var rows []row
	for number := from * nightLanes; number < to*nightLanes && err == nil; number++ {
		block := nightBlock(out.run, number, random, counts)
		for _, f := range block.Flags {
			flagged += f.Samples
		}
		if rows = append(rows, blockRow(block)); len(rows) == 3*nightLanes || number == to*nightLanes-1 {
			err, rows = out.write(rows, classBlocks), rows[:0]
		}
	}
	if last && err == nil {
		err = out.write([]row{closing}, classNotes)
	}
	if err != nil {
		return 0, err
	}
	return flagged, out.end()
}

func nightBlock(run *Run, number int64, random *rand.Rand, counts []int64) Block {
	b := Block{
		Number: number, Steps: 1, Lane: int(number % nightLanes), First: number / nightLanes * nightSamples,
		Samples: nightSamples, Outcome: Done, Attempts: 1, Backend: "cuda",
		Weights: []Weight{{"visibilities", 17e9, random.Int64N(1e9)}},
	}
	b.Start = epoch().Add(run.duration(b.First))
	gap := func() int64 { return int64(random.ExpFloat64() / nightRate) }
	for station := range nightStations {
		f := Flag{Station: station, Cause: Missing}
		for p := gap(); p < nightPackets; p += 1 + gap() {
			f.Ranges = append(f.Ranges, Range{p * nightPacketSamples, (p + 1) * nightPacketSamples})
			f.Samples += nightPacketSamples * nightWidth
		}
		if f.Samples > 0 {
			b.Flags = append(b.Flags, f)
		}
	}
	if run.FalseAlarmRate == 0 {
		return b
	}
	clear(counts)
	for station := range nightStations {
		// Each window is short of the 16 spectra or so that a lost packet spoils.
		var windows [3]int64
		for i := range windows {
			windows[i] = run.RFICellSamples - 16*random.Int64N(3)
		}
		f := Flag{Station: station, Cause: RFI, Subbands: counts[station*nightWidth:][:nightWidth]}
		for cell := gap(); cell < nightWidth*nightCells; cell += 1 + gap() {
			f.Subbands[cell/nightCells] += windows[cell%3]
			f.Samples += windows[cell%3]
		}
		b.Flags = append(b.Flags, f)
	}
	return b
}
