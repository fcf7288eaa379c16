package recording

import (
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/dada"
	"github.com/skyledger/skyledger/internal/format/foreign"
	"github.com/skyledger/skyledger/internal/format/guppi"
	"github.com/skyledger/skyledger/internal/format/mark5b"
	"github.com/skyledger/skyledger/internal/format/pcap"
	"github.com/skyledger/skyledger/internal/format/vdif"
)

// otherFormats names those of openers to a user.
const otherFormats = "VDIF, DADA, GUPPI, Mark5B or pcap"

// openers lists the formats in the order in which they are tried: those with a magic number come first.
func openers() []format.Opener {
	return []format.Opener{pcap.Open, dada.Open, guppi.Open, foreign.Open, mark5b.Open, vdif.Open}
}
