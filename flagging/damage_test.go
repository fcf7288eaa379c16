package flagging

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readSegment(t fataler, dir string, index int) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, segmentName(index)))
	must(t, err)
	return data
}

func putSegment(t fataler, dir string, index int, data []byte) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, segmentName(index)), data, 0o600))
}

func TestEveryWholeBatchReadsAtEveryLength(t *testing.T) {
	dir := writeSteps(t, 2, segmentBytes)
	data := readSegment(t, dir, 0)
	frames, _, _ := scan(data, true)
	equal(t, "frames: schema, run, two of blocks, closing, totals", len(frames), 6)
	for n := len(data) - 1; n >= 0; n-- {
		whole, end := 0, 0
		var blocks int64
		for _, f := range frames {
			if f.offset+len(f.data) <= n {
				whole, end = whole+1, f.offset+len(f.data)
				if f.class == classBlocks {
					blocks += 2
				}
			}
		}
		got, damage, _ := scan(data[:n], true)
		equal(t, "frames", len(got), whole)
		equal(t, "torn", len(damage) == 1 && damage[0].Torn && damage[0].Offset == int64(end), n > end)
		// What is decoded depends only on the frames, so the slow path takes a sample of the lengths.
		if n-end > 9 && n%101 != 0 {
			continue
		}
		putSegment(t, dir, 0, data[:n])
		s := summarize(t, dir)
		equal(t, "blocks", s.Blocks, BlockCounts{Total: blocks})
		equal(t, "complete", s.Complete(), whole >= 5 && n == end)
	}
}

func TestEveryFlippedBitIsFoundAndCostsOneFrame(t *testing.T) {
	data := readSegment(t, writeSteps(t, 1, segmentBytes), 0)
	frames, _, _ := scan(data, true)
	for bit := range 8 * len(data) {
		at := int64(bit / 8)
		data[at] ^= 1 << (bit % 8)
		got, damage, _ := scan(data, true)
		if len(damage) != 1 || at < damage[0].Offset || at >= damage[0].Offset+damage[0].Bytes ||
			len(got) < len(frames)-1 {
			t.Fatalf("bit %d: %d of %d frames, and damage %+v", bit, len(got), len(frames), damage)
		}
		data[at] ^= 1 << (bit % 8)
	}
}

func TestWhatFollowsDamageIsRead(t *testing.T) {
	dir := writeSteps(t, 3, segmentBytes)
	data := readSegment(t, dir, 0)
	frames, _, _ := scan(data, true)
	for _, f := range frames {
		middle := f.offset + len(f.data)/2
		putSegment(t, dir, 0, slices.Concat(data[:middle], []byte(marker), data[middle+7:]))
		s := summarize(t, dir)
		equal(t, "damage", s.Damage, []Damage{{
			Segment: "000000.arrows", Offset: int64(f.offset), Bytes: int64(len(f.data) - 3),
			Problem: "the data does not match its checksum",
		}})
		want := map[Cause]int64{Missing: 60}
		if f.class == classBlocks {
			want = map[Cause]int64{Missing: 40, Unknown: 5000}
		}
		equal(t, "flagged", s.Stations[1].Flagged, want)
		equal(t, "complete", s.Complete(), false)
	}
}

func TestSegmentsReadAloneAndCountOnce(t *testing.T) {
	const small = 3000 // a segment for each batch of blocks
	for problem, spoil := range map[string]func(dir string){
		"is absent":      func(dir string) { must(t, os.Remove(filepath.Join(dir, segmentName(1)))) },
		"end is missing": func(dir string) { putSegment(t, dir, 1, nil) },
		"recorded twice": func(dir string) { putSegment(t, dir, 1, readSegment(t, dir, 0)) },
		"another run":    func(dir string) { putSegment(t, dir, 1, readSegment(t, writeSteps(t, 3, small), 1)) },
	} {
		dir := writeSteps(t, 3, small)
		equal(t, "complete", summarize(t, dir).Complete(), true)
		alone := t.TempDir()
		putSegment(t, alone, 1, readSegment(t, dir, 1))
		equal(t, "alone", summarize(t, alone).Stations[1].Flagged, map[Cause]int64{Missing: 20, Unknown: 5000})

		spoil(dir)
		s := summarize(t, dir)
		if len(s.Damage) != 1 || s.Damage[0].Segment != segmentName(1) ||
			!strings.Contains(s.Damage[0].Problem, problem) {
			t.Errorf("%s: got %+v", problem, s.Damage)
		}
		equal(t, problem, s.Blocks, BlockCounts{Total: 6, Unknown: 2})
	}
}

func FuzzDamagedSegmentsBalance(f *testing.F) {
	dir := f.TempDir()
	w, err := Create(dir, testRun())
	must(f, err)
	must(f, errors.Join(w.Block(testBlock(0)), w.Fault(Fault{}), w.Close(nil)))
	f.Add(readSegment(f, dir, 0))
	f.Add([]byte(marker + marker + sealMagic))
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		putSegment(t, dir, 0, data)
		summarize(t, dir)
	})
}
