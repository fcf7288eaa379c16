package flagging

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Follower reads a ledger while it is written, decoding each batch once. It holds no file open between calls, and at
// most one segment in memory. It is for one goroutine.
type Follower struct {
	dir     string
	reader  reader
	records []Record // decoded, and not yet returned

	segment int
	offset  int    // in the segment, of the first byte not yet used
	data    []byte // from there on, as last read
	sealed  bool   // a later segment existed before data was read, so data is all that there will be
	schema  []byte
}

// Follow starts at the beginning of the ledger in dir, which need not exist yet.
func Follow(dir string) *Follower {
	f := &Follower{dir: dir}
	f.reader.emit = func(r Record) bool {
		f.records = append(f.records, r)
		return true
	}
	return f
}

// Next returns the next record in the order of the files, or false if there is none for now. A batch that is half
// written is waited for; what can never be read is returned as Damage. After an error, Next may be called again.
func (f *Follower) Next() (record Record, ok bool, err error) {
	for fresh := false; len(f.records) == 0; {
		moved, err := f.step()
		switch {
		case err != nil:
			return Record{}, false, err
		case moved:
			fresh = false
		case fresh:
			f.data = nil
			return Record{}, false, nil
		default:
			if err := f.load(); err != nil {
				return Record{}, false, fmt.Errorf("cannot follow the ledger: %w", err)
			}
			fresh = true
		}
	}
	record, f.records = f.records[0], f.records[1:]
	return record, true, nil
}

func (f *Follower) load() error {
	f.data, f.sealed = nil, false
	indices, err := listSegments(f.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.Contains(indices, f.segment) {
		file, err := os.Open(filepath.Join(f.dir, segmentName(f.segment)))
		if err != nil {
			return err
		}
		defer file.Close()
		data, err := io.ReadAll(io.NewSectionReader(file, int64(f.offset), int64(maxSegmentBytes-f.offset)))
		if err != nil {
			return err
		}
		f.data = data
	}
	f.sealed = len(indices) > 0 && indices[len(indices)-1] > f.segment
	return nil
}

// step uses the next frame, stretch of damage or end of a segment, if what was read holds one.
func (f *Follower) step() (moved bool, err error) {
	if ended := string(f.data) == endOfStream; ended || len(f.data) == 0 {
		if !f.sealed {
			return false, nil
		}
		if !ended {
			f.pass(0, errors.New("the segment's end is missing"))
		}
		f.segment, f.offset, f.data, f.sealed, f.schema = f.segment+1, 0, nil, false, nil
		return true, nil
	}
	if frame, ok, _ := frameAt(f.data, 0); ok {
		if frame.version != Version {
			return false, fmt.Errorf("the ledger in %s is of version %d, and this program reads version %d",
				f.dir, frame.version, Version)
		}
		f.pass(len(frame.data), f.decode(frame))
		return true, nil
	}
	// Only what a sound frame or a later segment follows is sure to stay as it is.
	next := nextFrame(f.data, 1)
	if _, sound, _ := frameAt(f.data, next); !sound && !f.sealed {
		return false, nil
	}
	f.pass(next, errors.New("the data does not match its checksum"))
	return true, nil
}

func (f *Follower) decode(frame frame) (err error) {
	switch {
	case frame.class == classSchema:
		f.schema = bytes.Clone(frame.data)
		text, err := decodeHeader(f.schema)
		if err != nil {
			return err
		}
		return f.reader.setHeader(text)
	case frame.class > classNotes:
		return nil // a later writer's
	case f.schema == nil:
		if f.schema, err = spareSchema(frame); err != nil {
			return err
		}
	}
	return f.reader.batch(f.schema, frame.data, false)
}

// pass moves over n bytes, which are damage if there is a problem.
func (f *Follower) pass(n int, problem error) {
	if problem != nil {
		f.records = append(f.records, Record{Damage: &Damage{
			Segment: segmentName(f.segment), Offset: int64(f.offset), Bytes: int64(n), Problem: problem.Error(),
		}})
	}
	f.offset, f.data = f.offset+n, f.data[n:]
}
