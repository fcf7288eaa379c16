package stages

// Pool is a fixed set of equal buffers. It is safe for concurrent use.
type Pool struct{ free chan []byte }

// NewPool cuts memory into count buffers.
func NewPool(memory []byte, count int) *Pool {
	p, size := &Pool{free: make(chan []byte, count)}, len(memory)/count
	for i := range count {
		p.free <- memory[i*size : (i+1)*size : (i+1)*size]
	}
	return p
}

// Free is the channel to take a buffer from.
func (p *Pool) Free() <-chan []byte { return p.free }

// Put gives a buffer back.
func (p *Pool) Put(buffer []byte) { p.free <- buffer }

// Held is the number of buffers that are out.
func (p *Pool) Held() int { return cap(p.free) - len(p.free) }
