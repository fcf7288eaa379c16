package kernels

import "time"

// Backend processes the blocks of one plan, in order. It is deterministic: one block gives the same bits every
// time, whatever the batch size and whatever ran before.
//
// A backend belongs to the goroutine that opened it. After an error from Submit or Wait, every unconfirmed
// block is suspect, and only Close may be called.
type Backend interface {
	// Info describes the backend.
	Info() Info
	// Submit starts a block, whose memory it uses until Wait confirms the block or Close returns.
	// At most Info().Depth blocks may be unconfirmed.
	Submit(*Block) error
	// Wait returns when the oldest unconfirmed block's results are whole.
	Wait() error
	// Trace processes a block, while none is unconfirmed, one kernel at a time. So it can say how long each took,
	// or which one failed.
	Trace(*Block) ([]Timing, error)
	// Close frees everything.
	Close() error
}

// Info describes a backend.
type Info struct {
	Backend string // "cuda" or "cpu"
	Device  string // such as "NVIDIA H100 80GB HBM3" or "CPU, 16 threads"
	Kernels string // which variant of the kernels runs
	Tuned   bool   // there is a more portable variant to fall back on
	Depth   int    // blocks that can overlap
	Batch   int    // subbands that go through the kernels together, or 0 where that is not a choice
}

// Timing is how long one kernel ran for, over all of a block.
type Timing struct {
	Kernel  string
	Elapsed time.Duration
}
