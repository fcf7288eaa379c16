package report

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/skyledger/skyledger/flagging"
)

// Runs is several reports, side by side.
type Runs []*Report

// WriteJSON writes one object, with the reports as its list "runs".
func (runs Runs) WriteJSON(w io.Writer) error {
	return writeJSON(w, struct {
		Version int  `json:"version"`
		Runs    Runs `json:"runs"`
	}{version, runs})
}

// WriteText writes a column for each run, and then each one's worst incidents.
func (runs Runs) WriteText(w io.Writer) error {
	const worst = 3
	var p page
	p.linef("%d runs side by side (times in UTC)", len(runs))
	if len(runs) > 0 && !runs[0].Filter.empty() {
		p.linef("  Only %s", runs[0].Filter.String())
	}
	p.table(runs.overview())
	rows := runs.stationRows()
	p.section("Samples flagged by station", rows[:min(len(rows), maxRows+1)])
	if more := len(rows) - 1 - maxRows; more > 0 {
		p.linef("  ... and %d more that lost no more than these; --csv has them all", more)
	}
	for _, r := range runs {
		p.heading(r.Folder + ": " + r.Verdict.Text)
		for i, in := range r.Incidents[:min(worst, len(r.Incidents))] {
			in.print(&p, "  "+strconv.Itoa(i+1)+". ")
		}
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (runs Runs) row(label string, cell func(*Report) string) []string {
	row := []string{label}
	for _, r := range runs {
		row = append(row, cell(r))
	}
	return row
}

func (runs Runs) overview() (rows [][]string) {
	add := func(label string, cell func(*Report) string) { rows = append(rows, runs.row(label, cell)) }
	dated := func(label string, cell func(*Report) string) {
		add(label, func(r *Report) string {
			if r.Start == nil {
				return "-"
			}
			return cell(r)
		})
	}
	add("folder", func(r *Report) string { return r.Folder })
	add("name", func(r *Report) string { return r.Name })
	add("verdict", func(r *Report) string { return string(r.Verdict.Grade) })
	add("state", func(r *Report) string {
		if r.Complete {
			return "complete"
		}
		return string(r.State) + ", incomplete"
	})
	dated("start", func(r *Report) string { return clock(*r.Start) })
	dated("length", func(r *Report) string { return lasting(r.End.Sub(*r.Start)) })
	add("stations", func(r *Report) string { return strconv.Itoa(len(r.Stations)) })
	add("incidents", func(r *Report) string { return strconv.Itoa(len(r.Incidents)) })
	add("faults", func(r *Report) string { return strconv.Itoa(len(r.Faults)) })
	add("samples flagged", func(r *Report) string { return r.totals().share() })
	causes, products := map[flagging.Cause]int64{}, []string{}
	for _, r := range runs {
		maps.Copy(causes, r.byCause())
		for _, p := range r.Products {
			products = appendNew(products, p.Name)
		}
	}
	for _, cause := range ordered(causes) {
		add("  "+string(cause), func(r *Report) string {
			n := float64(r.byCause()[cause])
			return percent(n, r.totals().expected-n)
		})
	}
	for _, name := range products {
		add("weight lost in "+name, func(r *Report) string {
			for _, p := range r.Products {
				if p.Name == name {
					return share(p.Lost, p.Expected)
				}
			}
			return "-"
		})
	}
	return rows
}

// stationRows matches stations by name. If they are many, those that lost the most in any run come first.
func (runs Runs) stationRows() [][]string {
	var names []string
	worst, shares := map[string]float64{}, map[*Report]map[string]string{}
	for _, r := range runs {
		shares[r] = map[string]string{}
		for _, s := range r.Stations {
			if _, ok := worst[s.Name]; !ok {
				names = append(names, s.Name)
			}
			worst[s.Name] = max(worst[s.Name], float64(sum(s.Flagged))/float64(max(1, s.Expected)))
			shares[r][s.Name] = share(sum(s.Flagged), s.Expected)
		}
	}
	if len(names) > maxRows {
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(worst[b], worst[a]) })
	}
	rows := [][]string{runs.row("station", func(r *Report) string { return r.Folder })}
	for _, name := range names {
		rows = append(rows, runs.row(name, func(r *Report) string { return cmp.Or(shares[r][name], "-") }))
	}
	return rows
}
