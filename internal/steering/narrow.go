package steering

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
)

// Narrow copies the file of this steering's changes, for an observation that has only some of its subbands.
func (s *Steering) Narrow(w io.Writer, path string, subbands []int) error {
	s.submitting.Lock()
	text, err := config.ReadText(path, maxFileBytes)
	s.submitting.Unlock()
	if err != nil {
		return err
	}
	for line := range strings.Lines(text) {
		var r record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return err
		}
		switch r.Command {
		case Gains:
			if r.Gains, err = array.NarrowGains(s.o.Observation, r.Gains, subbands); err != nil {
				return err
			}
		case Point:
			p, err := s.prepare(r.Change)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(p.pointing.Subbands, func(subband int) bool { return slices.Contains(subbands, subband) }) {
				continue
			}
		}
		if err := json.NewEncoder(w).Encode(r); err != nil {
			return err
		}
	}
	return nil
}
