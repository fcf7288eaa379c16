package flagging

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func followed(t fataler, f *Follower) (records []Record) {
	for {
		record, ok, err := f.Next()
		must(t, err)
		if !ok {
			return records
		}
		records = append(records, record)
	}
}

func TestFollowerGivesWhatReadGivesHoweverTheBytesArrive(t *testing.T) {
	source := writeSteps(t, 6, 8000)
	var want []Record
	for record, err := range Read(source) {
		must(t, err)
		want = append(want, record)
	}
	indices, err := listSegments(source)
	must(t, err)
	equal(t, "several segments", len(indices) > 1, true)
	dir := filepath.Join(t.TempDir(), "later")
	rapid.Check(t, func(t *rapid.T) {
		must(t, os.RemoveAll(dir))
		f := Follow(dir)
		got := followed(t, f)
		must(t, os.Mkdir(dir, 0o777))
		for _, index := range indices {
			data, err := os.ReadFile(filepath.Join(source, segmentName(index)))
			must(t, err)
			cuts := rapid.SliceOfN(rapid.IntRange(0, len(data)), 0, 3).Draw(t, "cuts")
			for _, cut := range slices.Sorted(slices.Values(append(cuts, len(data)))) {
				must(t, os.WriteFile(filepath.Join(dir, segmentName(index)), data[:cut], 0o666))
				got = append(got, followed(t, f)...)
			}
		}
		equal(t, "records", got, want)
	})
}

func TestFollowerGoesOnPastDamage(t *testing.T) {
	dir := writeSteps(t, 6, 8000)
	path := filepath.Join(dir, segmentName(0))
	data, err := os.ReadFile(path)
	must(t, err)
	isDamage := func(r Record) bool { return r.Damage != nil }
	for at := 1; at < len(data); at += len(data) / 20 {
		flipped := slices.Clone(data)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{flipped, data[:at]} {
			must(t, os.WriteFile(path, damaged, 0o666))
			var want []Record
			for record, err := range Read(dir) {
				must(t, err)
				want = append(want, record)
			}
			got := followed(t, Follow(dir))
			equal(t, "damage is told", slices.ContainsFunc(got, isDamage), true)
			equal(t, "records", slices.DeleteFunc(got, isDamage), slices.DeleteFunc(want, isDamage))
		}
	}
}
