package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/skyledger/skyledger/flagging"
)

//go:embed page.html
var pageSource string

// runView is one report as the template wants it.
type runView struct {
	*Report
	Title, Ending string
	Facts         [][2]string
	Items         []incidentView
	Chart         *chart
	Legend        []flagging.Cause
	Tables        []tableView
}

type incidentView struct {
	Incident
	When, Cost, Style string
}

type tableView struct {
	Title string
	Rows  [][]string
	Notes []string
	Prose bool // its cells are texts, and not numbers
}

// Long tables start folded.
func (t tableView) Long() bool { return len(t.Rows) > maxRows+1 }

// WriteHTML writes one page that needs no other file, no network and no script.
func (runs Runs) WriteHTML(w io.Writer) error {
	page, err := template.New("").Funcs(template.FuncMap{
		"text": func(v any) string { return printable(fmt.Sprint(v)) }, "style": styleOf,
		"add": func(a, b float64) float64 { return a + b },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	var data struct {
		Title      string
		Comparison []tableView
		Runs       []runView
	}
	for _, r := range runs {
		data.Title, data.Runs = r.title(), append(data.Runs, r.view())
	}
	if len(runs) != 1 {
		data.Title = fmt.Sprintf("%d runs", len(runs))
		data.Comparison = []tableView{
			{Title: "Side by side", Rows: runs.overview()}, {Title: "Samples flagged by station", Rows: runs.stationRows()},
		}
	}
	var out bytes.Buffer
	if err := page.Execute(&out, data); err != nil {
		return err
	}
	_, err = out.WriteTo(w)
	return err
}

func (r *Report) view() runView {
	v := runView{Report: r, Title: r.title(), Ending: r.ending(), Facts: r.facts(), Legend: ordered(r.byCause())}
	for _, in := range r.Incidents {
		style := styleOf(in.Cause)
		if in.Cause == Output {
			style = string(Output)
		}
		v.Items = append(v.Items, incidentView{in, in.when(), in.cost(), style})
	}
	if r.chart != nil {
		v.Chart = r.chart.drawn(r)
	}
	add := func(title string, prose bool, rows [][]string, notes ...string) {
		if len(rows) > 1 {
			v.Tables = append(v.Tables, tableView{title, rows, notes, prose})
		}
	}
	accounts := func(noun string, all []Station) {
		rows, clean := r.accountRows(noun, all)
		note := ""
		if clean > 0 {
			note = fmt.Sprintf("%d of %d %ss lost nothing.", clean, len(all), noun)
		}
		add("Samples by "+noun, false, rows, note)
	}
	add("Faults", true, r.faultRows())
	add("Samples by cause", false, r.causeRows(), r.falseAlarms())
	add("Weight lost in each product", false, r.productRows(), r.productNotes()...)
	accounts("station", r.Stations)
	accounts("subband", r.subbandRuns())
	add("Irregular packets", false, r.packetRows())
	add("Events", true, listRows(r.Events, []string{"time", "kind", "message"}, func(_ int, e flagging.Event) []string {
		return []string{clock(e.Time), r.subject(e), e.Message}
	}))
	add("Unreadable parts of the ledger", true, listRows(r.Damage, []string{"segment", "offset", "bytes", "problem"},
		func(_ int, d flagging.Damage) []string {
			return []string{d.Segment, count(d.Offset), count(d.Bytes), d.Problem}
		}))
	return v
}

func (r *Report) faultRows() [][]string {
	header := []string{"fault", "time on this host", "name", "device", "blocks", "action", "outage"}
	return listRows(r.Faults, header, func(i int, f Fault) []string {
		return []string{
			fmt.Sprint(i + 1), clock(f.Time), f.title(), f.Device, strings.Trim(fmt.Sprint(f.Blocks), "[]"), f.Action,
			fmt.Sprintf("%.3f s", f.OutageSeconds),
		}
	})
}

// listRows keeps the page small enough to mail.
func listRows[T any](items []T, header []string, row func(int, T) []string) [][]string {
	const most = 500
	rows := [][]string{header}
	for i, item := range items[:min(len(items), most)] {
		rows = append(rows, row(i, item))
	}
	if len(items) > most {
		rows = append(rows, []string{count(int64(len(items)-most)) + " more are in the JSON report"})
	}
	return rows
}
