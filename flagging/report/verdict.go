package report

import "fmt"

// Grade sums up a run in a word.
type Grade string

// The grades. The loss is [Verdict.LostPercent].
const (
	Clean    Grade = "clean"    // no incident
	Good     Grade = "good"     // under 1% lost, and under 10% at each station
	Degraded Grade = "degraded" // under 25% lost
	Bad      Grade = "bad"      // more, or no product got any weight
	NoData   Grade = "no_data"  // no sample is recorded
)

// Verdict says how a run went.
type Verdict struct {
	Grade Grade  `json:"grade"`
	Text  string `json:"text"`

	FlaggedPercent float64 `json:"flagged_percent"` // of the samples
	// LostPercent is FlaggedPercent, or the largest share of a product that an output did not store if that is more.
	LostPercent float64 `json:"lost_percent"`
}

// unstored is the output that lost the largest share of its product.
func (r *Report) unstored() (worst float64, text string) {
	for _, p := range r.Products {
		for output, weight := range p.Output {
			part := float64(weight) / float64(max(p.Expected, weight, 1))
			says := fmt.Sprintf("%s of %s was not stored as %s", share(weight, max(p.Expected, weight)), p.Name, output)
			if r.Filter.wants(Output) && (part > worst || part == worst && says < text) {
				worst, text = part, says
			}
		}
	}
	return worst, text
}

func (r *Report) judge() (v Verdict) {
	t := r.totals()
	if t.expected == 0 {
		return Verdict{Grade: NoData, Text: "No data: the ledger has no record of a block."}
	}
	unstored, output := r.unstored()
	v.FlaggedPercent = 100 * t.flagged / t.expected
	v.LostPercent = max(v.FlaggedPercent, 100*unstored)
	hurt, barren := false, len(r.Products) > 0 && r.Filter.empty()
	for _, s := range r.Stations {
		hurt = hurt || float64(sum(s.Flagged)) >= 0.1*float64(s.Expected)
	}
	for _, p := range r.Products {
		barren = barren && p.Lost == p.Expected
	}
	switch {
	case v.LostPercent >= 25 || barren:
		v.Grade, v.Text = Bad, "Bad: "
	case v.LostPercent >= 1 || hurt:
		v.Grade, v.Text = Degraded, "Degraded: "
	case len(r.Incidents) > 0:
		v.Grade, v.Text = Good, "Good: "
	default:
		v.Grade, v.Text = Clean, "Clean: "
	}
	lost := "no sample was lost"
	if t.flagged > 0 {
		lost = t.share() + " of the samples were lost"
	}
	if v.Text += lost; t.other > 0 {
		v.Text += " to the chosen causes"
	}
	if t.flagged > 0 && t.flagged == float64(r.FalseAlarms) {
		v.Text += ", all to false alarms or slight interference"
	}
	if output != "" {
		v.Text += ", and " + output
	}
	if barren {
		v.Text += ", and no product got any weight"
	}
	switch n := len(r.Incidents); n {
	case 0:
		v.Text += ". There was no incident."
	case 1:
		v.Text += ". There was 1 incident."
	default:
		v.Text += fmt.Sprintf(". There were %d incidents.", n)
	}
	return v
}
