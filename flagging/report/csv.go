package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// Table names one of the tables that can be had as CSV. Columns may be added at the end of each.
type Table string

// The tables.
const (
	StationTable  Table = "stations"
	SubbandTable  Table = "subbands"
	ProductTable  Table = "products"
	IncidentTable Table = "incidents"
)

const accountColumns = "expected,good,missing,invalid,overrun,gpu,rfi,operator,unknown,other,flagged_percent"

// WriteCSV writes a header, and then the rows of each run.
func (runs Runs) WriteCSV(w io.Writer, table Table) error {
	var header string
	var rows func(*Report) [][]string
	switch table {
	case StationTable:
		header, rows = "station,"+accountColumns+",late,repeated,reordered,invalid_packets,junk_bytes", stationCSV
	case SubbandTable:
		header, rows = "subband,lane,frequency_hz,"+accountColumns, subbandCSV
	case ProductTable:
		header, rows = "product,output,expected,lost", productCSV
	case IncidentTable:
		header = "kind,cause,start,end,wall_clock,count,stations,lanes,subbands,samples,percent,summary,action,advice"
		rows = incidentCSV
	default:
		return fmt.Errorf("%q is not a table: choose stations, subbands, products or incidents", table)
	}
	all := [][]string{strings.Split("folder,run,"+header, ",")}
	for _, r := range runs {
		for _, row := range rows(r) {
			all = append(all, append([]string{inert(r.Folder), inert(r.Name)}, row...))
		}
	}
	return csv.NewWriter(w).WriteAll(all)
}

// inert keeps a spreadsheet from taking a text for a formula. One that splits at semicolons, as many do, would start
// a cell after each, so those places are guarded too.
func inert(text string) string {
	parts := strings.Split(printable(text), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, " \u00a0\u3000\""), "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func integers(values ...int64) (cells []string) {
	for _, v := range values {
		cells = append(cells, strconv.FormatInt(v, 10))
	}
	return cells
}

func decimal(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

func accountCells(expected, good int64, flagged map[flagging.Cause]int64) []string {
	cells, other := integers(expected, good), expected-good
	for _, cause := range []flagging.Cause{
		flagging.Missing, flagging.Invalid, flagging.Overrun, flagging.GPU, flagging.RFI, flagging.Operator,
		flagging.Unknown,
	} {
		cells, other = append(cells, integers(flagged[cause])...), other-flagged[cause]
	}
	return append(cells, integers(other)[0], decimal(100*float64(sum(flagged))/float64(max(1, expected))))
}

func stationCSV(r *Report) (rows [][]string) {
	for _, s := range r.Stations {
		p := s.Packets
		rows = append(rows, slices.Concat([]string{inert(s.Name)}, accountCells(s.Expected, s.Good, s.Flagged),
			integers(p.Late, p.Repeated, p.Reordered, p.Invalid, p.JunkBytes)))
	}
	return rows
}

func subbandCSV(r *Report) (rows [][]string) {
	for _, s := range r.Subbands {
		row := append(integers(int64(s.Subband), int64(s.Lane)), "")
		if s.FrequencyHz != 0 {
			row[2] = decimal(s.FrequencyHz)
		}
		rows = append(rows, append(row, accountCells(s.Expected, s.Good, s.Flagged)...))
	}
	return rows
}

func productCSV(r *Report) (rows [][]string) {
	for _, p := range r.Products {
		rows = append(rows, append([]string{inert(p.Name), ""}, integers(p.Expected, p.Lost)...))
		for _, output := range slices.Sorted(maps.Keys(p.Output)) {
			rows = append(rows, append([]string{inert(p.Name), inert(output)}, integers(p.Expected, p.Output[output])...))
		}
	}
	return rows
}

func incidentCSV(r *Report) (rows [][]string) {
	stamp := func(t *time.Time) string {
		if t == nil {
			return ""
		}
		return t.UTC().Format(time.RFC3339Nano)
	}
	for _, in := range r.Incidents {
		rows = append(rows, []string{
			string(in.Kind), inert(string(in.Cause)), stamp(in.Start), stamp(in.End), strconv.FormatBool(in.WallClock),
			integers(in.Count)[0], inert(strings.Join(in.Stations, ", ")), strings.Join(runs(in.Lanes), ", "),
			strings.Join(runs(in.Subbands), ", "), integers(in.Samples)[0], decimal(in.Percent),
			inert(in.Summary), inert(in.Action), inert(in.Advice),
		})
	}
	return rows
}
