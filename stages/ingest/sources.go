package ingest

import (
	"errors"
	"io/fs"
)

// MarksByLane sorts the marks of all sources into lanes, each as a replay of that lane alone has them.
func (r *Replay) MarksByLane(marks []Mark) [][]Mark {
	lanes := make([][]Mark, len(r.observation.Plan.Lanes))
	for i, m := range marks {
		lane := r.sources[i].lane
		lanes[lane] = append(lanes[lane], m)
	}
	return lanes
}

// DiskError is what ended a source, if that was its file system and not its contents. Run must not be running.
func (r *Replay) DiskError() error {
	for _, s := range r.sources {
		if _, is := errors.AsType[*fs.PathError](s.end); is {
			return s.end
		}
	}
	return nil
}
