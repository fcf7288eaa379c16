package flagging

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
)

// An observation that several nodes share has a folder for each of their runs, with a ledger in it.
const partsFolder, partLedger = "parts", "ledger"

// part is one of those ledgers, as it is being read.
type part struct {
	path    string // from the observation's folder
	next    func() (Record, error, bool)
	head    *Block // nil after the last
	closing *Closing
	changes changeTimes
}

// partLane is how far the merging of one lane has come.
type partLane struct {
	sent position
	gaps []*Block // skipped records, which count only where no part has a block
	last *part    // that reaches furthest
	end  position
}

// merger reads the parts' ledgers as one. Of a block that several hold, it takes one that has the
// operator's changes, and then the one with the fewest flagged.
type merger struct {
	*reader
	run   *Run
	parts []*part
	state []partLane
}

// readParts reads the folder's parts, and reports whether it has any.
func (r *reader) readParts(dir string) (found bool, err error) {
	entries, _ := os.ReadDir(filepath.Join(dir, partsFolder)) // most folders have none
	m := merger{reader: r}
	for _, entry := range entries {
		path := filepath.Join(partsFolder, entry.Name(), partLedger)
		segments, err := listSegments(filepath.Join(dir, path))
		if !entry.IsDir() || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		next, stop := iter.Pull2(Read(filepath.Join(dir, path)))
		defer stop()
		m.parts = append(m.parts, &part{path: path, next: next, changes: readChangeTimes(filepath.Join(dir, filepath.Dir(path)))})
		r.segments += len(segments)
	}
	if len(m.parts) == 0 {
		return false, nil
	}
	return true, m.merge()
}

func (m *merger) merge() error {
	for _, p := range m.parts {
		if err := m.advance(p); err != nil {
			return err
		}
	}
	for !m.stopped {
		var first *part
		for _, p := range m.parts {
			if p.head != nil && (first == nil || p.precedes(first)) {
				first = p
			}
		}
		if first == nil {
			break
		}
		m.take(first, first.head)
		if err := m.advance(first); err != nil {
			return err
		}
	}
	for lane := range m.state {
		m.fill(&m.state[lane], m.state[lane].end)
	}
	m.close()
	return nil
}

// precedes orders the parts' next blocks by number, and the best record of one first.
func (p *part) precedes(q *part) bool {
	a, b := p.head, q.head
	flagged := func(b *Block) (samples int64) {
		for _, f := range b.Flags {
			samples += f.Samples
		}
		return samples
	}
	switch {
	case a.Number != b.Number:
		return a.Number < b.Number
	case a.Samples != b.Samples: // a node that stopped has only the start of its last block
		return a.Samples > b.Samples
	case p.changes.by(a.Start) != q.changes.by(b.Start):
		return p.changes.by(a.Start) > q.changes.by(b.Start)
	}
	return flagged(a) < flagged(b)
}

// advance passes on a part's records up to its next block.
func (m *merger) advance(p *part) error {
	for p.head = nil; p.head == nil; {
		record, err, more := p.next()
		switch {
		case !more || err != nil:
			return err
		case record.Run != nil && m.run == nil:
			m.run, m.state = record.Run, make([]partLane, len(record.Run.Lanes))
			m.send(record)
		case record.Run != nil && !reflect.DeepEqual(record.Run, m.run):
			m.send(Record{Damage: &Damage{Segment: p.path, Problem: "the part belongs to another observation"}})
			return nil
		case record.Run != nil:
		case record.Block != nil:
			p.head = record.Block
		case record.Closing != nil:
			p.closing = record.Closing
		case record.Damage != nil:
			record.Damage.Segment = filepath.Join(p.path, record.Damage.Segment)
			fallthrough
		default:
			m.send(record)
		}
	}
	return nil
}

func (m *merger) take(p *part, b *Block) {
	lane, start, end := &m.state[b.Lane], m.run.startOf(b), m.run.endOf(b)
	if lane.end.before(end) || lane.end == end && lane.last.head == nil && lane.last.closing == nil {
		lane.last = p
	}
	lane.end.extend(end)
	m.end.extend(end)
	switch {
	case b.Outcome == Skipped:
		lane.gaps = append(lane.gaps, b)
	case !start.before(lane.sent):
		m.fill(lane, start)
		m.send(Record{Block: b})
		lane.sent = end
	}
}

// fill sends what the skipped records cover of a lane, up to a position.
func (m *merger) fill(lane *partLane, until position) {
	for _, gap := range lane.gaps {
		from, end := m.run.startOf(gap), m.run.endOf(gap)
		from.extend(lane.sent)
		if to := (position{min(end.steps, until.steps), min(end.samples, until.samples)}); from.steps < to.steps &&
			from.samples < to.samples {
			m.send(Record{Block: m.run.cutGap(gap, from, to)})
			lane.sent = to
		}
	}
	lane.gaps = slices.DeleteFunc(lane.gaps, func(gap *Block) bool { return m.run.endOf(gap).steps <= until.steps })
}

// cutGap is a piece of a skipped record, which flags all its samples alike.
func (r *Run) cutGap(gap *Block, from, to position) *Block {
	if from == r.startOf(gap) && to == r.endOf(gap) {
		return gap
	}
	b := &Block{Number: from.steps*int64(len(r.Lanes)) + int64(gap.Lane), Steps: to.steps - from.steps, Lane: gap.Lane,
		First: from.samples, Samples: to.samples - from.samples, Outcome: Skipped}
	if !gap.Start.IsZero() {
		b.Start = gap.Start.Add(r.duration(b.First - gap.First))
	}
	share := func(whole int64) int64 {
		n := big.NewInt(whole)
		return n.Quo(n.Mul(n, big.NewInt(b.Samples)), big.NewInt(gap.Samples)).Int64()
	}
	for _, f := range gap.Flags {
		b.Flags = append(b.Flags, Flag{Station: f.Station, Cause: f.Cause, Samples: share(f.Samples),
			Ranges: []Range{{0, b.Samples}}})
	}
	for _, w := range gap.Weights {
		b.Weights = append(b.Weights, Weight{Product: w.Product, Expected: share(w.Expected), Lost: share(w.Lost)})
	}
	return b
}

// close ends the whole as the parts that hold each lane's last block ended. A part that was replaced has no say.
func (m *merger) close() {
	var c *Closing
	for _, lane := range m.state {
		if lane.last == nil {
			continue
		}
		own := lane.last.closing
		switch {
		case own == nil:
			return
		case c == nil:
			c = &Closing{Finished: true, Steps: m.end.steps, Samples: m.end.samples}
		}
		if own.Time.After(c.Time) {
			c.Time = own.Time
		}
		if !own.Finished && c.Finished {
			c.Finished, c.Reason = false, fmt.Sprintf("%s: %s", filepath.Dir(lane.last.path), own.Reason)
		}
	}
	if c != nil {
		m.send(Record{Closing: c})
	}
}
