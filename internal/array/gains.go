package array

import (
	"cmp"
	"errors"
	"fmt"
	"math/cmplx"
	"slices"
	"strconv"
	"strings"
)

// Outside these, powers would leave the range of float32. Zero would pass off a dead input as data.
const leastGain, greatestGain = 1e-6, 1e6

// maxGainSpread bounds the ratio of two gains, because the GPU holds a block in fp16 with one scale.
const maxGainSpread = 1000

// The columns of a gains file, in the order that they have without a header.
const (
	stationColumn = iota
	subbandColumn
	polColumn
	realColumn
	imaginaryColumn
	gainColumns
)

const gainsLayout = "station, subband, polarisation, real, imaginary"

// gains is what each input is multiplied by: [subband][station][polarisation], flat.
type gains struct {
	stations       []string
	subbands, pols int
	values         []complex128
	lines          []int32 // that gave each value, or 0
}

func newGains(stations []string, subbands, pols int) *gains {
	count := subbands * len(stations) * pols
	return &gains{stations, subbands, pols, slices.Repeat([]complex128{1}, count), make([]int32, count)}
}

func (g *gains) index(subband, station, pol int) int {
	return (subband*len(g.stations)+station)*g.pols + pol
}

// gainColumn is the column that a heading names, or -1.
func gainColumn(heading string) int {
	return slices.IndexFunc([][]string{
		{"station", "antenna"}, {"subband", "sb"}, {"polarisation", "polarization", "pol"}, {"real", "re"},
		{"imaginary", "imag", "im"},
	}, func(names []string) bool { return slices.Contains(names, strings.ToLower(heading)) })
}

// header gives each column's place if the fields are a header, and otherwise nil.
func header(fields []string) (places []int, err error) {
	places = slices.Repeat([]int{-1}, gainColumns)
	for i, field := range fields {
		if column := gainColumn(field); column >= 0 && places[column] >= 0 {
			err = fmt.Errorf("the column %q is given twice", field)
		} else if column >= 0 {
			places[column] = i
		}
	}
	if places[stationColumn] < 0 || places[realColumn] < 0 || places[imaginaryColumn] < 0 {
		return nil, nil
	}
	unknown := slices.IndexFunc(fields, func(field string) bool { return field != "" && gainColumn(field) < 0 })
	if unknown >= 0 && slices.Contains(places, -1) { // it may be the missing one, misspelt
		err = fmt.Errorf("the column %.80q is unknown; the columns are %s", fields[unknown], gainsLayout)
	}
	return places, err
}

// layout finds the header, which may stand below a title. With none, it finds the separator alone.
func layout(lines []line) (separator rune, places []int, width int, rows []line, err error) {
	const mostTitleLines = 20
	for i, l := range lines[:min(len(lines), mostTitleLines)] {
		for _, separator := range separators {
			fields, _ := l.fields(separator) // a title need not be well formed
			places, err := header(fields)
			if err != nil {
				return 0, nil, 0, nil, l.errorf(err)
			}
			if places != nil {
				return separator, places, len(fields), lines[i+1:], nil
			}
		}
	}
	for _, l := range lines[:min(len(lines), 1)] {
		for _, separator := range separators {
			if fields, _ := l.fields(separator); len(fields) >= gainColumns {
				return separator, []int{0, 1, 2, 3, 4}, gainColumns, lines, nil
			}
		}
	}
	return 0, nil, 0, nil, errors.New("found no table; it needs the columns " + gainsLayout)
}

func (g *gains) parse(lines []line) error {
	separator, places, width, rows, err := layout(lines)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return errors.New("it has no rows below its header")
	}
	for _, l := range rows {
		fields, err := l.fields(separator)
		if err != nil {
			return l.errorf(err)
		}
		if again, _ := header(fields); slices.Equal(again, places) { // as where files were joined
			continue
		}
		if len(fields) <= slices.Max(places) || strings.Join(fields[min(width, len(fields)):], "") != "" {
			return l.errorf(fmt.Errorf("it has %d values, not %d; the columns are %s", len(fields), width, gainsLayout))
		}
		var row [gainColumns]string
		for column, place := range places {
			if place >= 0 {
				row[column] = fields[place]
			}
		}
		if err := g.add(row, separator, l.number); err != nil {
			return l.errorf(err)
		}
	}
	return g.checkSpread()
}

// checkSpread counts the inputs that have no row too, whose gain is 1.
func (g *gains) checkSpread() error {
	var least, greatest int
	for i, value := range g.values {
		if size := cmplx.Abs(value); size < cmplx.Abs(g.values[least]) {
			least = i
		} else if size > cmplx.Abs(g.values[greatest]) {
			greatest = i
		}
	}
	if cmplx.Abs(g.values[greatest]) <= maxGainSpread*cmplx.Abs(g.values[least]) {
		return nil
	}
	blamed, other := greatest, least
	if g.lines[blamed] < g.lines[other] {
		blamed, other = other, blamed
	}
	where := fmt.Sprintf("on line %d", g.lines[other])
	if g.lines[other] == 0 {
		where = "of the inputs that have no row"
	}
	return fmt.Errorf("line %d: the gain's magnitude, %g, differs by more than %d times from the %g %s, and the "+
		"weaker input would lose its precision; bring them nearer, or leave the station out", g.lines[blamed],
		cmplx.Abs(g.values[blamed]), maxGainSpread, cmplx.Abs(g.values[other]), where)
}

func (g *gains) add(row [gainColumns]string, separator rune, number int) error {
	station := slices.Index(g.stations, row[stationColumn])
	if station < 0 {
		return fmt.Errorf("no station is named %.80q; use a name from stations, or remove the row", row[stationColumn])
	}
	subbands, pols := [2]int{0, g.subbands}, [2]int{0, g.pols} // from, to
	if text := row[subbandColumn]; text != "" {
		subband, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
		if err != nil || subband < 0 || subband >= g.subbands {
			return fmt.Errorf("there is no subband %.80q; give a position in the observation's list, 0 to %d, or "+
				"nothing for all", text, g.subbands-1)
		}
		subbands = [2]int{subband, subband + 1}
	}
	if text := row[polColumn]; text != "" {
		names := []string{"X", "Y"}[:g.pols]
		pol := slices.Index(names, strings.ToUpper(text))
		if pol < 0 {
			return fmt.Errorf("there is no polarisation %.80q; give %s, or nothing for all", text, strings.Join(names, " or "))
		}
		pols = [2]int{pol, pol + 1}
	}
	re, realErr := parseNumber(row[realColumn], separator)
	im, imaginaryErr := parseNumber(row[imaginaryColumn], separator)
	if err := cmp.Or(realErr, imaginaryErr); err != nil {
		return err
	}
	gain := complex(re, im)
	if size := cmplx.Abs(gain); size < leastGain || size > greatestGain {
		return fmt.Errorf("the gain's magnitude is %g, outside %g to %g; rescale the gains, or leave the station out "+
			"of the config", size, leastGain, greatestGain)
	}
	for subband := subbands[0]; subband < subbands[1]; subband++ {
		for pol := pols[0]; pol < pols[1]; pol++ {
			i := g.index(subband, station, pol)
			if g.lines[i] != 0 {
				return fmt.Errorf("line %d also gives a gain for subband %d of %s; give each input one",
					g.lines[i], subband, g.stations[station])
			}
			g.values[i], g.lines[i] = gain, int32(number)
		}
	}
	return nil
}
