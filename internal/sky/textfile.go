package sky

import (
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
)

const maxFileBytes = 64 << 20

// readText parses a whole text file, and puts its name on any error.
func readText[T any](path string, parse func(string) (*T, error)) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB; keep only the rows for this observation",
			path, maxFileBytes>>20)
	}
	text := string(raw)
	if strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("%s is not plain text; unpack it if it is compressed, or save it as UTF-8", path)
	}
	parsed, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

// contentLines yields the lines that are neither blank nor comments, with their numbers. Indents are kept.
func contentLines(text string) iter.Seq2[int, string] {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.SplitSeq(text, "\n") {
			number++
			if content := strings.TrimSpace(line); content != "" && content[0] != '#' && !yield(number, line) {
				return
			}
		}
	}
}
