// Package parset reads the syntax of LOFAR's parameter sets. Package config gives their keys a meaning.
package parset

import (
	"regexp"
	"slices"
	"strings"
)

var telltale = regexp.MustCompile(`(?im)^[ \t]*(?:ObsSW\.)?(?:Observation|Cobalt|OLAP|PIC)\.[\w.\[\]]+[ \t]*=`)

// Is reports whether text has a line that only a parset would have.
func Is(text string) bool { return telltale.MatchString(text) }

// Entry is one key and its value, without quotes around it.
type Entry struct {
	Key, Value string
	Line       int // from 1; 0 for a key that is absent

	name   string
	nested bool
}

// Name is the key as Get takes it: in lower case, and without the prefixes that LOFAR's scheduler adds.
func (e Entry) Name() string { return e.name }

// Set is a parset's entries. It remembers which were asked for.
type Set struct {
	entries map[string]Entry
	asked   map[string]bool
}

// Parse reads text with plain line ends. Any text is a parset: what is not understood is never asked for.
func Parse(text string) *Set {
	s := &Set{entries: map[string]Entry{}, asked: map[string]bool{}}
	var entry Entry
	var parts []string
	number := 0
	for line := range strings.Lines(text) {
		number++
		if i := indexUnquoted(line, '#'); i >= 0 {
			line = line[:i]
		}
		// Files joined with cat keep their byte-order marks.
		line = strings.TrimSuffix(strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")), `\`)
		if i := indexUnquoted(line, '='); i > 0 {
			s.add(entry, parts)
			entry, parts, line = Entry{Key: strings.TrimSpace(line[:i]), Line: number}, parts[:0], line[i+1:]
		}
		parts = append(parts, line)
	}
	s.add(entry, parts)
	return s
}

// add lets the last of a key win, except that COBALT's own keys win over the scheduler's copies of them.
func (s *Set) add(e Entry, parts []string) {
	e.Value = unquote(strings.TrimSpace(strings.Join(parts, " ")))
	e.name, e.nested = strings.CutPrefix(strings.TrimPrefix(strings.ToLower(e.Key), "obssw."),
		"observation.observationcontrol.onlinecontrol.")
	if old, ok := s.entries[e.name]; e.Line > 0 && (!ok || old.nested || !e.nested) {
		s.entries[e.name] = e
	}
}

// Get returns a key's entry, in whatever letter case it was written. An absent or empty one has the fallback value.
func (s *Set) Get(key, fallback string) Entry {
	name := strings.ToLower(key)
	s.asked[name] = true
	if e := s.entries[name]; e.Value != "" {
		return e
	}
	return Entry{Key: key, Value: fallback, name: name}
}

// Unasked lists the entries with a value that Get has not returned, in the order of their lines.
func (s *Set) Unasked() (list []Entry) {
	for name, e := range s.entries {
		if !s.asked[name] && e.Value != "" {
			list = append(list, e)
		}
	}
	slices.SortFunc(list, func(a, b Entry) int { return a.Line - b.Line })
	return list
}

// indexUnquoted finds a byte outside quotes. A quote that is never closed, as in a name, is plain text.
func indexUnquoted(text string, wanted byte) int {
	for i := 0; i < len(text); i = afterQuote(text, i) {
		if text[i] == wanted {
			return i
		}
	}
	return -1
}

// afterQuote is the position after byte i, or after the quoted text that it opens.
func afterQuote(text string, i int) int {
	if c := text[i]; c == '"' || c == '\'' {
		return i + 2 + strings.IndexByte(text[i+1:], c)
	}
	return i + 1
}

func unquote(text string) string {
	if len(text) > 1 && afterQuote(text, 0) == len(text) {
		return text[1 : len(text)-1]
	}
	return text
}
