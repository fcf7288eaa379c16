package config

import "github.com/goccy/go-yaml/token"

// The parser's time and memory grow faster than its input, so these are checked before it runs.
const (
	maxFileBytes = 4 << 20
	maxKeys      = 16384
	maxKeyBytes  = 128
	maxBrackets  = 16
	maxIndent    = 64
	maxValues    = 1 << 19 // with aliases expanded
)

// checkShape refuses what would keep the parser busy for long. Each value left out costs it a pass over all tokens,
// so list items and keys without one count towards maxKeys too.
func (b *builder) checkShape(tokens token.Tokens) error {
	var open []token.Type
	keys := 0
	for i, t := range tokens {
		indent, previous := 0, tokens[max(0, i-1)]
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, t.Type)
		case token.SequenceEndType, token.MappingEndType:
			open = open[:max(0, len(open)-1)]
		case token.SequenceEntryType, token.MappingKeyType:
			indent = t.Position.Column
			if t.Type == token.MappingKeyType || (t.Next != nil && t.Next.Position.Line != t.Position.Line) {
				keys++
			}
		case token.CollectEntryType:
			inMap := len(open) > 0 && open[len(open)-1] == token.MappingStartType
			if inMap && tokens[max(0, i-2)].Type == token.CollectEntryType {
				keys++
			}
		case token.MappingValueType:
			if keys++; len(previous.Value) > maxKeyBytes {
				return b.origin(t).errorf("", "%s is too long for a key; quote text that holds \": \"",
					quote(previous.Value))
			}
			if len(open) == 0 {
				indent = previous.Position.Column
			}
		default:
		}
		if keys > maxKeys {
			return b.origin(t).errorf("", "holds more than the limit of %d keys and empty items", maxKeys)
		}
		if len(open) > maxBrackets || indent > maxIndent {
			return b.origin(t).errorf("", "nested too deeply; the limit is %d brackets and %d columns of indentation",
				maxBrackets, maxIndent)
		}
	}
	return nil
}

// checkOneDocument works on tokens because the parser silently drops whatever follows an empty document.
func (b *builder) checkOneDocument(tokens token.Tokens) error {
	started, ended, directiveLine := false, false, 0
	for _, t := range tokens {
		switch {
		case t.Type == token.CommentType, t.Position.Line == directiveLine:
		case t.Type == token.DirectiveType && !started:
			directiveLine = t.Position.Line
		case t.Type == token.DocumentHeaderType, t.Type == token.DocumentEndType:
			started, ended = true, started
		case ended:
			return b.origin(t).errorf("", "a second YAML document; remove the --- or ... above it")
		default:
			started = true
		}
	}
	return nil
}
