package flagging

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
)

// maxSegmentBytes is far above what a writer makes. It bounds the memory that a foreign file can take.
const maxSegmentBytes = 128 << 20

// Read yields the records of the ledger in dir, during or after its run, holding one segment in memory at a time.
// The Run comes once, before any block. Each lane's blocks are in order, and so are faults, events and losses.
// What cannot be read is yielded as Damage, and reading goes on. An error ends the sequence: the folder cannot be
// listed, or the ledger is of a later version.
func Read(dir string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		r := reader{emit: func(record Record) bool { return yield(record, nil) }}
		if err := r.read(dir); err != nil && !r.stopped {
			yield(Record{}, err)
		}
	}
}

// reader walks a ledger. Every block that it passes on balances, and overlaps no other.
type reader struct {
	emit func(Record) bool
	// total, if set, gets the totals of each sound and finished segment in place of its blocks.
	total func(*Block, BlockCounts)

	decoder decoder
	ahead   *lookahead // nil unless skimming
	source  *decoder   // of the batch at hand
	current *row       // the block that is being sent
	late    error      // see noteLate

	header   *header
	lanes    []position
	end      position // the furthest that any record says the run came
	segments int
	buffer   bytes.Buffer
	stopped  bool
}

func (r *reader) send(record Record) {
	r.stopped = r.stopped || !r.emit(record)
}

func (r *reader) read(dir string) error {
	if found, err := r.readParts(dir); found {
		return err
	}
	indices, err := listSegments(dir)
	if err != nil {
		return fmt.Errorf("cannot read the ledger: %w", err)
	}
	r.segments = len(indices)
	next := 0
	for i, index := range indices {
		if index > next {
			problem := "the segment is absent"
			if index > next+1 {
				problem = "the segments from this one to " + segmentName(index-1) + " are absent"
			}
			r.send(Record{Damage: &Damage{Segment: segmentName(next), Problem: problem}})
		}
		next = index + 1
		if err := r.segment(dir, segmentName(index), i == len(indices)-1); err != nil || r.stopped {
			return err
		}
	}
	return nil
}

