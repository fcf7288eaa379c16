package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/skyledger/skyledger/flagging"
)

// The tables are the same in the text and on the page. Each is a header and its rows, or nil.

const maxRows = 24 // above this, rows with no loss share a line and the others are sorted

// totals are floats, as they only give shares.
type totals struct{ expected, good, flagged, other float64 }

func (t totals) share() string { return percent(t.flagged, t.good+t.other) }

func (r *Report) totals() (t totals) {
	for _, s := range r.Stations {
		t.expected, t.good = t.expected+float64(s.Expected), t.good+float64(s.Good)
		t.flagged, t.other = t.flagged+float64(sum(s.Flagged)), t.other+float64(s.Other)
	}
	return t
}

func sum[K comparable](counts map[K]int64) (total int64) {
	for _, n := range counts {
		total = plus(total, n)
	}
	return total
}

func (r *Report) byCause() map[flagging.Cause]int64 {
	sums := map[flagging.Cause]int64{}
	for _, s := range r.Stations {
		for cause, n := range s.Flagged {
			sums[cause] = plus(sums[cause], n)
		}
	}
	return sums
}

// ordered lists the known causes in order, then any from a later writer.
func ordered(seen map[flagging.Cause]int64) (causes []flagging.Cause) {
	for _, c := range append(flagging.Causes(), slices.Sorted(maps.Keys(seen))...) {
		if _, ok := seen[c]; ok && !slices.Contains(causes, c) {
			causes = append(causes, c)
		}
	}
	return causes
}

func (r *Report) causeRows() [][]string {
	sums, expected := r.byCause(), r.totals().expected
	if len(sums) == 0 {
		return nil
	}
	rows := [][]string{{"cause", "samples", "share", "stations"}}
	for _, cause := range ordered(sums) {
		stations, n := 0, float64(sums[cause])
		for _, s := range r.Stations {
			if s.Flagged[cause] > 0 {
				stations++
			}
		}
		rows = append(rows, []string{string(cause), count(sums[cause]), percent(n, expected-n), strconv.Itoa(stations)})
	}
	return rows
}

func (r *Report) falseAlarms() string {
	if r.FalseAlarms == 0 {
		return ""
	}
	t, n := r.totals(), float64(r.FalseAlarms)
	return fmt.Sprintf("Of rfi, %s samples (%s of all) are in no incident: false alarms, asked for at %.3g%%, "+
		"or interference too slight to tell from them.",
		count(r.FalseAlarms), percent(n, t.expected-n), 100*r.FalseAlarmRate)
}

func (r *Report) causeTable(p *page) {
	p.section("Samples by cause", r.causeRows())
	p.wrapped("  ", r.falseAlarms())
}

func (p *page) section(title string, rows [][]string) {
	if len(rows) > 1 {
		p.heading(title)
		p.table(rows)
	}
}

// accountRows gives all rows in order if they are few, and else those with a loss, worst first.
func (r *Report) accountRows(label string, all []Station) (rows [][]string, clean int) {
	shown := all
	if len(all) > maxRows {
		shown = slices.DeleteFunc(slices.Clone(all), func(s Station) bool { return len(s.Flagged) == 0 })
		loss := func(s Station) float64 { return float64(sum(s.Flagged)) / float64(s.Expected) }
		slices.SortStableFunc(shown, func(a, b Station) int { return cmp.Compare(loss(b), loss(a)) })
	}
	causes := ordered(r.byCause())
	rows = [][]string{{label, "expected", "good", "flagged"}}
	for _, c := range causes {
		rows[0] = append(rows[0], string(c))
	}
	for _, s := range shown {
		row := []string{s.Name, count(s.Expected), count(s.Good), share(sum(s.Flagged), s.Expected)}
		for _, c := range causes {
			row = append(row, count(s.Flagged[c]))
		}
		rows = append(rows, row)
	}
	return rows, len(all) - len(shown)
}

func (r *Report) accounts(p *page, title, noun string, all []Station) {
	if len(all) == 0 {
		return
	}
	if len(all) > maxRows {
		title += ", worst first"
	}
	p.heading(title)
	rows, clean := r.accountRows(noun, all)
	if len(rows) > 1 {
		p.table(rows[:min(len(rows), maxRows+1)])
	}
	if more := len(rows) - 1 - maxRows; more > 0 {
		p.linef("  ... and %d more that lost no more than these; --csv has them all", more)
	}
	if clean > 0 {
		p.linef("  %d of %d %ss lost nothing", clean, len(all), noun)
	}
}

func (r *Report) stations(p *page) {
	r.accounts(p, "Samples by station and cause", "station", r.Stations)
}

func (r *Report) subbands(p *page) {
	if r.totals().flagged > 0 {
		r.accounts(p, "Samples by subband and cause (each subband of a range alike)", "subband", r.subbandRuns())
	}
}

// subbandRuns gives one row to neighbours that fared alike, as a lane's subbands do without interference.
func (r *Report) subbandRuns() (rows []Station) {
	for rest := r.Subbands; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].Subband == first.Subband+n && rest[n].Lane == first.Lane &&
			rest[n].Good == first.Good && maps.Equal(rest[n].Flagged, first.Flagged) {
			n++
		}
		name, where := strconv.Itoa(first.Subband), fmt.Sprintf("lane %d", first.Lane)
		if n > 1 {
			name += ".." + strconv.Itoa(rest[n-1].Subband)
		} else if first.FrequencyHz != 0 {
			where += ", " + megahertz(first.FrequencyHz) + " MHz"
		}
		rows = append(rows, Station{
			Name: name + " (" + where + ")", Expected: first.Expected, Good: first.Good, Flagged: first.Flagged,
		})
		rest = rest[n:]
	}
	return rows
}

func megahertz(hz float64) string { return strconv.FormatFloat(hz/1e6, 'f', 3, 64) }

func (r *Report) packetRows() [][]string {
	rows := [][]string{{"station", "late", "repeated", "reordered", "invalid", "junk bytes"}}
	for _, s := range r.Stations {
		if c := s.Packets; c != (Packets{}) {
			rows = append(rows, []string{
				s.Name, count(c.Late), count(c.Repeated), count(c.Reordered), count(c.Invalid), count(c.JunkBytes),
			})
		}
	}
	return rows
}

func (r *Report) packets(p *page) { p.section("Irregular packets", r.packetRows()) }

func (r *Report) productRows() [][]string {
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
	return rows
}

func (r *Report) productNotes() (notes []string) {
	if slices.ContainsFunc(r.Products, func(p Product) bool { return p.Lost > 0 }) {
		notes = append(notes, "A spectrum needs every sample in its filter's window, and a baseline both its stations, "+
			"so products lose more than the input did. So do a run's first and last spectra.")
	}
	if r.Blocks.Unknown > 0 {
		notes = append(notes, "Blocks with no record are not counted here.")
	}
	if f := r.Filter; len(f.Stations)+len(f.Subbands)+len(f.Causes) > 0 {
		notes = append(notes, "These are for all stations, subbands and causes.")
	}
	return notes
}

func (r *Report) products(p *page) {
	if len(r.Products) == 0 {
		return
	}
	p.section("Weight lost in each product", r.productRows())
	for _, note := range r.productNotes() {
		p.wrapped("  ", note)
	}
}
