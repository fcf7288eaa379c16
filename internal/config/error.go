package config

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Error is a mistake in a config or in a --set argument.
type Error struct {
	File string // empty if the mistake is not in a file
	Line int    // from 1; 0 if no line is to blame
	Set  string // the --set argument to blame, if any
	Key  string // key path, such as stations[0].name; may be empty
	Err  error  // what is wrong, and the likely fix
}

// Error gives one line that is safe to print on a terminal.
func (e *Error) Error() string {
	var parts []string
	switch {
	case e.Set != "":
		parts = append(parts, "--set "+shorten(e.Set))
	case e.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", e.File, e.Line))
	case e.File != "":
		parts = append(parts, e.File)
	}
	if e.Key != "" {
		parts = append(parts, e.Key)
	}
	var b strings.Builder
	for _, r := range strings.Join(append(parts, e.Err.Error()), ": ") {
		if isControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an *Error that names the line or --set argument that gave keyPath its value. A key that was left
// out is blamed on the nearest enclosing key. List indices are written stations[0].name or stations.0.name.
func (c *Config) Errorf(keyPath, format string, args ...any) error {
	at, path := origin{file: c.file}, ""
	for _, step := range splitPath(keyPath) {
		if i, err := strconv.Atoi(step); err == nil {
			path = indexPath(path, i)
		} else {
			path = childPath(path, step)
		}
		if o, ok := c.origins[path]; ok {
			at = o
		}
	}
	return at.errorf(path, format, args...)
}

// origin is where a value was written: a line of a file, or a --set argument.
type origin struct {
	file string
	line int
	set  string
}

func (o origin) errorf(key, format string, args ...any) error {
	return &Error{File: o.file, Line: o.line, Set: o.set, Key: key, Err: fmt.Errorf(format, args...)}
}

func (o origin) onLine(line int) origin {
	if o.set == "" {
		o.line = line
	}
	return o
}

func splitPath(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

func childPath(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func indexPath(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// isControl reports whether r could break a line or disguise the text around it.
func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// shorten keeps a message readable however long the text that it quotes, and free of passwords.
func shorten(s string) string {
	s = hideLogin(s)
	if short := fmt.Sprintf("%.80s", s); short != s {
		return short + "..."
	}
	return s
}

func quote(s string) string { return strconv.Quote(shorten(s)) }
