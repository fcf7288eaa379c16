package kernels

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
	// Close frees everything.
	Close() error
}

// Info describes a backend.
type Info struct {
	Backend string // "cuda" or "cpu"
	Device  string // such as "NVIDIA H100 80GB HBM3" or "16 threads"
	Kernels string // which variant of the kernels runs
	Depth   int    // blocks that can overlap
}
