package lofar

import (
	"io"

	"github.com/skyledger/skyledger/internal/format"
)

// Move goes on with a source that is at another offset of the same stream, and forgets the damage so far.
func (r *Reader) Move(source io.Reader, offset int64) {
	r.source, r.lender, r.err, r.unread = source, nil, nil, nil
	r.offset, r.junkEnd, r.damage = offset, -1, format.Damage{}
}