func (r *reader) load(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxSegmentBytes {
		return nil, fmt.Errorf("it is not a plain file of at most %d bytes", maxSegmentBytes)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r.buffer.Reset()
	r.buffer.Grow(int(info.Size()) + bytes.MinRead)
	_, err = r.buffer.ReadFrom(io.LimitReader(f, maxSegmentBytes))
	return r.buffer.Bytes(), errors.Join(err, f.Close())
}

var errForeign = errors.New("the segment belongs to another run")

func (r *reader) segment(dir, name string, last bool) error {
	damaged := func(d Damage) {
		d.Segment = name
		r.send(Record{Damage: &d})
	}
	data, err := r.load(filepath.Join(dir, name))
	if err != nil {
		damaged(Damage{Offset: int64(len(data)), Problem: "the segment cannot be read: " + err.Error()})
	}
	frames, damage, ended := scan(data, last || err != nil)
	for _, d := range damage {
		damaged(d)
	}
	useTotals := r.total != nil && ended && len(damage) == 0
	lookAhead := r.ahead != nil && len(frames) > 0 && frames[0].class == classSchema
	if lookAhead {
		r.ahead.start(frames[0].data, frames)
		defer r.ahead.stop()
	}
	var schema []byte
	for _, f := range frames {
		if f.version != Version {
			return fmt.Errorf("%s is a ledger of version %d, and this program reads version %d: use a newer one",
				filepath.Join(dir, name), f.version, Version)
		}
		var err error
		switch {
		case r.stopped:
			return nil
		case f.class == classSchema:
			schema = f.data
			var text string
			if text, err = decodeHeader(schema); err == nil {
				err = r.setHeader(text)
			}
		case f.class == classBlocks && useTotals, f.class > classNotes:
		case f.class == classBlocks && lookAhead:
			err = r.rows(r.ahead.next(), false)
		default:
			if schema == nil {
				schema, err = spareSchema(f)
			}
			if err == nil {
				err = r.batch(schema, f.data, useTotals)
			}
		}
		if errors.Is(err, errForeign) {
			damaged(Damage{Bytes: int64(len(data)), Problem: errForeign.Error()})
			return nil
		} else if err != nil {
			damaged(Damage{Offset: int64(f.offset), Bytes: int64(len(f.data)), Problem: err.Error()})
		}
	}
	return nil
}

// spareSchema stands in for a segment's own when that is damaged.
func spareSchema(f frame) ([]byte, error) {
	if f.revision > revision {
		return nil, errors.New("the segment's schema is lost, and its columns are not those of this program")
	}
	e, err := newEncoder(schemaOf(f.revision, ""))
	if err != nil {
		return nil, err
	}
	return e.schemaFrame, nil
}

func (r *reader) setHeader(text string) error {
	var h header
	if err := json.Unmarshal([]byte(text), &h); err != nil {
		return fmt.Errorf("the description of the run: %w", err)
	}
	if r.header != nil {
		if h.Writer != r.header.Writer {
			return errForeign
		}
		return nil
	}
	if err := h.check(); err != nil {
		return err
	}
	r.header, r.lanes = &h, make([]position, len(h.Lanes))
	run := h.Run
	r.send(Record{Run: &run})
	return nil
}

func (r *reader) batch(schema, data []byte, useTotals bool) error {
	rows, err := r.decoder.decode(schema, data)
	return r.rows(decoded{&r.decoder, rows, err}, useTotals)
}

// rows passes on every row that it can, and returns the first problem.
func (r *reader) rows(batch decoded, useTotals bool) error {
	rows, first := batch.rows, batch.err
	r.source = batch.decoder
	for i := range rows {
		r.late = nil
		err := r.row(&rows[i], useTotals)
		if err == nil {
			err = r.late
		}
		if errors.Is(err, errForeign) {
			return err
		}
		if err != nil && first == nil {
			first = fmt.Errorf("row %d (%s): %w", i, rows[i].kind, err)
		}
	}
	return first
}

func (r *reader) row(in *row, useTotals bool) error {
	var record Record
	var target any
	switch in.kind {
	case kindRun:
		return r.setHeader(in.detail)
	case kindBlock, kindTotal:
		return r.block(in, useTotals)
	case kindFault:
		record.Fault = new(Fault)
		target = record.Fault
	case kindEvent:
		record.Event = new(Event)
		target = record.Event
	case kindLoss:
		record.Loss = new(Loss)
		target = record.Loss
	case kindClosing:
		record.Closing = new(Closing)
		target = record.Closing
	default:
		return nil // a later writer's
	}
	if err := json.Unmarshal([]byte(in.detail), target); err != nil {
		return err
	}
	if c := record.Closing; c != nil && r.header != nil {
		if err := r.header.checkSpan(c.Steps, c.Samples); err != nil {
			return err
		}
		r.end.extend(position{c.Steps, c.Samples})
	}
	r.send(record)
	return nil
}

func (r *reader) block(in *row, useTotals bool) error {
	if r.header == nil {
		return errors.New("the description of the run is lost")
	}
	b := &in.block
	if !r.decoder.lazy && b.Lane >= 0 && b.Lane < len(r.lanes) {
		if err := errors.Join(r.source.ranges(in), r.source.subbands(in, len(r.header.Lanes[b.Lane]))); err != nil {
			return err
		}
	}
	if err := r.header.checkBlock(b); err != nil {
		return err
	}
	end := r.header.endOf(b)
	r.end.extend(end)
	if in.kind == kindTotal && !useTotals {
		return nil
	}
	if r.header.startOf(b).before(r.lanes[b.Lane]) {
		return fmt.Errorf("block %d is recorded twice, and is counted once", b.Number)
	}
	if in.kind == kindTotal {
		var counts BlockCounts
		if err := json.Unmarshal([]byte(in.detail), &counts); err != nil {
			return err
		}
		r.total(b, counts)
	} else {
		r.current = in
		r.send(Record{Block: b})
	}
	r.lanes[b.Lane] = end
	return nil
}
