package array

import (
	"fmt"
	"strings"

	"github.com/skyledger/skyledger/stages"
)

// NarrowGains rewrites the text of a gains file for an observation that has only some subbands, numbered from 0.
func NarrowGains(o *stages.Observation, text string, subbands []int) (string, error) {
	table, err := gainsOf(o, text)
	if err != nil {
		return "", err
	}
	var narrow strings.Builder
	narrow.WriteString("station,subband,polarisation,real,imaginary\n")
	for i, subband := range subbands {
		for station, name := range o.Stations {
			for pol := range table.pols {
				// A file must have a row.
				if gain := table.values[table.index(subband, station, pol)]; gain != 1 || i+station+pol == 0 {
					fmt.Fprintf(&narrow, "\"%s\",%d,%c,%v,%v\n", strings.ReplaceAll(name, `"`, `""`), i, "XY"[pol],
						real(gain), imag(gain))
				}
			}
		}
	}
	return narrow.String(), nil
}
