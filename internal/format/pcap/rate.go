package pcap

import "github.com/skyledger/skyledger/internal/format"

// CheckRate implements format.RateChecker.
func (r *vdifReader) CheckRate() (string, error) { return format.CheckRate(r.Recording) }
