package flagging

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	segmentSuffix = ".arrows"
	batchBytes    = 1 << 20 // of rows in memory, before compression

	// A segment ends at either limit. They bound the work of summarising one that has no totals yet.
	segmentBytes    = 16 << 20
	segmentRowBytes = 128 << 20
)

func segmentName(index int) string { return fmt.Sprintf("%06d%s", index, segmentSuffix) }

// listSegments returns the indices of the segments in dir, in order. Other files are ignored.
func listSegments(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var indices []int
	for _, entry := range entries {
		i, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), segmentSuffix))
		if err == nil && i >= 0 && segmentName(i) == entry.Name() {
			indices = append(indices, i)
		}
	}
	slices.Sort(indices)
	return indices, nil
}

type file interface {
	io.WriteCloser
	Sync() error
}

func createFile(path string) (file, error) { return createExclusive(path) }

// createExclusive never replaces a file, and makes the new name durable.
func createExclusive(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	// Some file systems cannot sync a folder, which is no reason to refuse an observation.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return f, nil
}

// stretch is the total of a lane's consecutive blocks within one segment.
type stretch struct {
	span Block
	tally
}

// segments writes rows to a series of files. It is for one goroutine.
type segments struct {
	dir      string
	run      *Run
	header   string
	encoder  *encoder
	create   func(path string) (file, error)
	maxBytes int

	file            file // nil between segments
	next            int
	bytes, rowBytes int
	stretches       []*stretch
	latest          map[int]*stretch // by lane
}

func (s *segments) begin() error {
	f, err := s.create(filepath.Join(s.dir, segmentName(s.next)))
	if err != nil {
		return err
	}
	s.file, s.bytes, s.rowBytes, s.stretches, s.latest = f, 0, 0, nil, map[int]*stretch{}
	s.next++
	if _, err := f.Write(s.encoder.schemaFrame); err != nil {
		return err
	}
	err = s.write([]row{{kind: kindRun, detail: s.header}}, classNotes)
	s.bytes = 0 // so that no segment is full with its description alone
	return err
}

// write appends rows in batches, each with one call, so that a reader or a kill seldom meets half of one.
func (s *segments) write(rows []row, c class) error {
	for len(rows) > 0 {
		if err := s.makeRoom(c); err != nil {
			return err
		}
		n, size := 0, 0
		for ; n < len(rows) && size < batchBytes; n++ {
			size += rows[n].size()
			if c == classBlocks {
				s.count(&rows[n].block)
			}
		}
		data, err := s.encoder.frame(rows[:n], c)
		if err != nil {
			return err
		}
		if _, err := s.file.Write(data); err != nil {
			return err
		}
		s.bytes, s.rowBytes, rows = s.bytes+len(data), s.rowBytes+size, rows[n:]
	}
	return nil
}

// makeRoom moves on from a full segment, unless the rows to come are its own totals.
func (s *segments) makeRoom(c class) error {
	if c == classTotals || s.bytes < s.maxBytes && s.rowBytes < segmentRowBytes {
		return nil
	}
	if s.bytes < lastSegmentBytes && cramped(s.file) {
		return nil
	}
	if err := s.end(); err != nil {
		return err
	}
	return s.begin()
}

func (s *segments) count(b *Block) {
	t := s.latest[b.Lane]
	if t == nil || s.run.endOf(&t.span) != s.run.startOf(b) || s.run.wentBack(&t.span, b) {
		t = &stretch{span: Block{Number: b.Number, Lane: b.Lane, Start: b.Start, First: b.First}}
		s.latest[b.Lane], s.stretches = t, append(s.stretches, t)
	}
	t.span.Steps += b.Steps
	t.span.Samples += b.Samples
	t.add(b, countsOf(b))
}

// end writes the segment's totals, makes it durable and closes it.
func (s *segments) end() error {
	var rows []row
	for _, t := range s.stretches {
		detail, err := json.Marshal(t.counts)
		if err != nil {
			return err
		}
		t.span.Flags, t.span.Packets, t.span.Weights = t.flags.items, t.packets.items, t.weights.items
		rows = append(rows, row{kind: kindTotal, detail: string(detail), block: t.span})
	}
	if err := s.write(rows, classTotals); err != nil {
		return err
	}
	if _, err := io.WriteString(s.file, endOfStream); err != nil {
		return err
	}
	return errors.Join(s.file.Sync(), s.release())
}

func (s *segments) release() error {
	f := s.file
	if f == nil {
		return nil
	}
	s.file = nil
	return f.Close()
}
