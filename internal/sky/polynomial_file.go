package sky

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxOrder        = 12
	maxRowBytes     = 4096
	maxRowSeconds   = 366 * daySeconds
	maxDelaySeconds = 10 // far beyond the Moon: a larger delay is in the wrong unit
	rowLayout       = "station, start (UTC), duration_s, c0, c1 and so on"
)

var (
	bareDate        = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
	trailingComment = regexp.MustCompile(`\s#.*`)
)

// ReadPolynomials reads rows of station, start, duration and coefficients, as docs/geometry.md describes.
func ReadPolynomials(path string) (*Polynomials, error) { return readText(path, parsePolynomials) }

func parsePolynomials(text string) (*Polynomials, error) {
	p := &Polynomials{rows: map[string][]delayRow{}}
	first := true
	for number, line := range contentLines(text) {
		fields, err := splitRow(line)
		if err == nil && len(fields) > 0 {
			if !first || !isHeader(fields) {
				err = p.add(number, fields)
			}
			first = false
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(p.stations) == 0 {
		return nil, errors.New("there are no delay polynomials; write rows of " + rowLayout)
	}
	for _, station := range p.stations {
		rows := p.rows[station]
		slices.SortStableFunc(rows, func(a, b delayRow) int { return a.start.Compare(b.start) })
		for i, row := range rows[1:] {
			if overlap := rows[i].end.Sub(row.start); overlap > joinTolerance {
				return nil, fmt.Errorf("line %d: station %.40q starts %v before its row on line %d ends; "+
					"shorten or remove one of them", row.line, station, overlap, rows[i].line)
			}
		}
	}
	return p, nil
}

// splitRow parts a line at semicolons, or else commas, or else white space.
func splitRow(line string) ([]string, error) {
	if len(line) > maxRowBytes {
		return nil, fmt.Errorf("the row is over %d bytes long; write a line for each %s", maxRowBytes, rowLayout)
	}
	line = trailingComment.ReplaceAllString(line, "")
	if !strings.ContainsAny(line, ",;") {
		fields := strings.Fields(line)
		if len(fields) > 2 && bareDate.MatchString(fields[1]) && strings.Contains(fields[2], ":") {
			fields = slices.Replace(fields, 1, 3, fields[1]+"T"+fields[2])
		}
		return fields, nil
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.TrimLeadingSpace = true
	if strings.Contains(line, ";") {
		reader.Comma = ';'
	}
	fields, err := reader.Read()
	if err != nil {
		return nil, errors.New("a quotation mark is out of place; quote whole fields or none")
	}
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
		if i > 0 && reader.Comma == ';' { // spreadsheets that write semicolons write decimal commas
			fields[i] = strings.Replace(fields[i], ",", ".", 1)
		}
	}
	for len(fields) > 0 && fields[len(fields)-1] == "" { // and they pad short rows
		fields = fields[:len(fields)-1]
	}
	return fields, nil
}

// isHeader wants words in every column after the station's, so that a damaged first row is never skipped as one.
func isHeader(fields []string) bool {
	return len(fields) > 1 && !slices.ContainsFunc(fields[1:], func(field string) bool {
		return strings.IndexAny(strings.TrimLeft(field, "+-."), "0123456789") == 0
	})
}

func (p *Polynomials) add(line int, fields []string) error {
	switch order := len(fields) - 4; {
	case order < 0:
		return fmt.Errorf("the row has only %d fields; write %s", len(fields), rowLayout)
	case order > maxOrder:
		return fmt.Errorf("the polynomial has order %d, over the limit of %d; use shorter rows", order, maxOrder)
	case fields[0] == "":
		return errors.New("the station has no name; write " + rowLayout)
	}
	start, err := parseUTC(fields[1])
	if err != nil {
		return err
	}
	seconds, err := strconv.ParseFloat(fields[2], 64)
	if err != nil || !(seconds > 2*joinTolerance.Seconds() && seconds <= maxRowSeconds) {
		return fmt.Errorf("the duration is %.40q; give seconds, above %g and up to a year",
			fields[2], 2*joinTolerance.Seconds())
	}
	row := delayRow{line: line, start: start, end: start.Add(time.Duration(math.Round(seconds * 1e9)))}
	for power, field := range fields[3:] {
		// Fortran writes its exponents with a D.
		c, err := strconv.ParseFloat(strings.Replace(strings.ToLower(field), "d", "e", 1), 64)
		if err != nil || math.IsNaN(c) || math.IsInf(c, 0) {
			return fmt.Errorf("c%d is %.40q; give a finite number", power, field)
		}
		row.delay = append(row.delay, c)
	}
	largest := row.delay.bound(seconds)
	if !(largest <= maxDelaySeconds) {
		return fmt.Errorf("the delay reaches %.3g s, over the limit of %d s; give coefficients in seconds, not "+
			"microseconds, and in powers of seconds since the row's start", largest, maxDelaySeconds)
	}
	p.maxDelay, p.maxRate = max(p.maxDelay, largest), max(p.maxRate, row.delay.derivative().bound(seconds))
	station := fields[0]
	if p.rows[station] == nil {
		p.stations = append(p.stations, station)
	}
	p.rows[station] = append(p.rows[station], row)
	return nil
}

func parseUTC(text string) (time.Time, error) {
	joined := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, joined); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("the start is %.40q; give a UTC time like 2023-08-14T05:30:00Z", text)
}
