package config

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/skyledger/skyledger/internal/parset"
)

// Parset is what became of a LOFAR parset. docs/parsets.md describes the conversion.
type Parset struct {
	NotHonoured []Note
	Remarks     []Note // on what was filled in, or looks wrong
	// Partial says that the parset leaves sources to its site, and that no --set gave them.
	Partial bool
}

// Note is about one key of a parset.
type Note struct {
	Key    string `json:"key"`
	Line   int    `json:"line,omitempty"` // 0 if the key was left to its default
	Value  string `json:"value"`
	Reason string `json:"reason"`
}

func (n Note) String() string {
	text := shorten(n.Key)
	if n.Value != "" {
		text += " = " + shorten(n.Value)
	}
	if n.Line > 0 {
		text += fmt.Sprintf(" (line %d)", n.Line)
	}
	return (&Error{Err: fmt.Errorf("%s: %s", text, n.Reason)}).Error()
}

// Parset is nil unless the config was made from one.
func (c *Config) Parset() *Parset { return c.parset }

// converter turns a parset into the nodes that YAML would give, each with its line in the parset.
// It keeps its first error and carries on with harmless values.
type converter struct {
	set  *parset.Set
	file origin
	err  error

	result   Parset
	subbands int   // in all
	counts   []int // [pointing]: of subbands
	tracking bool  // delays are compensated
	// These run once --set has had its say.
	later []func(c *Config)
}

func (c *Config) loadParset(text, dir string, sets []string) (*Config, error) {
	v := &converter{set: parset.Parse(text), file: origin{file: c.file}}
	root := v.observation()
	if v.err != nil {
		return nil, v.err
	}
	d := decoder{dir: dir, origins: c.origins}
	if err := d.decode(reflect.ValueOf(c).Elem(), root, "", ""); err != nil {
		return nil, err
	}
	c.parset = &v.result
	if err := c.apply(sets); err != nil {
		return nil, err
	}
	for _, step := range v.later {
		step(c)
	}
	slices.SortStableFunc(v.result.NotHonoured, func(a, b Note) int { return a.Line - b.Line })
	if err := cmp.Or(v.err, c.validate()); err != nil {
		return nil, err
	}
	return c, nil
}

// wasSet reports whether --set gave a key, or a key around or inside it.
func (c *Config) wasSet(key string) bool {
	inside := func(a, b string) bool { return a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(a, b+"[") }
	for path, at := range c.origins {
		if at.set != "" && (inside(path, key) || inside(key, path)) {
			return true
		}
	}
	return false
}

func (v *converter) fail(e parset.Entry, format string, args ...any) {
	if v.err == nil {
		v.err = v.file.onLine(e.Line).errorf(shorten(e.Key), format, args...)
	}
}

func note(e parset.Entry, format string, args ...any) Note {
	return Note{Key: e.Key, Line: e.Line, Value: e.Value, Reason: fmt.Sprintf(format, args...)}
}

func (v *converter) skip(e parset.Entry, format string, args ...any) {
	v.result.NotHonoured = append(v.result.NotHonoured, note(e, format, args...))
}

func (v *converter) remark(e parset.Entry, format string, args ...any) {
	v.result.Remarks = append(v.result.Remarks, note(e, format, args...))
}

// flag goes by the first character, as LOFAR does.
func (v *converter) flag(key, fallback string) (bool, parset.Entry) {
	e := v.set.Get(key, fallback)
	if !strings.ContainsAny(e.Value[:1], "tTyY1fFnN0") {
		v.fail(e, "%s is neither true nor false", quote(e.Value))
	}
	return strings.ContainsAny(e.Value[:1], "tTyY1"), e
}

func (v *converter) real(key string) (float64, parset.Entry) {
	e := v.set.Get(key, "0")
	number, err := strconv.ParseFloat(e.Value, 64)
	if err != nil || !realNumber.MatchString(e.Value) {
		v.fail(e, "%s is not a finite number, such as 1.5 or 2e-3", quote(e.Value))
		number = 0
	}
	return number, e
}

func (v *converter) whole(key string, fallback, least, most int) (int, parset.Entry) {
	e := v.set.Get(key, strconv.Itoa(fallback))
	number, err := strconv.ParseFloat(e.Value, 64)
	if err != nil || number != math.Trunc(number) || number < float64(least) || number > float64(most) {
		v.fail(e, "%s is not a whole number from %d to %d", quote(e.Value), least, most)
		return fallback, e
	}
	return int(number), e
}

func (v *converter) items(e parset.Entry) []string {
	items, err := parset.List(e.Value)
	if err != nil {
		v.fail(e, "%w", err)
		return nil
	}
	return items
}

func (v *converter) numbers(e parset.Entry) (list IntList) {
	for _, item := range v.items(e) {
		number, err := strconv.ParseUint(item, 10, 16)
		if err != nil {
			v.fail(e, "%s is not a whole number from 0 to 65535", quote(item))
		}
		list = append(list, int(number))
	}
	return list
}

// put adds a key to the map m. Its value is a node, a list of texts, or anything that prints as one text.
func (v *converter) put(m *node, key string, from parset.Entry, value any) {
	at := v.file.onLine(from.Line)
	n := &node{kind: scalarNode, at: at}
	switch value := value.(type) {
	case *node:
		n = value
	case []string:
		n.kind = listNode
		for _, text := range value {
			n.items = append(n.items, &node{kind: scalarNode, at: at, text: text})
		}
	default:
		n.text = fmt.Sprint(value)
	}
	m.entries = append(m.entries, entry{key, at, n})
}

func (v *converter) node(kind nodeKind, from parset.Entry) *node {
	return &node{kind: kind, at: v.file.onLine(from.Line)}
}

// section adds an empty map or list to the map m.
func (v *converter) section(m *node, key string, kind nodeKind, from parset.Entry) *node {
	n := v.node(kind, from)
	v.put(m, key, from, n)
	return n
}

// item adds a map with a name to a list.
func (v *converter) item(list *node, name string, from parset.Entry) *node {
	n := v.node(mapNode, from)
	v.put(n, "name", from, name)
	list.items = append(list.items, n)
	return n
}

func radians(angle float64) string { return fmt.Sprintf("%grad", angle) }
