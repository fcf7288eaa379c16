package recording

import (
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// InMemory opens a LOFAR recording of a size that lies in memory.
func InMemory(lender lofar.Lender, size int64) (*File, error) {
	f := &File{size: size}
	reader, err := lofar.Borrow(countingLender{lender, &f.counter})
	if err != nil {
		return nil, err
	}
	f.Reader = reader
	return f, nil
}

type countingLender struct {
	lofar.Lender
	counter *countingReader
}

func (c countingLender) Lend(offset int64, n int) ([]byte, error) {
	lent, err := c.Lender.Lend(offset, n)
	c.counter.bytes.Store(offset + int64(len(lent)))
	return lent, err
}
