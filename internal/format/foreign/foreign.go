// Package foreign names the kinds of file that look like recordings to their owners, but cannot be replayed.
package foreign

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/skyledger/skyledger/internal/format"
)

// Open is a format.Opener that opens nothing: it gives the reason, or else does not recognise the stream.
func Open(w *format.Window, _ format.Settings) (format.Recording, error) {
	const detected = "which holds detected power or a finished product, not voltages"
	view := w.View(1 << 19)
	for magic, what := range map[string]string{
		"\x0c\x00\x00\x00HEADER_START": "a SIGPROC filterbank, " + detected,
		"SIMPLE  =":                    "a FITS file (PSRFITS or UVFITS, say), " + detected,
		"\x89HDF\r\n\x1a\n":            "an HDF5 file, which cannot be replayed",
	} {
		if bytes.HasPrefix(view, []byte(magic)) {
			return nil, errors.New("it is " + what)
		}
	}
	for tracks := 8; tracks <= 64; tracks *= 2 {
		if isMark4(view, tracks) {
			return nil, fmt.Errorf("it is a Mark4 or VLBA recording of %d tracks, and that format is not supported: "+
				"convert it to VDIF first", tracks)
		}
	}
	return nil, format.ErrUnrecognised
}

// isMark4 looks for two sync words a frame apart: 32 ones on every track at once, and then a time code.
func isMark4(view []byte, tracks int) bool {
	sync := bytes.Repeat([]byte{0xff}, 32*tracks/8)
	synced := func(at int) bool {
		return at+2*len(sync) <= len(view) && bytes.HasPrefix(view[at:], sync) &&
			bytes.Count(view[at+len(sync):][:len(sync)], sync[:1]) < len(sync)*3/4
	}
	at := bytes.Index(view, sync)
	return at >= 0 && synced(at) && (synced(at+20000*tracks/8) || synced(at+20160*tracks/8))
}
