package recording

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// surveyHeap is about the most that a format keeps for looking ahead.
const surveyHeap = 64 << 20

// recognise finds a stream's format. LOFAR's is tried first where the stream plainly starts with it, and else last,
// because its reader consumes what it searches.
func (f *File) recognise(stream io.Reader, settings format.Settings) error {
	const twoPackets = 16 << 10
	buffered := bufio.NewReaderSize(stream, twoPackets)
	head, _ := buffered.Peek(twoPackets) // the format's reader meets any error again
	stream = buffered
	var hint error
	if !startsAsLOFAR(head) {
		w := format.NewWindow(stream)
		for _, open := range openers() {
			r, err := open(w, settings)
			if !errors.Is(err, format.ErrUnrecognised) {
				f.Recording, f.Window, f.heap = r, w, f.heap+surveyHeap
				if err == nil {
					f.heap += int64(r.Describe().BufferBytes)
				}
				return err
			}
			if errors.Is(err, format.ErrSpoilt) {
				hint = err
			}
		}
		stream = w
	}
	reader, err := lofar.NewReader(stream)
	switch {
	case err == nil:
		f.Reader = reader
	case !errors.Is(err, format.ErrUnrecognised):
	case hint != nil:
		return hint
	default:
		return fmt.Errorf("%w; nor is it %s", err, otherFormats)
	}
	return err
}

func startsAsLOFAR(head []byte) bool {
	h, err := lofar.ParseHeader(head)
	if err == nil && len(head) >= h.PacketBytes()+lofar.HeaderBytes {
		_, err = lofar.ParseHeader(head[h.PacketBytes():])
	}
	return err == nil
}
