package dada

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
)

const maxHeaderBytes = 1 << 20

var (
	telltale  = regexp.MustCompile(`(?m)^[ \t]*(HEADER|HDR_SIZE|HDR_VERSION|NBIT|NPOL|TSAMP|UTC_START|OBS_OFFSET)[ \t]`)
	startTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[-T_ ](\d\d:\d\d):(\d\d(?:\.\d+)?)Z?$`)
)

// header is that of a file that is being read.
type header struct {
	keyed.Header
	size int
}

// text is the bytes before the NULs, or the samples, that follow a header's lines.
func text(view []byte, limit int) []byte {
	view = view[:min(len(view), limit)]
	if end := slices.IndexFunc(view, func(c byte) bool { return c < '\t' }); end >= 0 {
		return view[:end]
	}
	return view
}

// peekHeader reads the header that starts some bytes into a window's view, or returns nil if none does.
func peekHeader(w *format.Window, at int) *header {
	if first := text(w.View(at + headerBytes)[at:], headerBytes); !bytes.Contains(first, []byte("\n")) {
		return nil
	}
	lines := text(w.View(at + 16*headerBytes)[at:], 16*headerBytes)
	if len(telltale.FindAllIndex(lines, 2)) < 2 {
		return nil
	}
	h := &header{Header: keyed.Header{Format: "DADA", Values: values(lines)}}
	h.size = h.Int("HDR_SIZE", headerBytes, 64, maxHeaderBytes)
	view := w.View(at + h.size)[at:]
	if h.Values = values(text(view, h.size)); len(view) < h.size {
		h.Fail("is cut short, at byte %d of %d", len(view), h.size)
	}
	return h
}

// values takes the first of each key, as PSRDADA does.
func values(lines []byte) map[string]string {
	found := map[string]string{}
	for line := range bytes.Lines(lines) {
		line, _, _ = bytes.Cut(line, []byte("#"))
		words := strings.Fields(string(line))
		if len(words) > 1 && found[words[0]] == "" && !slices.Contains([]string{"unset", "none"}, strings.ToLower(words[1])) {
			found[words[0]] = strings.Join(words[1:], " ")
		}
	}
	return found
}

// offset is the bytes of the observation's samples before this file's.
func (h *header) offset() int { return h.Int("OBS_OFFSET", 0, 0, math.MaxInt64/64) }

// start is that of the observation.
func (h *header) start(s format.Settings) time.Time {
	fraction := h.Duration("PICOSECONDS", big.NewRat(1, 1000))
	switch m := startTime.FindStringSubmatch(h.Values["UTC_START"]); {
	case m != nil:
		minute, err := time.Parse("2006-01-02 15:04", m[1]+" "+m[2])
		if seconds, _ := time.ParseDuration(m[3] + "s"); err == nil && seconds < 61*time.Second {
			return minute.Add(seconds).Add(fraction)
		}
	case h.Has("UTC_START"):
	case h.Has("MJD_START"):
		// Counted from 1970, since a Duration spans only 292 years.
		const unixDay = 40587
		since := h.Exact("MJD_START")
		h.Values["MJD_START"] = since.Sub(since, big.NewRat(unixDay, 1)).FloatString(20)
		return keyed.MJD(unixDay).Add(h.Duration("MJD_START", big.NewRat(int64(24*time.Hour), 1)))
	case s.Date.IsZero():
		h.Err = cmp.Or[error](h.Err, &format.Unset{Key: "input.date",
			Reason: "its DADA header has neither UTC_START nor MJD_START, so the observation's start is needed"})
		return s.Date
	default:
		return s.Date
	}
	h.Fail("has UTC_START %.40q, which is not a time such as 2013-07-02-01:37:40", h.Values["UTC_START"])
	return time.Time{}
}

// observation is what the files of a set have in common.
func (h *header) observation() string {
	var parts []string
	for _, key := range []string{"TELESCOPE", "UTC_START", "PICOSECONDS", "SOURCE", "FREQ", "BW", "TSAMP", "NBIT", "NDIM",
		"NPOL", "NCHAN", "ORDER"} {
		parts = append(parts, h.Values[key])
	}
	return fmt.Sprintf("%q", parts)
}
