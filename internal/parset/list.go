package parset

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The limits of a list, several times what LOFAR can observe.
const (
	MaxItems     = 4096
	maxDepth     = 16
	maxListBytes = 1 << 16
	maxItemBytes = 4096
)

var (
	repeatItem = regexp.MustCompile(`(?s)^(\d{1,9})\s*\*(.*)$`)
	rangeItem  = regexp.MustCompile(`^(.*?)(\{?)(\d{1,9})\s*\.\.\s*(.*)$`)
	rangeEnd   = regexp.MustCompile(`^(\d{1,9})(.*)$`)

	errLong     = fmt.Errorf("is longer than the limit of %d items, or %d KiB of text", MaxItems, maxListBytes>>10)
	errBrackets = errors.New("has brackets that do not match, or are nested too deeply; write it like [0..121, 3*7]")
)

// List expands a value such as [2*(0;1), CS002..CS007]. One item needs no brackets.
func List(value string) ([]string, error) {
	if len(value) > maxListBytes {
		return nil, errLong
	}
	if inner, ok := enclosed(strings.TrimSpace(value), "[", "]"); ok {
		value = inner
	}
	var e expansion
	err := e.items(value, 0)
	return e.list, err
}

func enclosed(text, open, shut string) (string, bool) {
	inner, opens := strings.CutPrefix(text, open)
	inner, shuts := strings.CutSuffix(inner, shut)
	return inner, opens && shuts
}

type expansion struct{ list []string }

func (e *expansion) add(item string) error {
	if len(e.list) == MaxItems || len(item) > maxItemBytes {
		return errLong
	}
	e.list = append(e.list, item)
	return nil
}

// items adds those of text, which are separated by commas, and inside parentheses by semicolons too.
func (e *expansion) items(text string, depth int) error {
	start, open := 0, 0
	for i := 0; i < len(text) && open >= 0; i = afterQuote(text, i) {
		switch c := text[i]; {
		case c == '[' || c == '(':
			open++
		case c == ']' || c == ')':
			open--
		case open == 0 && (c == ',' || c == ';' && depth > 0):
			if err := e.item(text[start:i], depth); err != nil {
				return err
			}
			start = i + 1
		}
	}
	if open != 0 {
		return errBrackets
	}
	return e.item(text[start:], depth)
}

func (e *expansion) item(text string, depth int) error {
	text = strings.TrimSpace(text)
	inner, grouped := enclosed(text, "(", ")")
	switch m := repeatItem.FindStringSubmatch(text); {
	case depth > maxDepth:
		return errBrackets
	case text == "":
		return nil
	case grouped:
		return e.items(inner, depth+1)
	case m != nil:
		count, _ := strconv.Atoi(m[1]) // the pattern admits only what fits
		return e.repeat(count, m[2], depth+1)
	case text[0] == '[' || unquote(text) != text:
		return e.add(unquote(text))
	default:
		return e.span(text)
	}
}

func (e *expansion) repeat(count int, text string, depth int) error {
	if count == 0 {
		return nil
	}
	first := len(e.list)
	err := e.item(text, depth)
	for i, total := 0, (len(e.list)-first)*(count-1); i < total && err == nil; i++ {
		err = e.add(e.list[first+i])
	}
	return err
}

// span adds a range such as 9..5, CS002..CS007, CS002..7 or SB{000..2}.MS, or else the text as it is.
func (e *expansion) span(text string) error {
	m := rangeItem.FindStringSubmatch(text)
	if m == nil {
		return e.add(text)
	}
	end := rangeEnd.FindStringSubmatch(strings.TrimPrefix(m[4], m[1]))
	if end == nil {
		return e.add(text)
	}
	prefix, suffix := m[1], end[2]
	if m[2] != "" {
		suffix = strings.TrimPrefix(suffix, "}")
	}
	number, _ := strconv.Atoi(m[3])
	last, _ := strconv.Atoi(end[1])
	for step := max(-1, min(1, last-number)); ; number += step {
		if err := e.add(fmt.Sprintf("%s%0*d%s", prefix, len(m[3]), number, suffix)); err != nil || number == last {
			return err
		}
	}
}
