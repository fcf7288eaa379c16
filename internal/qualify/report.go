package qualify

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/skyledger/skyledger/kernels"
)

// ReportVersion is that of the JSON; added fields do not change it.
const ReportVersion = 1

// Report is one qualification.
type Report struct {
	Version  int       `json:"version"`
	Passed   bool      `json:"passed"`
	Program  string    `json:"program"` // for the caller to fill in
	Time     time.Time `json:"time"`
	Seconds  float64   `json:"elapsed_s"`
	Backend  string    `json:"backend"`
	Device   string    `json:"device"`
	Channels int       `json:"channels"`
	Taps     int       `json:"taps"`
	Checks   []Check   `json:"checks"`
}

// Check is one experiment, and what it showed.
type Check struct {
	Name         string        `json:"name"`
	Title        string        `json:"title"`
	Passed       bool          `json:"passed"`
	Error        string        `json:"error,omitempty"`
	Method       string        `json:"method"`
	Kernels      string        `json:"kernels"`
	Requirements []Requirement `json:"requirements"`
	Plots        []Plot        `json:"plots"`

	info kernels.Info
}

// Requirement is met if a value was measured, and is at most the limit.
type Requirement struct {
	Name     string   `json:"name"`
	Text     string   `json:"text"`
	Limit    float64  `json:"limit"`
	Measured *float64 `json:"measured"` // nil if there is no finite value
	Unit     string   `json:"unit"`
	Passed   bool     `json:"passed"`
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func (c *Check) set(name string, value float64) {
	r := &c.Requirements[slices.IndexFunc(c.Requirements, func(r Requirement) bool { return r.Name == name })]
	if finite(value) {
		r.Measured, r.Passed = &value, value <= r.Limit
	}
}

func (c *Check) judge(err error) {
	if err != nil {
		c.Error = err.Error()
	}
	c.Passed = err == nil && !slices.ContainsFunc(c.Requirements, func(r Requirement) bool { return !r.Passed })
}

// LimitText is the limit with its unit.
func (r Requirement) LimitText() string { return r.withUnit(fmt.Sprint(r.Limit)) }

// MeasuredText is the measured value with its unit.
func (r Requirement) MeasuredText() string {
	switch {
	case r.Measured == nil:
		return "none"
	case math.Abs(*r.Measured) >= 100:
		return r.withUnit(fmt.Sprintf("%.0f", *r.Measured))
	}
	return r.withUnit(fmt.Sprintf("%.3g", *r.Measured))
}

func (r Requirement) withUnit(number string) string { return strings.TrimSpace(number + " " + r.Unit) }

// Verdict is one sentence.
func (r *Report) Verdict() string {
	var met, all int
	for _, c := range r.Checks {
		for _, requirement := range c.Requirements {
			if all++; requirement.Passed {
				met++
			}
		}
	}
	if r.Passed {
		return fmt.Sprintf("Passed: all %d requirements are met.", all)
	}
	return fmt.Sprintf("FAILED: %d of %d requirements are not met.", all-met, all)
}

// Subject says what was qualified.
func (r *Report) Subject() string {
	return fmt.Sprintf("%s backend (%s), %d channels, %d taps", r.Backend, r.Device, r.Channels, r.Taps)
}

// WriteText writes the table of requirements.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Qualification of the %s\n%s, at %s, in %.0f s\n\n", r.Subject(), r.Program,
		r.Time.Format(time.RFC3339), r.Seconds)
	fmt.Fprintln(table, "Requirement\tAt most\tMeasured\tResult")
	for _, c := range r.Checks {
		for _, q := range c.Requirements {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", q.Text, q.LimitText(), q.MeasuredText(), Result(q.Passed))
		}
	}
	fmt.Fprintln(table)
	for _, c := range r.Checks {
		if c.Error != "" {
			fmt.Fprintf(table, "%s: %s\n", c.Title, c.Error)
		}
	}
	fmt.Fprintln(table, r.Verdict())
	return table.Flush()
}

// Result is the word for an outcome.
func Result(passed bool) string {
	if passed {
		return "pass"
	}
	return "FAIL"
}
