package vdif

import (
	"fmt"

	"github.com/skyledger/skyledger/internal/format"
)

// numbering watches the numbers of frames within their second. At real rates, a file's first frames are too few to
// show that the sample rate is wrong.
type numbering struct {
	previous       int64
	frames, beyond int64 // of those, the ones whose number the rate cannot have
	highest        int64
	later          bool // than the first second
	judged         bool // the first frames crossed a second, so the description has any warning
}

// note counts a valid header, unless its number is too far from the last to be believed.
func (d *Decoder) note(h Header) {
	const near = 256
	n := &d.numbering
	if apart(h.Number, n.previous) <= near {
		n.frames, n.highest, n.later = n.frames+1, max(n.highest, h.Number), n.later || d.second(h) > d.origin
		if h.Number >= d.framesPerSecond {
			n.beyond++
		}
	}
	n.previous = h.Number
}

// CheckRate implements format.RateChecker.
func (d *Decoder) CheckRate() (warning string, err error) {
	const fewest = 64
	n, rate := d.numbering, d.description.Rate.Samples
	switch {
	case n.beyond >= fewest && 5*n.beyond > n.frames:
		return "", fmt.Errorf("%w: %d samples a second are %d of its frames, but they are numbered up to %d at least: %s",
			format.ErrRate, rate, d.framesPerSecond, n.highest, rateRemedy)
	case n.later && !n.judged && n.frames >= 4*fewest && 3*(n.highest+1) < 2*d.framesPerSecond:
		return fmt.Sprintf("%d samples a second are %d of its frames, but those looked at are numbered only up to %d: "+
			"check input.sample_rate_hz", rate, d.framesPerSecond, n.highest), nil
	}
	return "", nil
}
