package config

import (
	"reflect"
	"strings"
)

// keyInfo describes one key. Its path marks a list with [], as in stations[].name.
type keyInfo struct {
	path string
	tag  reflect.StructTag
}

// allKeys lists every key inside type t that takes a value or a list.
func allKeys(t reflect.Type, path string) []keyInfo {
	if isScalar(t) {
		return nil
	}
	if t.Kind() == reflect.Pointer {
		return allKeys(t.Elem(), path)
	}
	if t.Kind() != reflect.Struct {
		return allKeys(t.Elem(), path+"[]")
	}
	var keys []keyInfo
	for _, f := range keyFields(t) {
		child := childPath(path, f.Tag.Get("key"))
		inner := allKeys(f.Type, child)
		if len(inner) == 0 || f.Type.Kind() == reflect.Slice {
			keys = append(keys, keyInfo{child, f.Tag})
		}
		keys = append(keys, inner...)
	}
	return keys
}

func keyNames(t reflect.Type) []string {
	var names []string
	for _, f := range keyFields(t) {
		names = append(names, f.Tag.Get("key"))
	}
	return names
}

func keysHint(t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	return "; the keys here are " + strings.Join(keyNames(t), ", ")
}

// suggestKey gives the end of a message about a key that struct t lacks: it may be misspelt, or misplaced.
func suggestKey(key string, t reflect.Type) string {
	near := nearest(key, keyNames(t))
	if near == "" || editDistance(strings.ToLower(key), near) > 2 {
		for _, k := range allKeys(reflect.TypeFor[Config](), "") {
			if k.path == key || strings.HasSuffix(k.path, "."+key) {
				return "; did you mean " + k.path + "? Check what the key is nested under"
			}
		}
	}
	if near != "" {
		return "; did you mean " + near + "?"
	}
	return keysHint(t)
}

// nearest returns the choice that word most likely stands for, or "" if none is close.
func nearest(word string, choices []string) string {
	word = strings.ToLower(shorten(word))
	best, least := "", len(word)/3+2
	for _, choice := range choices {
		distance := editDistance(word, choice)
		if len(word) >= 3 && (strings.Contains(choice, word) || strings.HasPrefix(word, choice)) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	var before, last []int
	for i := range len(a) + 1 {
		row := make([]int, len(b)+1)
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = last[j-1]
			default:
				row[j] = 1 + min(last[j], row[j-1], last[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], before[j-2]+1)
				}
			}
		}
		before, last = last, row
	}
	return last[len(b)]
}
