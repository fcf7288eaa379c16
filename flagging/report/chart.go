package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// The drawings' measures, in SVG units. They share one axis of time.
const (
	plotLeft, plotWidth = 190.0, 880.0
	plotHeight          = 900.0 // at most
	tallestRow          = 24.0
	labelHeight         = 12.0
	maxPlotRows         = 300 // more share rows, each showing the worst of its own
)

// chart is what the page draws. Its fields are exported for the template.
type chart struct {
	Maps  []heatMap // by cause, by station and by subband
	Ticks []mark
	Marks []mark // faults
	Bars  []mark // outputs' losses

	survey  *survey
	columns int
}

type mark struct {
	X, Width float64
	Text     string
	Title    string
}

type heatMap struct {
	Title          string
	Height, Step   float64
	Rows           []heatRow
	Layers         []layer
	Shared, Faults bool // rows are shared; it has the faults' timeline
}

type heatRow struct {
	Y, Middle float64
	Label     string // empty where there is no room
	Title     string
	Notable   bool
	loss      float64
	index     int // of the station or subband that it is labelled for
}

// layer is all the cells of one cause and level.
type layer struct {
	Style string
	Level int
	Path  string
}

// levelOf grades the share lost in a cell: under 0.5%, 5% and 50%, and more.
func levelOf(share float64) int {
	level, _ := slices.BinarySearch([]float64{0.005, 0.05, 0.5}, share)
	return level
}

// styleOf is a name from the page's style sheet, whatever the ledger holds.
func styleOf(cause flagging.Cause) string {
	if slices.Contains(flagging.Causes(), cause) {
		return string(cause)
	}
	return string(flagging.Unknown)
}

func (s *survey) chart() *chart {
	h := &s.heat
	if h.width == 0 {
		return nil
	}
	return &chart{survey: s, columns: int(min(heatColumns, (s.covered.to-h.origin-1)/h.width+1))}
}

func (c *chart) x(sample int64) float64 {
	s := c.survey
	return plotLeft + plotWidth*min(1, max(0, float64(sample-s.heat.origin)/float64(s.covered.to-s.heat.origin)))
}

// drawn leaves the chart as it is.
func (c chart) drawn(r *Report) *chart {
	c.Maps = slices.Concat([]heatMap{c.byCause(r)}, c.byStation(), c.bySubband(r))
	c.ticks()
	s := c.survey
	for i, f := range r.Faults {
		at := s.struckBy(&flagging.Fault{Blocks: f.Blocks})
		if at.length() == 0 && s.during(f.Time) {
			at.from = s.timeline.samplesIn(f.Time.Sub(s.timeline.at(0)))
		} else if at.length() == 0 {
			continue
		}
		m := mark{X: c.x(at.from), Title: printable(clock(f.Time) + " " + f.title() + ": " + f.Action)}
		if n := len(c.Marks); n > 0 && m.X >= c.Marks[n-1].X && m.X-c.Marks[n-1].X < 1 {
			continue
		}
		if m.Text = fmt.Sprint(i + 1); len(r.Faults) > maxListed {
			m.Text = ""
		}
		c.Marks = append(c.Marks, m)
	}
	for _, in := range r.Incidents {
		if in.Kind == OutputLoss {
			from := c.x(in.at.from)
			c.Bars = append(c.Bars, mark{X: from, Width: max(2, c.x(in.at.to)-from), Title: printable(in.Summary)})
		}
	}
	return &c
}

// ticks fall on round times, unless the clocks jumped.
func (c *chart) ticks() {
	const most = 8
	s := c.survey
	start, length := s.timeline.at(s.heat.origin), s.timeline.duration(s.covered.to-s.heat.origin)
	if start.IsZero() {
		return
	}
	step, layout := time.Microsecond, "15:04:05.000000"
	// From 1 µs by 1, 2 and 5 to 10 s, then 30 s, 1, 2, 10 and 30 min, 1, 2, 6 and 24 h, and doubling.
	factors := append(slices.Repeat([]float64{2, 2.5, 2}, 7), 3, 2, 2, 5, 3, 2, 2, 3, 4)
	for i := 0; length/step > most; i++ {
		step = time.Duration(float64(step) * append(factors, 2)[min(i, len(factors))])
	}
	switch {
	case step >= 24*time.Hour:
		layout = time.DateOnly
	case step >= time.Minute:
		layout = "15:04"
	case step >= time.Second:
		layout = time.TimeOnly
	case step >= time.Millisecond:
		layout = "15:04:05.000"
	}
	for after := start.Add(step - 1).Truncate(step).Sub(start); after >= 0 && after <= length; after += step {
		sample := s.heat.origin + s.timeline.samplesIn(after)
		c.Ticks = append(c.Ticks, mark{X: c.x(sample), Text: s.timeline.at(sample).Format(layout)})
	}
}

// expected is the samples of one station in a column.
func (c *chart) expected(column int) (n float64) {
	for _, l := range c.survey.lanes {
		n += c.survey.heat.seen.at(column, l.index) * float64(l.chosenCount)
	}
	return n
}

func (c *chart) byCause(r *Report) heatMap {
	s, causes := c.survey, ordered(r.byCause())
	var labels []string
	for _, cause := range causes {
		labels = append(labels, string(cause))
	}
	m := c.draw("By cause, with faults and outputs' losses", labels, func(cause, column, row int) (lost, of float64) {
		if s.causes[cause] == causes[row] {
			for _, n := range s.heat.causes[cause].stations[column] {
				lost += n
			}
		}
		return lost, c.expected(column) * float64(s.chosen.stationCount)
	})
	m.Faults = true
	return m
}

func (c *chart) byStation() []heatMap {
	s := c.survey
	var labels []string
	var stations []int
	for station, chosen := range s.chosen.stations {
		if chosen {
			labels, stations = append(labels, s.run.Stations[station]), append(stations, station)
		}
	}
	expected := make([]float64, c.columns)
	for column := range expected {
		expected[column] = c.expected(column)
	}
	return c.drawAll("station", labels, func(cause, column, row int) (lost, of float64) {
		return s.heat.causes[cause].stations.at(column, stations[row]), expected[column]
	})
}

func (c *chart) bySubband(r *Report) []heatMap {
	s := c.survey
	var labels []string
	for _, subband := range r.Subbands {
		label := fmt.Sprint(subband.Subband)
		if subband.FrequencyHz != 0 {
			label += " · " + megahertz(subband.FrequencyHz) + " MHz"
		}
		labels = append(labels, label)
	}
	return c.drawAll("subband", labels, func(cause, column, row int) (lost, of float64) {
		h, subband := &s.heat.causes[cause], &r.Subbands[row]
		return h.subbands.at(column, subband.Subband) + h.lanes.at(column, subband.Lane),
			s.heat.seen.at(column, subband.Lane) * float64(s.chosen.stationCount)
	})
}
