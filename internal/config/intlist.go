package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxIntList    = 4096
	intListLimits = `most:"4096" min:"0" max:"999999999"` // for an item that --set changes by its index
)

var intListItem = regexp.MustCompile(`^(0|[1-9]\d{0,8})(?:\s*(\.\.|\*)\s*(0|[1-9]\d{0,8}))?$`)

// IntList is a list of up to 4096 whole numbers, none negative. An item is a number, an inclusive range that
// rises or falls (5..9, 9..5), or a count of one value (122*0).
type IntList []int

// UnmarshalText reads items separated by commas, with or without brackets around them.
func (l *IntList) UnmarshalText(text []byte) error {
	*l = nil
	return l.extend(string(text))
}

func (l *IntList) extend(text string) error {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		if text = strings.TrimSpace(text[1 : len(text)-1]); text == "" {
			return nil
		}
	}
	for item := range strings.SplitSeq(text, ",") {
		m := intListItem.FindStringSubmatch(strings.TrimSpace(item))
		if m == nil {
			return fmt.Errorf("%s is not a number (7), a range (5..9) or a repeat (122*0); "+
				"use up to 9 digits, with no sign or leading zero", quote(item))
		}
		a, _ := strconv.Atoi(m[1]) // the pattern admits only what fits
		b, _ := strconv.Atoi(m[3])
		first, step, count := a, 0, 1
		switch {
		case m[2] == "*":
			first, count = b, a
		case m[2] == ".." && a <= b:
			step, count = 1, b-a+1
		case m[2] == "..":
			step, count = -1, a-b+1
		}
		if count == 0 {
			return fmt.Errorf("%s repeats its value no times; the count comes first, as in 122*0", quote(item))
		}
		if len(*l)+count > maxIntList {
			return fmt.Errorf("%s makes the list longer than the limit of %d numbers", quote(item), maxIntList)
		}
		for i := range count {
			*l = append(*l, first+i*step)
		}
	}
	return nil
}

// String gives the list in brackets, with runs written as ranges and repeats.
func (l IntList) String() string {
	var items []string
	for len(l) > 0 {
		n := 1
		for n < len(l) && l[n]-l[n-1] == l[1]-l[0] && max(l[1]-l[0], l[0]-l[1]) <= 1 {
			n++
		}
		switch {
		case n == 1:
			items = append(items, strconv.Itoa(l[0]))
		case l[0] == l[1]:
			items = append(items, fmt.Sprintf("%d*%d", n, l[0]))
		default:
			items = append(items, fmt.Sprintf("%d..%d", l[0], l[n-1]))
		}
		l = l[n:]
	}
	return "[" + strings.Join(items, ", ") + "]"
}
