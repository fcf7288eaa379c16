package config

import (
	"encoding"
	"encoding/base64"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// WriteYAML writes the resolved config, defaults included. Loading the result, from any folder, gives the same values.
func (c *Config) WriteYAML(w io.Writer) error {
	lines, _, err := encode(reflect.ValueOf(c).Elem())
	if err == nil {
		_, err = fmt.Fprintf(w, "version: %d\n%s\n", Version, strings.Join(lines, "\n"))
	}
	if err != nil {
		return fmt.Errorf("writing the config: %w", err)
	}
	return nil
}

// encode gives v as lines of YAML. If inline, there is one, and it can follow a key.
func encode(v reflect.Value) (lines []string, inline bool, err error) {
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return []string{"null"}, true, nil
	case v.Kind() == reflect.Pointer:
		return encode(v.Elem())
	case isScalar(v.Type()):
		text, err := encodeScalar(v)
		return []string{text}, true, err
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		return encodeList(v)
	}
	for _, m := range members(v) {
		value, inline, err := encode(m.value)
		if err != nil {
			return nil, false, err
		}
		if inline {
			lines = append(lines, m.key+": "+value[0])
		} else {
			lines = appendIndented(append(lines, m.key+":"), "  ", value)
		}
	}
	if len(lines) == 0 {
		return []string{"{}"}, true, nil
	}
	return lines, false, nil
}

type keyValue struct {
	key   string
	value reflect.Value
}

// members lists what to write of a struct or map, leaving out keys that are unset and have no default.
func members(v reflect.Value) (all []keyValue) {
	if v.Kind() == reflect.Map {
		for key, value := range v.Seq2() {
			all = append(all, keyValue{encodeText(key.String()), value})
		}
		slices.SortFunc(all, func(a, b keyValue) int { return strings.Compare(a.key, b.key) })
		return all
	}
	for _, f := range keyFields(v.Type()) {
		value := v.FieldByIndex(f.Index)
		isSection := f.Type.Kind() == reflect.Struct && !isScalar(f.Type)
		if !value.IsZero() || f.Tag.Get("default") != "" || isSection {
			all = append(all, keyValue{f.Tag.Get("key"), value})
		}
	}
	return all
}

func encodeList(v reflect.Value) (lines []string, inline bool, err error) {
	var items []string
	for i := range v.Len() {
		item, inline, err := encode(v.Index(i))
		if err != nil {
			return nil, false, err
		}
		if inline {
			items = append(items, item[0])
		}
		lines = appendIndented(lines, "- ", item)
	}
	if flow := "[" + strings.Join(items, ", ") + "]"; len(items) == v.Len() && len(flow) <= 80 {
		return []string{flow}, true, nil
	}
	return lines, false, nil
}

func appendIndented(lines []string, first string, more []string) []string {
	for _, line := range more {
		lines, first = append(lines, first+line), "  "
	}
	return lines
}

func encodeScalar(v reflect.Value) (string, error) {
	p := reflect.New(v.Type()) // so that methods with pointer receivers are found
	p.Elem().Set(v)
	switch p := p.Interface().(type) {
	case *IntList:
		return p.String(), nil
	case *time.Duration:
		return strings.ReplaceAll(p.String(), "\u00b5", "u"), nil
	case encoding.TextMarshaler:
		text, err := p.MarshalText()
		return encodeText(string(text)), err
	}
	switch {
	case v.Kind() == reflect.String:
		return encodeText(v.String()), nil
	case v.CanFloat() && len(strconv.FormatFloat(v.Float(), 'f', -1, 64)) < 30:
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits()), nil
	default:
		return fmt.Sprint(v), nil
	}
}

var (
	plainText    = regexp.MustCompile(`^[A-Za-z/][\w/.-]*$`)
	reservedText = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// encodeText quotes whatever any YAML reader might take for something other than this text.
func encodeText(s string) string {
	switch {
	case !utf8.ValidString(s):
		return `!!binary "` + base64.StdEncoding.EncodeToString([]byte(s)) + `"`
	case plainText.MatchString(s) && !reservedText.MatchString(s):
		return s
	default:
		return strconv.Quote(s) // for valid UTF-8, Go's escapes are a subset of YAML's
	}
}
