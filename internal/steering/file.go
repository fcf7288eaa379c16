package steering

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/config"
)

// Version is that of a file of changes.
const Version = 1

const maxFileBytes = 256 << 20

// record is one line of a file of changes.
type record struct {
	Version int       `json:"version"`
	Asked   time.Time `json:"asked,omitzero"` // the wall clock's
	Change
}

// journal is the file of a run's changes. What it could not write, it tries again with the next.
type journal struct {
	file      *os.File
	unwritten []byte
}

func (j *journal) add(c Change) error {
	line, err := json.Marshal(record{Version, time.Now().UTC(), c})
	if err != nil {
		return err
	}
	j.unwritten = append(append(j.unwritten, line...), '\n')
	return j.flush()
}

func (j *journal) flush() error {
	if j.file == nil {
		return nil
	}
	written, err := j.file.Write(j.unwritten)
	j.unwritten = j.unwritten[written:]
	return errors.Join(err, j.file.Sync())
}

// Store creates the file that keeps every change, those that were loaded included. The caller must call Close.
func (s *Steering) Store(path string) (err error) {
	s.submitting.Lock()
	defer s.submitting.Unlock()
	if s.journal.file, err = os.Create(path); err != nil {
		return err
	}
	return s.journal.flush()
}

// Close refuses further changes, and closes their file.
func (s *Steering) Close() error {
	s.submitting.Lock()
	defer s.submitting.Unlock()
	if s.closed = true; s.journal.file == nil {
		return nil
	}
	err := errors.Join(s.journal.flush(), s.journal.file.Close())
	s.journal.file = nil
	return err
}

// Load schedules the changes in a file. It comes before the first step and the first Submit.
func (s *Steering) Load(path string) error {
	text, err := config.ReadText(path, maxFileBytes)
	if err != nil {
		return err
	}
	number := 0
	for line := range strings.Lines(text) {
		if number++; strings.TrimSpace(line) == "" {
			continue
		}
		if err := s.loadLine(line); err != nil {
			return fmt.Errorf("%s: line %d: %w", path, number, err)
		}
	}
	return nil
}

func (s *Steering) loadLine(line string) error {
	var r record
	if err := json.Unmarshal([]byte(line), &r); r.Version > Version {
		return fmt.Errorf("it is version %d, and this program reads up to %d; use a newer Skyledger", r.Version, Version)
	} else if err != nil {
		return fmt.Errorf("it is not a whole change (%w); mend the line, or remove it", err)
	}
	// A misspelt "at" would otherwise move the change to the start.
	strict := json.NewDecoder(strings.NewReader(line))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&r); err != nil {
		return err
	}
	if r.Version < 1 {
		return fmt.Errorf(`it needs "version": %d`, Version)
	}
	p, err := s.prepare(r.Change)
	if err != nil {
		return err
	}
	s.insert(p)
	return s.journal.add(r.Change)
}
