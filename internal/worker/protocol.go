// Package worker runs a backend in a child process: this same binary, on shared memory. Requests and replies
// are gob values on a socket. Both ends are always the same build, so the protocol has no version.
package worker

import (
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
)

// The descriptors that a worker inherits.
const (
	socketFD   = 3
	memoryFD   = 4
	lifelineFD = 5
)

// Died names the fault of a worker that ended unasked.
const Died = "WORKER_DIED"

// argument is the whole command line of a worker.
const argument = "__backend"

// Setup says what a worker is to run.
type Setup struct {
	Plan     *kernels.Plan
	Backend  string // "cuda" or "cpu"
	Device   int
	Threads  int  // of the CPU backend; 0 takes all cores
	Portable bool // no tuned kernels
	MaxBatch int  // subbands; 0 leaves it to the backend
	Census   bool // only count the cards
}

// Request is an order to a worker. Exactly one of Open and Job is set.
type Request struct {
	// Open asks for a backend. After a fault it asks again, on the same context unless Rebuild is set.
	Open    *Setup
	Rebuild bool

	Job *Job
}

// Job is a block, with its memory as extents.
type Job struct {
	Block        kernels.Block // without frames or results
	Frames       [][2]shm.Extent
	Visibilities shm.Extent
	Beams        shm.Extent
	Flags        shm.Extent

	Drill kernels.Drill // a fault to cause first
	Trace bool          // wait for each kernel, so that a fault names it
}

// NewJob describes a block whose memory is all in an arena.
func NewJob(block kernels.Block, arena *shm.Arena) *Job {
	job := &Job{Block: block, Visibilities: arena.Extent(shm.Bytes(block.Visibilities)),
		Beams: arena.Extent(shm.Bytes(block.Beams)), Flags: arena.Extent(block.Flags)}
	job.Block.Inputs, job.Block.Visibilities, job.Block.Beams = make([]kernels.Input, len(block.Inputs)), nil, nil
	job.Block.Flags = nil
	for i, in := range block.Inputs {
		job.Block.Inputs[i].First = in.First
		job.Frames = append(job.Frames, [2]shm.Extent{arena.Extent(in.Frames[0]), arena.Extent(in.Frames[1])})
	}
	return job
}

// Resolve gives the job's block its memory back.
func (j *Job) Resolve(arena *shm.Arena) *kernels.Block {
	for i, runs := range j.Frames {
		j.Block.Inputs[i].Frames = [2][]byte{arena.Slice(runs[0]), arena.Slice(runs[1])}
	}
	j.Block.Visibilities, j.Block.Beams = shm.Floats(arena.Slice(j.Visibilities)), shm.Floats(arena.Slice(j.Beams))
	j.Block.Flags = arena.Slice(j.Flags)
	return &j.Block
}

// Kind is a kind of reply.
type Kind int

// The kinds of reply.
const (
	Ready   Kind = iota // the backend is open, has passed its self-test, and touches no memory of an earlier job
	Firing              // the drill of Block is about to fire
	Done                // Block's results are whole
	Failed              // the worker has dropped its jobs, and ignores more until it is asked to open again
	Counted             // the answer to a census
	Exited              // the process has been reaped; always the last reply
)

// Reply is news from a worker. One that dies gives Failed at once, and Exited when its exit status is known.
type Reply struct {
	Generation int // set by the receiving side
	Kind       Kind
	Block      int64
	Cards      int            // with Counted
	Info       kernels.Info   // with Ready
	Fault      *kernels.Fault // with Failed; with Exited, how it ended
}
