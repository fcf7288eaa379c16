package config

import (
	"encoding/base64"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type nodeKind int

const (
	nullNode nodeKind = iota
	scalarNode
	listNode
	mapNode
)

// node is a YAML value with aliases and merges resolved. A scalar stays as it was written: only the field that
// receives it knows whether 010 is a name or a mistake.
type node struct {
	kind    nodeKind
	at      origin
	text    string
	items   []*node
	entries []entry
}

type entry struct {
	key   string
	at    origin
	value *node
}

func (n *node) String() string {
	return [...]string{nullNode: "nothing", scalarNode: quote(n.text), listNode: "a list", mapNode: "keys"}[n.kind]
}

// parse reads one YAML document. Text without one gives a null node.
func parse(text string, at origin) (root *node, err error) {
	defer func() {
		// The parser panics on some malformed text, which is still the user's mistake to mend.
		if p := recover(); p != nil {
			root, err = nil, at.errorf("", "is not valid YAML (%v); check its brackets, quotes and tags", p)
		}
	}()
	b := builder{at: at, anchors: map[string]anchor{}, notUTF8: !utf8.ValidString(text)}
	if text, err = tidy(text, at); err != nil {
		return nil, err
	}
	// Counted on the text, since four million tokens would take seconds to make.
	marks := 0
	for _, mark := range []string{"[", "]", "{", "}", ",", "- ", "? ", ": ", "\n"} {
		marks += strings.Count(text, mark)
	}
	if marks > maxValues {
		return nil, at.errorf("", "holds more than %d items; write long lists as ranges", maxValues)
	}
	tokens := rejoinPorts(lexer.Tokenize(text + "\n"))
	if err := b.checkShape(tokens); err != nil {
		return nil, err
	}
	if err := b.checkOneDocument(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		message := err.Error()
		if syntax, ok := errors.AsType[yaml.Error](err); ok {
			at, message = b.origin(syntax.GetToken()), syntax.GetMessage()
		}
		hint := "check the indentation, brackets and quotes here and just above"
		if strings.ContainsRune(text, '\u00a0') {
			hint = "replace the no-break spaces (U+00A0) in the text with plain spaces"
		}
		return nil, at.errorf("", "not valid YAML: %s; %s", shorten(message), hint)
	}
	for _, doc := range file.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			return b.build(doc.Body, "")
		}
	}
	return b.build(nil, "")
}

// rejoinPorts mends {sources: [udp://HOST:PORT]}, which the lexer splits at the second colon as if HOST were a key.
func rejoinPorts(tokens token.Tokens) (mended token.Tokens) {
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		if t.Type == token.StringType && strings.Contains(t.Value, "://") && i+2 < len(tokens) &&
			tokens[i+1].Type == token.MappingValueType && strings.IndexAny(tokens[i+2].Origin, "0123456789") == 0 {
			t.Value, t.Origin = t.Value+":"+tokens[i+2].Value, t.Origin+":"+tokens[i+2].Origin
			i += 2
		}
		mended.Add(t)
	}
	return mended
}

// builder turns the parser's tree into nodes.
type builder struct {
	at      origin
	anchors map[string]anchor
	size    extent // so far, with aliases expanded
	notUTF8 bool
}

type extent struct{ values, bytes int }

type anchor struct {
	value *node
	size  extent
}

func (b *builder) origin(t *token.Token) origin {
	if t == nil || t.Position == nil {
		return b.at
	}
	return b.at.onLine(t.Position.Line)
}

func (b *builder) build(from ast.Node, path string) (*node, error) {
	if from == nil {
		return &node{at: b.at}, nil
	}
	n := &node{at: b.origin(from.GetToken())}
	b.size.values++
	switch from := from.(type) {
	case *ast.NullNode:
		return n, nil
	case *ast.AnchorNode:
		before := b.size
		value, err := b.build(from.Value, path)
		size := extent{b.size.values - before.values, b.size.bytes - before.bytes}
		b.anchors[from.Name.GetToken().Value] = anchor{value, size}
		return value, err
	case *ast.AliasNode:
		return b.alias(from.Value.GetToken().Value, n.at, path)
	case *ast.TagNode:
		return b.tagged(from, path)
	case *ast.MappingKeyNode:
		return b.build(from.Value, path)
	case *ast.MappingNode:
		return n, b.mapping(n, from.Values, path)
	case *ast.MappingValueNode:
		return n, b.mapping(n, []*ast.MappingValueNode{from}, path)
	case *ast.SequenceNode:
		n.kind = listNode
		for i, value := range from.Values {
			item, err := b.build(value, indexPath(path, i))
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
		return n, nil
	case *ast.LiteralNode:
		n.text = from.Value.Value
	default:
		n.text = from.GetToken().Value
	}
	n.kind = scalarNode
	b.size.bytes += len(n.text)
	if b.notUTF8 && strings.ContainsRune(n.text, utf8.RuneError) {
		return nil, n.at.errorf(path, "%s is in an unknown encoding; save it as UTF-8", n)
	}
	return n, nil
}

func (b *builder) alias(name string, at origin, path string) (*node, error) {
	a, ok := b.anchors[name]
	if !ok {
		return nil, at.errorf(path, "no anchor &%s is complete before this alias; quote text that starts with *",
			shorten(name))
	}
	b.size = extent{b.size.values + a.size.values, b.size.bytes + a.size.bytes}
	if b.size.values > maxValues || b.size.bytes > maxFileBytes {
		return nil, at.errorf(path, "aliases expand past the limit of %d items or %d MiB", maxValues, maxFileBytes>>20)
	}
	n := *a.value
	n.at = at
	return &n, nil
}

func (b *builder) tagged(from *ast.TagNode, path string) (*node, error) {
	n, err := b.build(from.Value, path)
	if err != nil {
		return nil, err
	}
	switch tag := from.Start.Value; tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!seq", "!!map":
		return n, nil
	case "!!binary": // how WriteYAML keeps a file name that is not UTF-8
		data, err := base64.StdEncoding.DecodeString(n.text)
		if err != nil || n.kind != scalarNode {
			return nil, n.at.errorf(path, "!!binary needs base64 text, not %s", n)
		}
		return &node{kind: scalarNode, at: n.at, text: string(data)}, nil
	default:
		return nil, b.origin(from.Start).errorf(path, "unknown tag %s; quote text that starts with !", quote(tag))
	}
}

// mapping fills n. Its own keys win over merged ones, and an earlier merge over a later one.
func (b *builder) mapping(n *node, pairs []*ast.MappingValueNode, path string) error {
	n.kind = mapNode
	seen := map[string]bool{}
	var merged []*node
	for _, pair := range pairs {
		key, err := b.build(pair.Key, path)
		if err != nil {
			return err
		}
		if key.kind != scalarNode {
			return key.at.errorf(path, "a key must be a word, not %s", key)
		}
		value, err := b.build(pair.Value, childPath(path, shorten(key.text)))
		if err != nil {
			return err
		}
		switch {
		case seen[key.text]:
			return key.at.errorf(childPath(path, shorten(key.text)), "is given twice; remove one, or join the two")
		case key.text != "<<":
			n.entries = append(n.entries, entry{key.text, key.at, value})
		case value.kind == listNode:
			merged = value.items
		default:
			merged = []*node{value}
		}
		seen[key.text] = true
	}
	for _, m := range merged {
		if m.kind != mapNode {
			return m.at.errorf(path, "<< merges keys, as in <<: *anchor, but found %s", m)
		}
		for _, e := range m.entries {
			if !seen[e.key] {
				seen[e.key] = true
				n.entries = append(n.entries, e)
			}
		}
	}
	return nil
}
