// Package guppi reads GUPPI RAW recordings. docs/readers.md describes what it accepts.
package guppi

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
)

const (
	cardBytes     = 80
	keywordBytes  = 8
	maxCards      = 2560
	directIOBytes = 512
	maxBlockBytes = 2 << 30
	maxIndex      = math.MaxInt64 / 64
)

var firstCard = regexp.MustCompile(`^[A-Za-z_][-\w. ]{7}=`)

// header is that of one block.
type header struct {
	keyed.Header
	size int // with its padding
}

// peekHeader reads the header that starts some bytes into a window's view, or returns nil if none does.
// One that the stream ends in has no size.
func peekHeader(w *format.Window, at int) *header {
	view := w.View(at + cardBytes)
	if len(view) < at+cardBytes || !firstCard.Match(view[at:at+cardBytes]) {
		return nil
	}
	h := &header{Header: keyed.Header{Format: "GUPPI", Values: map[string]string{}}}
	for end := cardBytes; end <= maxCards*cardBytes; end += cardBytes {
		if view = w.View(at + end); len(view) < at+end {
			return h
		}
		card := view[at+end-cardBytes : at+end]
		switch key := bytes.TrimRight(card[:keywordBytes], " \x00"); {
		case string(key) == "END":
			h.size = end
			if h.directIO() {
				h.size += -end & (directIOBytes - 1)
			}
			return h
		case bytes.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' }):
			return nil
		case card[keywordBytes] == '=':
			h.Values[string(key)] = value(string(card[keywordBytes+1:]))
		}
	}
	return nil
}

// skipToHeader discards what comes before the first whole header, if that is near. Otherwise it consumes nothing.
func skipToHeader(w *format.Window) *header {
	const near = 1 << 20
	for from, tries := 0, 2; tries > 0; tries-- { // the first may be cut
		view := w.View(near)
		found := bytes.Index(view[from:min(len(view), near)], []byte("BLOCSIZE="))
		if found < 0 {
			break
		}
		at := from + found
		from = at + 1
		for at >= cardBytes && firstCard.Match(view[at-cardBytes:at]) {
			at -= cardBytes
		}
		if h := peekHeader(w, at); h != nil && h.size > 0 && at >= cardBytes {
			w.Discard(at)
			return h
		}
	}
	return nil
}

// value takes off quotes, or a comment.
func value(text string) string {
	text, quoted := strings.CutPrefix(strings.Trim(text, " \x00"), "'")
	end := "/"
	if quoted {
		end = "'"
	}
	text, _, _ = strings.Cut(text, end)
	return strings.TrimSpace(text)
}

func (h *header) directIO() bool {
	word := h.Word("DIRECTIO")
	return strings.HasPrefix(word, "T") || h.Has("DIRECTIO") && !strings.HasPrefix(word, "F") && h.Float("DIRECTIO") != 0
}

func (h *header) packet() int64 { return int64(h.Int("PKTIDX", 0, 0, maxIndex)) }

// start is the time of PKTIDX 0.
func (h *header) start(s format.Settings) time.Time {
	second := big.NewRat(int64(time.Second), 1)
	switch {
	case h.Float("SYNCTIME") > 0 && (h.Has("PIPERBLK") || h.Float("STT_IMJD") == 0):
		return time.Unix(0, 0).Add(h.Duration("SYNCTIME", second)).UTC()
	case h.Float("STT_IMJD") != 0:
		return keyed.MJD(h.Int("STT_IMJD", 0, 40587, 120000)).Add(h.Duration("STT_SMJD", second)).
			Add(h.Duration("STT_OFFS", second))
	case s.Date.IsZero() && h.Err == nil:
		h.Err = &format.Unset{Key: "input.date",
			Reason: "its GUPPI header has neither STT_IMJD nor SYNCTIME, so the observation's start is needed"}
	}
	return s.Date
}
