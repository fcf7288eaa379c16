package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/skyledger/skyledger/flagging"
)

// cellFunc gives the samples that a row lost to a cause in a column, and those that it should have had.
type cellFunc func(cause, column, row int) (lost, of float64)

// shade is how a cell is painted. The zero value is a cell with no loss.
type shade struct {
	style string
	level int
}

// shadeOf takes the colour from the largest cause, and the level from all of them.
func (c *chart) shadeOf(cell cellFunc, column, row int) (paint shade, share float64) {
	s := c.survey
	var largest float64
	for cause := range s.heat.causes {
		lost, of := cell(cause, column, row)
		// False alarms would cover everything.
		if lost == 0 || !s.filter.wants(s.causes[cause]) ||
			s.causes[cause] == flagging.RFI && lost <= c.chance(of) {
			continue
		}
		if share += lost / of; lost > largest {
			largest, paint.style = lost, styleOf(s.causes[cause])
		}
	}
	if share > 0 {
		paint.level = levelOf(share)
	}
	return paint, share
}

// chance is the most that false alarms are likely to take of so many samples.
func (c *chart) chance(samples float64) float64 {
	run := &c.survey.run
	if run.FalseAlarmRate == 0 {
		return 0
	}
	mean, cell := rateMargin*run.FalseAlarmRate*samples, float64(run.RFICellSamples)
	return mean + 4*math.Sqrt(mean*cell) + 2*cell
}

// drawAll puts the rows that stand out ahead of a map that is too dense to label them all.
func (c *chart) drawAll(noun string, labels []string, cell cellFunc) []heatMap {
	all := c.draw("By "+noun, labels, cell)
	var rows []int
	var names []string
	for _, row := range all.Rows {
		if row.Notable {
			rows, names = append(rows, row.index), append(names, labels[row.index])
		}
	}
	if len(rows) == 0 {
		return []heatMap{all}
	}
	worst := c.draw("The "+noun+"s that lost most", names, func(cause, column, row int) (lost, of float64) {
		return cell(cause, column, rows[row])
	})
	return []heatMap{worst, all}
}

func (c *chart) draw(title string, labels []string, cell cellFunc) heatMap {
	each := max(1, (len(labels)+maxPlotRows-1)/maxPlotRows)
	rows := (len(labels) + each - 1) / each
	m := heatMap{Title: title, Step: min(tallestRow, math.Floor(plotHeight/float64(max(1, rows)))), Shared: each > 1}
	if m.Step >= labelHeight*3/4 {
		m.Step = max(m.Step, labelHeight) // a little taller, and every row has its label
	}
	m.Height = m.Step * float64(rows)
	paths, h := map[shade]*strings.Builder{}, &c.survey.heat
	edge := func(column int) float64 { return c.x(h.origin + int64(column)*h.width) }
	for first := 0; first < len(labels); first += each {
		members := labels[first:min(len(labels), first+each)]
		row := heatRow{Y: m.Step * float64(first/each), Title: printable(few(members, 4))}
		shades, shares, worst := make([]shade, c.columns), make([]float64, c.columns), 0
		for i := range members {
			var loss float64
			for column := range shades {
				paint, share := c.shadeOf(cell, column, first+i)
				if loss += share; share > shares[column] {
					shades[column], shares[column] = paint, share
				}
			}
			if loss > row.loss {
				row.loss, worst = loss, i
			}
		}
		row.Middle, row.Label, row.index = row.Y+m.Step/2, shortened(members[worst]), first+worst
		m.Rows = append(m.Rows, row)
		for from, to := 0, 0; from < len(shades); from = to {
			for to < len(shades) && shades[to] == shades[from] {
				to++
			}
			if paths[shades[from]] == nil {
				paths[shades[from]] = new(strings.Builder)
			}
			fmt.Fprintf(paths[shades[from]], "M%.1f %gH%.1fv%gH%.1[1]fz", edge(from), row.Y, edge(to), m.Step)
		}
	}
	delete(paths, shade{})
	for paint, path := range paths {
		m.Layers = append(m.Layers, layer{paint.style, paint.level, path.String()})
	}
	slices.SortFunc(m.Layers, func(a, b layer) int { return cmp.Or(a.Level-b.Level, cmp.Compare(a.Style, b.Style)) })
	m.thinLabels()
	return m
}

// thinLabels keeps labels apart. Rows that lost far more than most have theirs first, and the rest form a scale.
func (m *heatMap) thinLabels() {
	if m.Step >= labelHeight {
		return
	}
	order := make([]int, len(m.Rows))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(m.Rows[b].loss, m.Rows[a].loss) })
	// Most rows differ by chance, and by about as much as the quartiles do.
	quartile := func(i int) float64 { return m.Rows[order[len(order)*(4-i)/4]].loss }
	usual, reach := quartile(2)+max(4*(quartile(3)-quartile(1)), quartile(2)/100), int(math.Ceil(labelHeight/m.Step))
	kept := make([]bool, len(m.Rows))
	keep := func(i, reach int) {
		kept[i] = kept[i] || !slices.Contains(kept[max(0, i-reach+1):min(len(kept), i+reach)], true)
	}
	for _, i := range order[:maxListed] {
		if m.Rows[i].loss > usual {
			keep(i, reach)
			m.Rows[i].Notable = true
		}
	}
	for i := 0; i < len(kept); i += 10 {
		keep(i, reach)
	}
	for i := range m.Rows {
		if !kept[i] {
			m.Rows[i].Label = ""
		}
	}
}

// shortened fits a label into the margin.
func shortened(label string) string {
	const columns = 24
	var kept strings.Builder
	for g := uniseg.NewGraphemes(printable(label)); g.Next(); {
		if uniseg.StringWidth(kept.String())+g.Width() > columns {
			return kept.String() + "…"
		}
		kept.WriteString(g.Str())
	}
	return kept.String()
}
