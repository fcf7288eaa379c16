package config

import (
	"reflect"
	"strconv"
	"strings"
)

// set applies one key.path=value argument to the struct root.
func (d *decoder) set(root reflect.Value, arg string) error {
	at := origin{set: arg}
	key, text, ok := strings.Cut(arg, "=")
	steps := splitPath(strings.TrimSpace(key))
	if !ok || len(steps) == 0 {
		return at.errorf("", "a setting is written key.path=value, as in input.bits=8")
	}
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "#") {
		return at.errorf("", "the value is a YAML comment; quote text that starts with #")
	}
	value, err := parse(text, at)
	if err != nil {
		return err
	}
	return d.assign(root, steps, value, "", "")
}

// assign follows steps from v, and decodes value there. The index just past a list's end adds an item.
func (d *decoder) assign(v reflect.Value, steps []string, value *node, path string, tag reflect.StructTag) error {
	if len(steps) == 0 {
		return d.decode(v, value, path, tag)
	}
	next := func(v reflect.Value, path string, tag reflect.StructTag) error {
		return d.assign(v, steps[1:], value, path, tag)
	}
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil() && v.Type().Elem().Kind() == reflect.Array:
		return value.at.errorf(path, "has no value yet; set the whole list")
	case v.Kind() == reflect.Pointer:
		return d.assign(allocate(v), steps, value, path, tag)
	case v.Type() == reflect.TypeFor[IntList]():
		tag = intListLimits
	case isScalar(v.Type()):
		return value.at.errorf(path, "has no part %s; set it as a whole", quote(steps[0]))
	case v.Kind() == reflect.Struct, v.Kind() == reflect.Map:
		return member(v, steps[0], value.at, path, tag, next)
	}
	i, err := strconv.Atoi(steps[0])
	if err == nil && i == v.Len() && v.Kind() == reflect.Slice {
		if err := checkLength(i+1, tag); err != nil {
			return value.at.errorf(path, "%w", err)
		}
		v.Grow(1)
		v.SetLen(i + 1)
		reset(v.Index(i))
		d.origins[indexPath(path, i)] = value.at
	}
	if err != nil || i < 0 || i >= v.Len() {
		return value.at.errorf(path, "is a list of %d, indexed from 0; it has no item %s", v.Len(), quote(steps[0]))
	}
	return next(v.Index(i), indexPath(path, i), tag)
}
