package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rivo/uniseg"
)

// printable escapes whatever a terminal would act on or hide, such as control characters and changes of direction.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// percent shows 0% only for nothing and 100% only for all. It takes both parts, since the smaller one can vanish
// in a floating-point total.
func percent(part, rest float64) string {
	switch {
	case part == 0 && rest == 0:
		return "-"
	case part == 0:
		return "0%"
	case rest == 0:
		return "100%"
	}
	const maxDecimals = 6
	smaller := 100 * min(part, rest) / (part + rest)
	switch {
	case smaller >= math.Pow10(-maxDecimals):
		decimals := min(maxDecimals, max(2, 1-int(math.Floor(math.Log10(smaller)))))
		return strconv.FormatFloat(100*part/(part+rest), 'f', decimals, 64) + "%"
	case part < rest:
		return "<0.000001%"
	default:
		return ">99.999999%"
	}
}

func share(part, whole int64) string { return percent(float64(part), float64(whole-part)) }

// count groups digits in threes.
func count(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000") }

// period leaves out a date that it has given, and gives microseconds where milliseconds would hide the length.
func period(from, to time.Time) string {
	layout := "15:04:05.000"
	if d := to.Sub(from); d > 0 && d < 10*time.Millisecond {
		layout += "000"
	}
	from, to = from.UTC(), to.UTC()
	first := from.Format(time.DateOnly + " " + layout)
	switch {
	case from.Equal(to):
		return first
	case from.Format(time.DateOnly) == to.Format(time.DateOnly):
		return first + " to " + to.Format(layout)
	}
	return first + " to " + to.Format(time.DateOnly+" "+layout)
}

// lasting keeps four digits or so.
func lasting(d time.Duration) string {
	unit := time.Nanosecond
	for unit < time.Second && d >= 10000*unit {
		unit *= 10
	}
	if d >= time.Minute {
		unit = time.Second
	}
	return d.Round(unit).String()
}

// few lists the first items, and counts the rest.
func few(items []string, most int) string {
	if len(items) > most {
		return strings.Join(items[:most-1], ", ") + " and " + count(int64(len(items)-most+1)) + " more"
	}
	return strings.Join(items, ", ")
}

// runs writes sorted numbers as a config does: 3, 5..9.
func runs(numbers []int) (items []string) {
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		item := strconv.Itoa(numbers[0])
		if n > 1 {
			item += ".." + strconv.Itoa(numbers[n-1])
		}
		items, numbers = append(items, item), numbers[n:]
	}
	return items
}

func spans(numbers []int) string { return few(runs(numbers), 8) }

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

// page collects a report's text. Everything on it passes through printable.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) {
	p.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

// wrapped breaks a text between words, and lines it up after the label.
func (p *page) wrapped(label, text string) {
	const columns = 110
	line := ""
	for word := range strings.SplitSeq(printable(text), " ") {
		switch {
		case line == "":
			line = word
		case len(label)+uniseg.StringWidth(line+" "+word) <= columns:
			line += " " + word
		default:
			p.linef("%s%s", label, line)
			label, line = strings.Repeat(" ", len(label)), word
		}
	}
	if line != "" {
		p.linef("%s%s", label, line)
	}
}

func (p *page) heading(title string) {
	p.WriteString("\n")
	p.linef("%s", title)
}

// table aligns the first column to the left and the others to the right.
func (p *page) table(rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(printable(cell)))
		}
	}
	for _, row := range rows {
		cells := slices.Clone(row)
		for i, cell := range cells {
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(printable(cell)))
			if i == 0 {
				cells[i] = cell + padding
			} else {
				cells[i] = padding + cell
			}
		}
		p.linef("  %s", strings.TrimRight(strings.Join(cells, "  "), " "))
	}
}

// list shows the first items of a long list, and says where the others are.
func list[T any](p *page, items []T, show func(T)) {
	for _, item := range items[:min(len(items), maxListed)] {
		show(item)
	}
	if len(items) > maxListed {
		p.linef("  ... and %s more; the JSON report has them all", count(int64(len(items)-maxListed)))
	}
}
