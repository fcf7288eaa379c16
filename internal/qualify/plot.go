package qualify

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
)

//go:embed page.html
var page string

// Plot is the measurements behind a requirement.
type Plot struct {
	XLabel string    `json:"x_label"`
	YLabel string    `json:"y_label"`
	Limits []float64 `json:"limits,omitempty"` // values of y
	Series []Series  `json:"series"`
}

// Series is one curve, or one set of dots.
type Series struct {
	Name string    `json:"name"`
	X    []float64 `json:"x"`
	Y    []float64 `json:"y"`
	Dots bool      `json:"-"`
}

func (s *Series) add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

// worst is the greatest distance from zero. It is NaN if a series has one, or is empty.
func worst(series ...Series) (distance float64) {
	for _, s := range series {
		if len(s.Y) == 0 {
			return math.NaN()
		}
		distance = max(distance, slices.Max(s.Y), -slices.Min(s.Y))
	}
	return distance
}

// plot leaves out what neither JSON nor a picture can hold.
func (c *Check) plot(xLabel, yLabel string, limits []float64, series ...Series) {
	p := Plot{XLabel: xLabel, YLabel: yLabel, Limits: limits}
	for _, s := range series {
		kept := Series{Name: s.Name, Dots: s.Dots}
		for i, y := range s.Y {
			if finite(y) && finite(s.X[i]) {
				kept.add(s.X[i], y)
			}
		}
		if len(kept.X) > 0 {
			p.Series = append(p.Series, kept)
		}
	}
	if len(p.Series) > 0 {
		c.Plots = append(c.Plots, p)
	}
}

// WriteHTML writes one page that needs no other file.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("").Funcs(template.FuncMap{"result": Result, "axes": Plot.axes}).Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(w, r)
}

// axis maps values to the coordinates of the page's pictures.
type axis struct {
	low, high float64
	From, To  float64
}

// axes have the frame that page.html draws.
func (p Plot) axes() struct{ X, Y axis } {
	xs, ys := []float64{}, append([]float64{0}, p.Limits...)
	for _, s := range p.Series {
		xs, ys = append(xs, s.X...), append(ys, s.Y...)
	}
	return struct{ X, Y axis }{newAxis(xs, 64, 470), newAxis(ys, 210, 10)}
}

func newAxis(values []float64, from, to float64) axis {
	low, high := slices.Min(values), slices.Max(values)
	margin := (high - low) / 20
	if margin <= 1e-9*math.Abs(high) {
		margin = max(math.Abs(high)/20, 0.5)
	}
	return axis{low - margin, high + margin, from, to}
}

// At is a value's coordinate.
func (a axis) At(value float64) string {
	return fmt.Sprintf("%.1f", a.From+(value-a.low)/(a.high-a.low)*(a.To-a.From))
}

// Ticks are up to eight round values.
func (a axis) Ticks() (ticks []float64) {
	least := (a.high - a.low) / 8
	step := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < least {
			step *= factor
		}
	}
	for i := math.Ceil(a.low / step); i*step <= a.high; i++ {
		round, _ := strconv.ParseFloat(fmt.Sprintf("%.12g", i*step), 64)
		if round == 0 {
			round = 0 // not -0
		}
		ticks = append(ticks, round)
	}
	return ticks
}
