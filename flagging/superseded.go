package flagging

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// changeTimes lists when an operator's changes took effect in a part. A node that was cut off lacks some, or has
// them later, so of two parts the one with more changes by some time is the one that did as it was told.
type changeTimes []time.Time

func readChangeTimes(part string) (times changeTimes) {
	file, err := os.Open(filepath.Join(part, "changes.jsonl"))
	if err != nil {
		return nil // a replay's parts have none
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); ; {
		var change struct{ At time.Time }
		if decoder.Decode(&change) != nil { // a kill may have cut the last
			slices.SortFunc(times, time.Time.Compare)
			return times
		}
		times = append(times, change.At)
	}
}

// by counts the changes that hold at a time.
func (c changeTimes) by(t time.Time) int {
	count, _ := slices.BinarySearchFunc(c, t.Add(time.Nanosecond), time.Time.Compare)
	return count
}

// Period is the data time [From, To).
type Period struct{ From, To time.Time }

// Superseded is for an observation that nodes shared. For the folder of each part, it gives the periods in which that
// part lacked an operator's change, while another with the change had the same lanes. [Read] takes the other's blocks
// there, and a reader of the products should do likewise.
func Superseded(dir string) map[string][]Period {
	type coverage struct {
		path    string
		changes changeTimes
		lanes   map[int]bool
		Period
	}
	entries, _ := os.ReadDir(filepath.Join(dir, partsFolder)) // most folders have none
	var parts []*coverage
	for _, entry := range entries {
		if path := filepath.Join(dir, partsFolder, entry.Name()); entry.IsDir() {
			parts = append(parts, &coverage{path: path, changes: readChangeTimes(path), lanes: map[int]bool{}})
		}
	}
	if !slices.ContainsFunc(parts, func(p *coverage) bool {
		return !slices.EqualFunc(p.changes, parts[0].changes, time.Time.Equal)
	}) {
		return nil
	}
	for _, p := range parts {
		var run Run
		_, _ = Skim(filepath.Join(p.path, partLedger), func(s Skimmed) { // what cannot be read covers nothing
			if s.Run != nil {
				run = *s.Run
			} else if b := s.Block; b != nil {
				if len(p.lanes) == 0 {
					p.From = b.Start
				}
				p.lanes[b.Lane], p.To = true, b.Start.Add(run.duration(b.Samples))
			}
		})
	}
	periods := map[string][]Period{}
	for _, p := range parts {
		for _, other := range parts {
			shared := false
			for lane := range p.lanes {
				shared = shared || other.lanes[lane]
			}
			edges := slices.Concat(p.changes, other.changes, changeTimes{other.From, other.To})
			slices.SortFunc(edges, time.Time.Compare)
			for i, from := range edges[:len(edges)-1] {
				if shared && !from.Before(other.From) && from.Before(other.To) && from.Before(edges[i+1]) &&
					other.changes.by(from) > p.changes.by(from) {
					periods[p.path] = append(periods[p.path], Period{from, edges[i+1]})
				}
			}
		}
	}
	return periods
}
