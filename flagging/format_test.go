package flagging

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/testenv"
)

func TestDocumentedSnippetReadsTheLedgerWithPyarrow(t *testing.T) {
	doc, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "ledger.md"))
	must(t, err)
	_, snippet, _ := strings.Cut(string(doc), "```python\n")
	snippet, _, _ = strings.Cut(snippet, "```")
	const checks = `
table = pa.concat_tables(pa.ipc.open_stream(p).read_all() for p in sorted(pathlib.Path(sys.argv[1]).iterdir()))
table.validate(full=True)
assert json.loads(table.schema.metadata[b"skyledger.run"])["lanes"] == [[0, 1, 2], [3, 4]]
kinds = collections.defaultdict(list)
for row in table.to_pylist():
    kinds[row["kind"]].append(row)
row = kinds["block"][3]
assert row["time"].isoformat() == "2024-03-01T22:00:01+00:00", row
assert row["flags"][0]["ranges"] == [{"offset": 5, "length": 5}], row
assert row["packets"][0]["junk_bytes"] == 5 and row["weights"][0]["lost"] == 7, row
assert sum(row["flags"][0]["samples"] for row in kinds["total"]) == 60
assert json.loads(kinds["closing"][0]["detail"])["finished"]
`
	for _, maxBytes := range []int{3000, segmentBytes} {
		out, err := testenv.Python(t, "-c", snippet+checks, writeSteps(t, 3, maxBytes)).CombinedOutput()
		if err != nil || string(out) != "B missing 60\n" {
			t.Fatalf("%v\n%s", err, out)
		}
	}
}

func TestAddedColumnsKindsAndCausesAreAccepted(t *testing.T) {
	first, err := note(kindRun, epoch(), map[string]any{
		"stations": []string{"A", "B"}, "lanes": testRun().Lanes, "rate_samples": 1, "rate_seconds": 1, "node": 3,
	})
	must(t, err)
	known := newSchema(first.detail)
	metadata := known.Metadata()
	added := arrow.Field{Name: "added", Type: arrow.PrimitiveTypes.Float64, Nullable: true}
	e, err := newEncoder(arrow.NewSchema(append(known.Fields(), added), &metadata))
	must(t, err)
	b := testBlock(0)
	b.Flags[0].Cause = "weather"
	e.builder.Field(known.NumFields()).AppendNull() // for the block; other kinds fill every column themselves
	batch, err := e.frame([]row{{kind: kindBlock, block: b}, {kind: "pointing", detail: "{}"}}, classBlocks)
	must(t, err)
	dir := t.TempDir()
	putSegment(t, dir, 0, slices.Concat(e.schemaFrame, batch))
	s := summarize(t, dir)
	equal(t, "damage", len(s.Damage), 0)
	equal(t, "flagged", s.Stations[1].Flagged, map[Cause]int64{"weather": 10, Unknown: 2000})
}

func TestALaterVersionIsRefused(t *testing.T) {
	dir := writeSteps(t, 1, segmentBytes)
	frames, _, _ := scan(readSegment(t, dir, 0), true)
	schema := frames[0].data // it has no body, so its seal is last
	schema[len(schema)-sealBytes+len(sealMagic)]++
	binary.LittleEndian.PutUint32(schema[len(schema)-4:], checksum(schema, len(schema)))
	putSegment(t, dir, 0, schema)
	if _, err := Summarize(dir); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Fatalf("got %v", err)
	}
}
