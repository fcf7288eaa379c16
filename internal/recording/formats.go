package recording

import (
	"errors"

	"github.com/skyledger/skyledger/internal/format"
)

// openers lists the formats in the order in which they are tried: those with a magic number come first.
func openers() []format.Opener {
	return []format.Opener{}
}

// recognise opens a stream in the first format that knows it.
func recognise(w *format.Window, settings format.Settings) (format.Recording, error) {
	for _, open := range openers() {
		if r, err := open(w, settings); !errors.Is(err, format.ErrUnrecognised) {
			return r, err
		}
	}
	return nil, format.ErrUnrecognised
}
