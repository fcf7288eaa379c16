package ingest

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// chunkBytes is small enough that pages which Linux has just zeroed are still in the cache when they are written.
const chunkBytes = 256 << 10

// pager asks Linux for a ring's pages a chunk at a time, which costs less than a fault for each. A short recording
// still takes little more memory than it fills.
type pager struct {
	memory []byte
	asked  []bool // [chunk]
}

func newPager(memory []byte) pager { return pager{memory, make([]bool, len(memory)/chunkBytes+1)} }

// reach prepares the chunk that holds an offset, and changes no byte of it.
func (p *pager) reach(offset int) {
	if chunk := offset / chunkBytes; !p.asked[chunk] {
		p.ask(chunk)
	}
}

func (p *pager) ask(chunk int) {
	p.asked[chunk] = true
	part := p.memory[chunk*chunkBytes : min((chunk+1)*chunkBytes, len(p.memory))]
	toPage := int(-uintptr(unsafe.Pointer(unsafe.SliceData(part))) % uintptr(os.Getpagesize()))
	if toPage < len(part) {
		_ = unix.Madvise(part[toPage:], unix.MADV_POPULATE_WRITE) // before Linux 5.14, faults bring the pages
	}
}
