package recording

import (
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/vdif"
)

// otherFormats names those of openers to a user.
const otherFormats = "VDIF"

// openers lists the formats in the order in which they are tried: those with a magic number come first.
func openers() []format.Opener {
	return []format.Opener{vdif.Open}
}
