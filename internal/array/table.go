package array

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
)

const (
	maxTableBytes = 32 << 20
	separators    = "\t;|, " // the comma comes late, since it may also be the decimal mark
)

var (
	plainNumber   = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	groupedNumber = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)
)

// line is one that is neither empty nor a comment.
type line struct {
	number int
	text   string
}

func (l line) errorf(err error) error { return fmt.Errorf("line %d: %w", l.number, err) }

// parseFile gives parse the lines of a text file, and puts its name on any error.
func parseFile(path string, parse func([]line) error) error {
	text, err := config.ReadText(path, maxTableBytes)
	if err != nil {
		return err
	}
	if err := parse(splitLines(text)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func splitLines(text string) (lines []line) {
	number := 0
	for text := range strings.SplitSeq(text, "\n") {
		number++
		content := strings.Trim(text, separators+"\"\x1a\u00a0")
		if content != "" && content[0] != '#' && !strings.HasPrefix(content, "sep=") {
			lines = append(lines, line{number, text})
		}
	}
	return lines
}

// fields splits a line, and trims each part. Spaces separate in runs.
func (l line) fields(separator rune) ([]string, error) {
	if separator == ' ' {
		return strings.Fields(l.text), nil
	}
	var fields []string
	if strings.Contains(l.text, `"`) {
		r := csv.NewReader(strings.NewReader(strings.Trim(l.text, " ")))
		r.Comma, r.TrimLeadingSpace = separator, separator != '\t'
		var err error
		if fields, err = r.Read(); err != nil {
			return nil, errors.New("its quotes do not pair up")
		}
	} else {
		fields = strings.Split(l.text, string(separator))
	}
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	return fields, nil
}

// parseNumber also reads a decimal comma. Spreadsheets that separate by semicolons always mean that by it.
func parseNumber(text string, separator rune) (float64, error) {
	plain := strings.ReplaceAll(text, "\u2212", "-")
	if separator != ';' && groupedNumber.MatchString(plain) {
		return 0, fmt.Errorf("the comma in %q could mark decimals or thousands; write a point, or nothing", text)
	}
	plain = strings.Replace(plain, ",", ".", 1)
	value, err := strconv.ParseFloat(plain, 64)
	if err != nil || math.IsInf(value, 0) || !plainNumber.MatchString(plain) {
		return 0, fmt.Errorf("%.80q is not a finite number, such as 1.5 or 2e-3", text)
	}
	return value, nil
}
