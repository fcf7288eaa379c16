package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"go.uber.org/zap/zapcore"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/taskfile"
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
)

// assembledBuffers lets one product be read while another waits and a third is stored.
const assembledBuffers = 3

// assembler stands in for ingest and the GPU stage in a coordinator. It sends output the products that those would
// have, in the same order, so the run's files are written as in a local replay.
type assembler struct {
	*Replay
	lanes    []laneState
	length   int64                // of the observation, as far as it is known
	unsent   [][]flagging.Packets // [lane]: the counters of blocks that a gap replaced
	buffers  chan *taskfile.Buffer
	fallback *performer
	read     atomic.Int64

	spells *rfi.Spells // joins those of the tasks
}

func newAssembler(r *Replay) *assembler {
	o := r.observation
	a := &assembler{Replay: r, lanes: make([]laneState, len(o.Lanes)), unsent: make([][]flagging.Packets, len(o.Lanes)),
		length: cmp.Or(o.Rate.Count(r.options.Config.Duration), ingest.Endless), buffers: make(chan *taskfile.Buffer, assembledBuffers)}
	a.spells = rfi.NewSpells(o)
	for range assembledBuffers {
		a.buffers <- new(taskfile.Buffer)
	}
	for lane, marks := range r.from().Marks {
		a.lanes[lane].seam = marks
	}
	return a
}

// flow is the pipeline's, for a coordinator.
func (a *assembler) flow(ctx context.Context) error {
	products, stored := make(chan *stages.Product, 1), make(chan error)
	go func() { stored <- a.out.Run(context.WithoutCancel(ctx), products) }()
	var err error
	for step := a.from().Step; a.observation.Timeline.First(step) < a.length && err == nil; {
		var results []*result
		s := a.sliceAt(step)
		if results, err = a.gather(ctx, s); err == nil {
			step, err = a.feed(ctx, s, step, results, products)
		}
		for _, r := range results {
			if r != nil {
				_ = r.file.Close() // it was only read
			}
		}
	}
	a.tell(a.spells.End())
	close(products)
	return cmp.Or(<-stored, err)
}

// feed sends a slice's products from a step on, and returns the next step, which a gap may put beyond the slice.
func (a *assembler) feed(ctx context.Context, s slice, next int64, results []*result, out chan<- *stages.Product) (int64, error) {
	marks := a.learn(results)
	for step := s.from; step < s.to && a.observation.Timeline.First(step) < a.length; step++ {
		if err := context.Cause(ctx); err != nil {
			return next, err
		}
		due := step == next
		var gap []*stages.Block
		if due {
			if gap, next = a.gapAt(step, results), next+1; gap != nil {
				next = step + gap[0].Record.Steps
			} else if a.input.Steering != nil {
				a.steering.At(a.job.Origin, step) // the sinks ask for the scans so far
			}
		}
		for lane, r := range results {
			p, err := a.next(r, step)
			if err != nil {
				return next, err
			}
			a.unsent[lane] = addPackets(a.unsent[lane], p.Record.Packets)
			if !due || gap != nil {
				if p.Release(); !due {
					continue
				}
				p = gpu.Abandon(gap[lane], &a.observation.Plan)
			}
			if step+1 == s.to && lane == len(results)-1 && gap == nil { // every checksum has held
				a.keeper.mark(s.to, marks)
			}
			p.Record.Packets, a.unsent[lane] = a.unsent[lane], nil
			out <- p
		}
	}
	return max(next, s.to), nil
}

// learn takes in what a slice's results say beside their products, and returns the marks at its end.
func (a *assembler) learn(results []*result) (marks [][]ingest.Mark) {
	a.read.Store(a.bytesRead(results))
	for lane, r := range results {
		state := &a.lanes[lane]
		state.seam, state.rest = r.Stretch.Seam, r.Stretch.Rest
		marks = append(marks, state.seam)
		for _, e := range r.Events {
			a.tell(a.spells.Add(e))
		}
		for _, f := range r.Faults {
			if a.told.admitFault(f) {
				a.log.Warn(fmt.Sprintf("task %s met the fault %s: %s", r.task.Name(), f.Name, f.Action))
				_ = a.ledger.Fault(f)
			}
		}
	}
	return marks
}

// bytesRead counts a file once, though it may hold several lanes, each of whose tasks reads it.
func (a *assembler) bytesRead(results []*result) (read int64) {
	var all int64
	for _, r := range results {
		read, all = read+r.ReadBytes, all+r.AllBytes
	}
	if _, total := a.ingest.Progress(); all > total {
		return int64(float64(read) / float64(all) * float64(total))
	}
	return read
}

func (a *assembler) tell(events []flagging.Event) {
	for _, e := range events {
		if a.told.admit(e) {
			a.log.Log(levelOf(e), e.Message)
			_ = a.ledger.Event(e) // output meets the ledger's errors too
		}
	}
}

func levelOf(e flagging.Event) zapcore.Level {
	if e.Kind == "backend" {
		return zapcore.InfoLevel
	}
	return zapcore.WarnLevel
}

// gapAt is the blocks that take the place of a gap in all lanes, if one starts at a step.
func (a *assembler) gapAt(step int64, results []*result) []*stages.Block {
	quiet := flagging.Range{To: ingest.Endless}
	for _, r := range results {
		own, is := r.Stretch.Quiet[step]
		if !is {
			return nil
		}
		quiet = flagging.Range{From: max(quiet.From, own.From), To: min(quiet.To, own.To)}
	}
	return ingest.SkipGap(a.input.Options, a.job.Origin, step, quiet)
}

// next reads a result's product of a step. It deletes a result that is damaged, for a resumed job to make again.
func (a *assembler) next(r *result, step int64) (*stages.Product, error) {
	buffer := <-a.buffers
	p, err := r.Next(buffer)
	if err == nil && (p.Step != step || p.Record.Lane != r.task.Lane) {
		err = fmt.Errorf("it has block %d out of place", p.Record.Number)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the result of task %s (%w): finish the replay with --resume",
			r.task.Name(), err), os.Remove(r.file.Name()))
	}
	p.Release = func() { a.buffers <- buffer }
	return p, nil
}

func addPackets(sums, more []flagging.Packets) []flagging.Packets {
	for _, p := range more {
		i, found := slices.BinarySearchFunc(sums, p, func(a, b flagging.Packets) int { return a.Station - b.Station })
		if !found {
			sums = slices.Insert(sums, i, p)
			continue
		}
		sum := &sums[i]
		sum.Late, sum.Repeated, sum.Reordered = sum.Late+p.Late, sum.Repeated+p.Repeated, sum.Reordered+p.Reordered
		sum.Invalid, sum.JunkBytes = sum.Invalid+p.Invalid, sum.JunkBytes+p.JunkBytes
	}
	return sums
}
