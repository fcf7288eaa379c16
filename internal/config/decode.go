package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// decoder stores nodes in tagged structs, and notes where each value came from.
type decoder struct {
	dir     string // what relative paths start from; empty for the working directory
	origins map[string]origin
}

// keyFields lists the fields of a struct that are config keys.
func keyFields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return f.Tag.Get("key") == ""
	})
}

// reset gives v its zero value, and the keys inside it their defaults.
func reset(v reflect.Value) {
	v.SetZero()
	if v.Kind() != reflect.Struct {
		return
	}
	for _, f := range keyFields(v.Type()) {
		field := v.FieldByIndex(f.Index)
		reset(field)
		if text, ok := f.Tag.Lookup("default"); ok {
			d := decoder{origins: map[string]origin{}}
			if err := d.decode(field, &node{kind: scalarNode, text: text}, f.Name, f.Tag); err != nil {
				panic(fmt.Sprintf("config: bad default tag: %v", err))
			}
		}
	}
}

// allocate returns what pointer p points to, making it first if need be.
func allocate(p reflect.Value) reflect.Value {
	if p.IsNil() {
		p.Set(reflect.New(p.Type().Elem()))
		reset(p.Elem())
	}
	return p.Elem()
}

// decode stores n in v. Keys are laid over those already there; anything else is replaced.
func (d *decoder) decode(v reflect.Value, n *node, path string, tag reflect.StructTag) error {
	d.origins[path] = n.at
	if list, ok := v.Addr().Interface().(*IntList); ok && n.kind == listNode {
		return d.intList(list, n, path)
	}
	switch {
	case v.Kind() == reflect.Pointer && n.kind == nullNode:
		v.SetZero()
		return nil
	case v.Kind() == reflect.Pointer:
		return d.decode(allocate(v), n, path, tag)
	case isScalar(v.Type()):
		return d.scalar(v, n, path, tag)
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		return d.list(v, n, path, tag)
	case n.kind != mapNode && n.kind != nullNode:
		return n.at.errorf(path, "found %s where keys are wanted; write KEY: VALUE, with a space after the colon%s",
			n, keysHint(v.Type()))
	}
	for _, e := range n.entries {
		err := member(v, e.key, e.at, path, tag, func(v reflect.Value, path string, tag reflect.StructTag) error {
			err := d.decode(v, e.value, path, tag)
			d.origins[path] = e.at
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type visitor func(v reflect.Value, path string, tag reflect.StructTag) error

// member lets visit change the value under key in the struct or map v.
func member(v reflect.Value, key string, at origin, path string, tag reflect.StructTag, visit visitor) error {
	if v.Kind() == reflect.Struct {
		for _, f := range keyFields(v.Type()) {
			if f.Tag.Get("key") == key {
				return visit(v.FieldByIndex(f.Index), childPath(path, key), f.Tag)
			}
		}
		return at.errorf(path, "unknown key %s%s", quote(key), suggestKey(key, v.Type()))
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	k, value := reflect.ValueOf(key).Convert(v.Type().Key()), reflect.New(v.Type().Elem()).Elem()
	reset(value)
	if old := v.MapIndex(k); old.IsValid() {
		value.Set(old)
	}
	err := visit(value, childPath(path, key), tag)
	v.SetMapIndex(k, value)
	return err
}

// forget drops the origins of a list's elements, so that an error never names a line that was overridden.
func (d *decoder) forget(list reflect.Value, path string) {
	if list.Len() == 0 || list.IsZero() {
		return
	}
	prefix := path + "["
	for key := range d.origins {
		if strings.HasPrefix(key, prefix) {
			delete(d.origins, key)
		}
	}
}

func (d *decoder) list(v reflect.Value, n *node, path string, tag reflect.StructTag) error {
	items := n.items
	switch {
	case n.kind == scalarNode && v.Type().Elem().Kind() == reflect.String:
		items = []*node{n}
	case n.kind == scalarNode && tag.Get("spread") != "":
		items = slices.Repeat([]*node{n}, v.Len())
	case n.kind != listNode:
		return n.at.errorf(path, "found %s where a list is wanted; write [a, b], or start each item with \"- \"", n)
	}
	if err := checkLength(len(items), tag); err != nil {
		return n.at.errorf(path, "%w", err)
	}
	if v.Kind() == reflect.Array && len(items) != v.Len() {
		return n.at.errorf(path, "has %d values, but needs exactly %d", len(items), v.Len())
	}
	d.forget(v, path)
	v.SetZero()
	if v.Kind() == reflect.Slice {
		v.Grow(len(items))
		v.SetLen(len(items))
	}
	for i, item := range items {
		reset(v.Index(i))
		if err := d.decode(v.Index(i), item, indexPath(path, i), tag); err != nil {
			return err
		}
	}
	return nil
}

func checkLength(length int, tag reflect.StructTag) error {
	if most, err := strconv.Atoi(tag.Get("most")); err == nil && length > most {
		return fmt.Errorf("has %d items; the limit is %d", length, most)
	}
	return nil
}

func (d *decoder) intList(list *IntList, n *node, path string) error {
	d.forget(reflect.ValueOf(*list), path)
	*list = nil
	for _, item := range n.items {
		if item.kind != scalarNode {
			return item.at.errorf(path, "found %s where a number or a range (5..9) is wanted", item)
		}
		first := len(*list)
		if err := list.extend(item.text); err != nil {
			return item.at.errorf(path, "%w", err)
		}
		// Ranges are not noted number by number: there can be millions, and the key's line serves.
		if len(*list) == first+1 && item.at != n.at {
			d.origins[indexPath(path, first)] = item.at
		}
	}
	return nil
}

func (d *decoder) scalar(v reflect.Value, n *node, path string, tag reflect.StructTag) error {
	switch {
	case n.kind == nullNode && v.Kind() != reflect.String:
		return n.at.errorf(path, "has no value; give one, or remove the key")
	case n.kind == listNode, n.kind == mapNode:
		return n.at.errorf(path, "found %s where one value is wanted; quote text that holds brackets or \": \"", n)
	case v.Kind() == reflect.Slice:
		d.forget(v, path)
	}
	if err := d.store(v, n.text, tag); err != nil {
		return n.at.errorf(path, "%w", err)
	}
	return nil
}

// store reads text into v, and holds it to the tags.
func (d *decoder) store(v reflect.Value, text string, tag reflect.StructTag) (err error) {
	choices := strings.Fields(tag.Get("oneof"))
	if len(choices) > 0 {
		text = strings.ToLower(strings.TrimSpace(text))
	}
	if kind := tag.Get("path"); kind != "" {
		if text, err = resolvePath(text, d.dir, kind == "source"); err != nil {
			return err
		}
	}
	if err := setScalar(v, text); err != nil {
		return err
	}
	if len(choices) > 0 && !slices.Contains(choices, fmt.Sprint(v)) {
		hint := ""
		if near := nearest(text, choices); near != "" && v.Kind() == reflect.String {
			hint = "; did you mean " + near + "?"
		}
		return fmt.Errorf("%s is not one of %s%s", quote(text), strings.Join(choices, ", "), hint)
	}
	if least := tag.Get("min"); least != "" && magnitude(v) < bound(v.Type(), least) {
		return fmt.Errorf("%s is too small; the least is %s", quote(text), least)
	}
	if most := tag.Get("max"); most != "" && magnitude(v) > bound(v.Type(), most) {
		return fmt.Errorf("%s is too large; the limit is %s", quote(text), most)
	}
	return nil
}

func magnitude(v reflect.Value) float64 { return v.Convert(reflect.TypeFor[float64]()).Float() }

func bound(t reflect.Type, text string) float64 {
	v := reflect.New(t).Elem()
	if err := setScalar(v, text); err != nil {
		panic(fmt.Sprintf("config: bad min or max tag: %v", err))
	}
	return magnitude(v)
}
