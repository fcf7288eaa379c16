package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/flagging"
)

const maxListed = 20 // incidents, faults, events and damaged stretches shown one by one

// WriteText writes the report for an operator. Its layout may change; programs should read the JSON.
func (r *Report) WriteText(w io.Writer) error {
	var p page
	for _, section := range []func(*page){
		r.heading, r.incidents, r.causeTable, r.stations, r.subbands, r.packets,
		r.products, r.faults, r.events, r.damage,
	} {
		section(&p)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (r *Report) title() string { return strings.TrimSpace("Run " + r.Name) }

func (r *Report) ending() string {
	switch {
	case r.Complete:
		return "complete"
	case r.State == Stopped:
		return "incomplete. It was ended early: " + r.Reason
	case r.State == Finished:
		return "incomplete. It finished, but part of its ledger is damaged or absent."
	case slices.ContainsFunc(r.Damage, func(d flagging.Damage) bool { return !d.Torn }):
		return "incomplete. Its ledger is damaged, and shows no closing record: it may be going still, or have been killed."
	}
	return "incomplete. Its ledger has no closing record: it is still going, or it was killed."
}

// facts are the lines under the verdict, each a label and a value.
func (r *Report) facts() (lines [][2]string) {
	add := func(label, value string) { lines = append(lines, [2]string{label, value}) }
	if !r.Filter.empty() {
		add("Only", r.Filter.String())
	}
	if r.Start != nil && r.End != nil {
		add("Data", fmt.Sprintf("%s to %s UTC (%s)", clock(*r.Start), clock(*r.End), lasting(r.End.Sub(*r.Start))))
	}
	if t := r.totals(); t.expected == 0 {
		add("Samples", "none recorded")
	} else {
		add("Samples", percent(t.good, t.flagged+t.other)+" good, "+t.share()+" flagged")
	}
	if weight := r.weightLost(); weight != "" {
		add("Weight", weight)
	}
	b := r.Blocks
	line := fmt.Sprintf("%s in all, %s retried, %s lost", count(b.Total), count(b.Retried), count(b.Lost))
	labels := []string{"empty", "skipped in gaps", "with no record"}
	for i, n := range []int64{b.Empty, b.Skipped, b.Unknown} {
		if n > 0 {
			line += ", " + count(n) + " " + labels[i]
		}
	}
	add("Blocks", line)
	add("Faults", count(int64(len(r.Faults))))
	return lines
}

func (r *Report) weightLost() string {
	var parts []string
	for _, p := range r.Products {
		parts = append(parts, share(p.Lost, p.Expected)+" lost in "+p.Name)
	}
	return few(parts, 4)
}

func (r *Report) heading(p *page) {
	p.linef("%s: %s", r.title(), r.ending())
	if r.Verdict.Text != "" {
		p.wrapped("  Verdict  ", r.Verdict.Text)
	}
	for _, fact := range r.facts() {
		p.linef("  %-7s  %s", fact[0], fact[1])
	}
}

func (r *Report) incidents(p *page) {
	if len(r.Incidents) == 0 {
		return
	}
	p.heading("Incidents, worst first (times in UTC)")
	number := 0
	list(p, r.Incidents, func(in Incident) {
		number++
		in.print(p, fmt.Sprintf("  %2d. ", number))
	})
}

func (in *Incident) print(p *page, label string) {
	p.wrapped(label, in.Summary)
	indent := strings.Repeat(" ", len(label))
	for _, line := range []string{in.when(), in.cost(), strings.TrimSpace(in.Action + " " + in.Advice)} {
		p.wrapped(indent, line)
	}
}

func (f Fault) title() string {
	title := f.Name
	if f.Code != 0 {
		title += fmt.Sprintf(" (%d)", f.Code)
	}
	if f.Injected {
		title += " [injected]"
	}
	return title
}

func (r *Report) faults(p *page) {
	if len(r.Faults) == 0 {
		return
	}
	p.heading("Faults (times in UTC)")
	overview(p, r.Faults, Fault.title)
	list(p, r.Faults, func(f Fault) {
		p.linef("  %s  %s: %s; outage %.3f s", clock(f.Time), f.title(), f.Action, f.OutageSeconds)
		details := []string{fmt.Sprintf("worker generation %d", f.Generation)}
		labels := []string{"device", "call", "kernel", "blocks"}
		for i, value := range []string{f.Device, f.Call, f.Kernel, strings.Trim(fmt.Sprint(f.Blocks), "[]")} {
			if value != "" {
				details = append(details, labels[i]+" "+value)
			}
		}
		p.linef("      %s", strings.Join(details, ", "))
		if f.Message != "" {
			p.linef("      %s", f.Message)
		}
	})
}

func (r *Report) events(p *page) {
	if len(r.Events) == 0 {
		return
	}
	p.heading("Events (times in UTC)")
	overview(p, r.Events, func(e flagging.Event) string { return e.Kind })
	list(p, r.Events, func(e flagging.Event) {
		p.linef("  %s  %s: %s", clock(e.Time), r.subject(e), e.Message)
	})
}

func (r *Report) subject(e flagging.Event) string {
	what := e.Kind
	switch {
	case e.Station < 0:
	case e.Station < len(r.names):
		what += ", station " + r.names[e.Station]
	case e.Station < len(r.Stations) && len(r.Filter.Stations) == 0: // a report that Load did not make
		what += ", station " + r.Stations[e.Station].Name
	}
	if e.Lane >= 0 {
		what += fmt.Sprintf(", lane %d", e.Lane)
	}
	return what
}

// overview counts a list that is too long to show by kind, so that a rare kind late in it is still seen.
func overview[T any](p *page, items []T, kind func(T) string) {
	if len(items) <= maxListed {
		return
	}
	counts := map[string]int64{}
	for _, item := range items {
		counts[kind(item)]++
	}
	rows := [][]string{{"kind", "count"}}
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		rows = append(rows, []string{k, count(counts[k])})
	}
	p.table(rows)
	p.linef("")
}

func (r *Report) damage(p *page) {
	if len(r.Damage) == 0 {
		return
	}
	p.heading("Unreadable parts of the ledger (samples with no record count as unknown)")
	list(p, r.Damage, func(d flagging.Damage) {
		if d.Torn {
			d.Problem += ", as a kill or a write in progress leaves it"
		}
		p.linef("  %s, offset %d, %s bytes: %s", d.Segment, d.Offset, count(d.Bytes), d.Problem)
	})
}
