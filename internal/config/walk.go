package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// walk visits every value that is written, with its key path and its field's tag.
func walk(v reflect.Value, key string, tag reflect.StructTag, visit func(string, reflect.StructTag, reflect.Value)) {
	switch {
	case v.Kind() == reflect.Pointer:
		if !v.IsNil() {
			walk(v.Elem(), key, tag, visit)
		}
	case isScalar(v.Type()):
		visit(key, tag, v)
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		for i := range v.Len() {
			walk(v.Index(i), fmt.Sprintf("%s[%d]", key, i), tag, visit)
		}
	case v.Kind() == reflect.Map:
		for _, m := range members(v) {
			walk(m.value, key+"."+m.key, tag, visit)
		}
	default:
		for _, f := range keyFields(v.Type()) {
			walk(v.FieldByIndex(f.Index), strings.TrimPrefix(key+"."+f.Tag.Get("key"), "."), f.Tag, visit)
		}
	}
}

// Inputs lists, once each, the paths that a replay reads.
func (c *Config) Inputs() (paths []string) {
	walk(reflect.ValueOf(c), "", "", func(key string, tag reflect.StructTag, v reflect.Value) {
		if tag.Get("path") != "" && v.String() != "" && !strings.HasPrefix(key, "control.") {
			paths = append(paths, v.String())
		}
	})
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Difference is the first key, other than some and those below them, that has another value in an earlier config,
// in words. It is empty if there is none.
func (c *Config) Difference(earlier *Config, ignored ...string) string {
	var keys []string
	values := func(c *Config) map[string]string {
		texts := map[string]string{}
		walk(reflect.ValueOf(c), "", "", func(key string, _ reflect.StructTag, v reflect.Value) {
			if top, _, _ := strings.Cut(strings.ReplaceAll(key, "[", "."), "."); !slices.Contains(ignored, top) {
				texts[key], _ = encodeScalar(v) // what was loaded can be written
				keys = append(keys, key)
			}
		})
		return texts
	}
	now, then := values(c), values(earlier)
	for _, key := range keys {
		if now[key] != then[key] {
			return fmt.Sprintf("%s is %s, and was %s", key, cmp.Or(now[key], "unset"), cmp.Or(then[key], "unset"))
		}
	}
	return ""
}

// LoadIf is Load for YAML that another program wrote. It first asks whether each of the config's inputs may be read.
func LoadIf(path string, allowed func(path string) error) (*Config, error) {
	text, err := ReadText(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	c := Default()
	c.file = path
	d := decoder{dir: filepath.Dir(path), origins: c.origins}
	if err := d.document(reflect.ValueOf(c).Elem(), []byte(text), origin{file: path}); err != nil {
		return nil, err
	}
	for _, input := range c.Inputs() {
		if err := allowed(input); err != nil {
			return nil, err
		}
	}
	return c.finish(nil)
}
