package pcap

import "github.com/skyledger/skyledger/internal/format"

// CheckRate implements format.RateChecker.
func (r *vdifReader) CheckRate() (string, error) { return format.CheckRate(r.Recording) }

// LateThreads implements format.ThreadFinder.
func (r *vdifReader) LateThreads() []int { return format.LateThreads(r.Recording) }
