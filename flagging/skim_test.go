package flagging

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/ipc"

	"github.com/skyledger/skyledger/internal/testenv"
)

func blocksOf(t *testing.T, dir string) (blocks []Block) {
	t.Helper()
	for record, err := range Read(dir) {
		if must(t, err); record.Block != nil {
			blocks = append(blocks, *record.Block)
		}
	}
	return blocks
}

// The file was written by the first release, as writeSteps(t, 2, segmentBytes).
func TestRevisionZeroReadsWholeEvenWithoutItsSchema(t *testing.T) {
	data, dir := readSegment(t, filepath.Join("testdata", "revision0"), 0), t.TempDir()
	for damage := range 2 {
		data[100] ^= byte(damage)
		putSegment(t, dir, 0, data)
		equal(t, "blocks", blocksOf(t, dir), []Block{testBlock(0), testBlock(1), testBlock(2), testBlock(3)})
		equal(t, "damage", len(summarize(t, dir).Damage), damage)
		wantSkimAsRead(t, dir)
	}
}

func wantSkimAsRead(t *testing.T, dir string) {
	t.Helper()
	want := blocksOf(t, dir)
	_, err := Skim(dir, func(s Skimmed) {
		if s.Block == nil {
			return
		}
		sums, wantSums := make([]int64, 3-s.Block.Lane), make([]int64, 3-s.Block.Lane)
		s.SumSubbands(RFI, sums)
		Skimmed{Record: Record{Block: &want[0]}}.SumSubbands(RFI, wantSums)
		equal(t, "sums", sums, wantSums)
		for i := range s.Block.Flags {
			s.SubbandsOf(i, sums)
			Skimmed{Record: Record{Block: &want[0]}}.SubbandsOf(i, wantSums)
			equal(t, "one flag's subbands", sums, wantSums)
		}
		s.AddRanges()
		s.AddSubbands()
		equal(t, "block", *s.Block, want[0])
		want = want[1:]
	})
	must(t, err)
	equal(t, "blocks left", len(want), 0)
}

// writeInterference has several batches, in which subband 2 loses 300 and 7 samples of the two stations in each block.
func writeInterference(t *testing.T, steps int64) string {
	t.Helper()
	dir := t.TempDir()
	w, err := start(&segments{dir: dir, create: createUnsynced, maxBytes: 40000}, testRun(), false)
	must(t, err)
	for number := range 2 * steps {
		b := testBlock(number)
		if b.Lane == 0 {
			b.Flags = append(b.Flags, Flag{Cause: RFI, Samples: 300 + number, Subbands: []int64{number, 0, 300}},
				Flag{Station: 1, Cause: RFI, Samples: 7, Subbands: []int64{0, 0, 7}})
		}
		if must(t, w.Block(b)); number%3 == 0 {
			must(t, w.Sync())
		}
	}
	must(t, w.Close(nil))
	return dir
}

func TestSkimGivesWhatReadDoes(t *testing.T) {
	dir := writeInterference(t, 50)
	wantSkimAsRead(t, dir)
	putSegment(t, dir, 1, readSegment(t, writeInterference(t, 50), 1)) // another run's ends a look ahead early
	wantSkimAsRead(t, dir)
}

func TestArrowsOwnReaderTakesTheLedger(t *testing.T) {
	reader, err := ipc.NewReader(bytes.NewReader(readSegment(t, writeInterference(t, 2), 0)))
	must(t, err)
	defer reader.Release()
	var rows int64
	for reader.Next() {
		rows += reader.Record().NumRows()
	}
	must(t, reader.Err())
	equal(t, "the run, four blocks, the closing and two totals", rows, int64(8))
}

func TestDocumentedSnippetReadsSubbandsWithPyarrow(t *testing.T) {
	doc, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "ledger.md"))
	must(t, err)
	var script string
	for _, part := range strings.Split(string(doc), "```python\n")[1:] {
		snippet, _, _ := strings.Cut(part, "```")
		script += snippet
	}
	out, err := testenv.Python(t, "-c", script, writeInterference(t, 2)).CombinedOutput()
	if want := "A 2 600\nB 2 14\nA 0 2\n"; err != nil || !strings.HasSuffix(string(out), want) {
		t.Fatalf("%v\n%s", err, out)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(pack([]int64{0, 300, 0, 1}))
	f.Fuzz(func(t *testing.T, packed []byte) {
		counts, again := make([]int64, 4), make([]int64, 4)
		if unpack(counts, packed) == nil && (unpack(again, pack(counts)) != nil || !slices.Equal(counts, again)) {
			t.Fatalf("%v comes back as %v", counts, again)
		}
	})
}

// A batch whose checksum holds may still be wrong, if another program wrote it.
func FuzzDecode(f *testing.F) {
	e, err := newEncoder(newSchema(""))
	must(f, err)
	b := testBlock(0)
	b.Flags[0].Subbands = []int64{1, 0, 9}
	batch, err := e.frame([]row{blockRow(b)}, classBlocks)
	must(f, err)
	f.Add(batch)
	f.Fuzz(func(t *testing.T, batch []byte) {
		var d decoder
		rows, err := d.decode(e.schemaFrame, batch)
		if err != nil && rows != nil {
			t.Fatal("a batch that is refused gives rows")
		}
		for i := range rows { // each may refuse, and none may panic
			_, _, _ = d.ranges(&rows[i]), d.subbands(&rows[i], 3), d.spread(&rows[i], Missing, make([]int64, 3))
		}
	})
}
