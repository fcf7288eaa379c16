package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

const (
	maxListed   = 20 // faults, events and damaged stretches shown one by one
	maxStations = 24 // above this, those with no loss share a line and the others are sorted
)

// WriteText writes the report for an operator. Its layout may change; programs should read the JSON.
func (r *Report) WriteText(w io.Writer) error {
	var p page
	for _, section := range []func(*page){
		r.verdict, r.stations, r.packets, r.products, r.faults, r.events, r.damage,
	} {
		section(&p)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (r *Report) verdict(p *page) {
	title := strings.TrimSpace("Run " + r.Name)
	switch {
	case r.Complete:
		p.linef("%s: complete", title)
	case r.State == Stopped:
		p.linef("%s: incomplete. It was ended early: %s", title, r.Reason)
	case r.State == Finished:
		p.linef("%s: incomplete. It finished, but part of its ledger is damaged or absent.", title)
	default:
		p.linef("%s: incomplete. Its ledger has no closing record: it is still going, or it was killed.", title)
	}
	if r.Start != nil && r.End != nil {
		p.linef("  Data     %s to %s UTC (%s)", clock(*r.Start), clock(*r.End),
			r.End.Sub(*r.Start).Round(time.Microsecond))
	}
	var good, flagged float64
	for _, s := range r.Stations {
		good, flagged = good+float64(s.Good), flagged+float64(s.Expected-s.Good)
	}
	if good+flagged == 0 {
		p.linef("  Samples  none recorded")
	} else {
		p.linef("  Samples  %s good, %s flagged", percent(good, flagged), percent(flagged, good))
	}
	b := r.Blocks
	line := fmt.Sprintf("%s in all, %s retried, %s lost", count(b.Total), count(b.Retried), count(b.Lost))
	labels := []string{"empty", "skipped in gaps", "with no record"}
	for i, n := range []int64{b.Empty, b.Skipped, b.Unknown} {
		if n > 0 {
			line += ", " + count(n) + " " + labels[i]
		}
	}
	p.linef("  Blocks   %s", line)
	p.linef("  Faults   %s", count(int64(len(r.Faults))))
}

// causes lists those that occurred: the known ones in order, then any from a later writer.
func (r *Report) causes() []flagging.Cause {
	seen := map[flagging.Cause]int64{}
	for _, s := range r.Stations {
		maps.Copy(seen, s.Flagged)
	}
	var causes []flagging.Cause
	for _, c := range flagging.Causes() {
		if _, ok := seen[c]; ok {
			causes = append(causes, c)
			delete(seen, c)
		}
	}
	return append(causes, slices.Sorted(maps.Keys(seen))...)
}

func (r *Report) stations(p *page) {
	if len(r.Stations) == 0 {
		return
	}
	shown, title := r.Stations, "Samples by station and cause"
	if len(shown) > maxStations {
		shown = slices.DeleteFunc(slices.Clone(shown), func(s Station) bool { return s.Good == s.Expected })
		slices.SortStableFunc(shown, func(a, b Station) int { return cmp.Compare(a.Good, b.Good) })
		title += ", worst first"
	}
	causes := r.causes()
	rows := [][]string{{"station", "expected", "good", "flagged"}}
	for _, c := range causes {
		rows[0] = append(rows[0], string(c))
	}
	for _, s := range shown {
		row := []string{s.Name, count(s.Expected), count(s.Good), share(s.Expected-s.Good, s.Expected)}
		for _, c := range causes {
			row = append(row, count(s.Flagged[c]))
		}
		rows = append(rows, row)
	}
	p.heading(title)
	if len(shown) > 0 {
		p.table(rows)
	}
	if clean := len(r.Stations) - len(shown); clean > 0 {
		p.linef("  %d of %d stations lost nothing", clean, len(r.Stations))
	}
}

func (r *Report) packets(p *page) {
	rows := [][]string{{"station", "late", "repeated", "reordered", "invalid", "junk bytes"}}
	for _, s := range r.Stations {
		if c := s.Packets; c != (Packets{}) {
			rows = append(rows, []string{
				s.Name, count(c.Late), count(c.Repeated), count(c.Reordered), count(c.Invalid), count(c.JunkBytes),
			})
		}
	}
	if len(rows) > 1 {
		p.heading("Irregular packets")
		p.table(rows)
	}
}

func (r *Report) products(p *page) {
	if len(r.Products) == 0 {
		return
	}
	rows := [][]string{{"product", "expected", "lost", "share"}}
	for _, product := range r.Products {
		add := func(name string, lost int64) {
			rows = append(rows, []string{name, count(product.Expected), count(lost), share(lost, product.Expected)})
		}
		add(product.Name, product.Lost)
		for _, output := range slices.Sorted(maps.Keys(product.Output)) {
			add("  also not stored by output "+output, product.Output[output])
		}
	}
	p.heading("Weight lost in each product")
	p.table(rows)
	if r.Blocks.Unknown > 0 {
		p.linef("  Blocks with no record are not counted here.")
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
		what := e.Kind
		if e.Station >= 0 && e.Station < len(r.Stations) {
			what += ", station " + r.Stations[e.Station].Name
		}
		if e.Lane >= 0 {
			what += fmt.Sprintf(", lane %d", e.Lane)
		}
		p.linef("  %s  %s: %s", clock(e.Time), what, e.Message)
	})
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
