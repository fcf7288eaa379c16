package demo

import (
	"fmt"
	"image/color"
	"math"

	"git.sr.ht/~sbinet/gg"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
)

// Colours.
const (
	paper     = "#0e1220"
	ink       = "#e8ebf4"
	faint     = "#98a1b8"
	good      = "#1f4a5a"
	lost      = "#ff6b57"
	fault     = "#ffc94d"
	faultWash = "#ffc94d30"
	mark      = "#6fe3e1"
)

// Sizes of text, in pixels.
const (
	small   = 12
	normal  = 14
	heading = 18
	title   = 28
)

// Where text lies against its place.
const (
	fromLeft  = 0
	centred   = 0.5
	fromRight = 1
)

type canvas struct {
	*gg.Context
	faces map[int]font.Face // by size
}

func newCanvas(width, height int) (*canvas, error) {
	typeface, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	c := &canvas{gg.NewContext(width, height), map[int]font.Face{}}
	for _, size := range []int{small, normal, heading, title} {
		c.faces[size], err = opentype.NewFace(typeface, &opentype.FaceOptions{Size: float64(size), DPI: 72})
		if err != nil {
			return nil, err
		}
	}
	c.SetHexColor(paper)
	c.Clear()
	return c, nil
}

// text writes on the baseline y, and returns its width.
func (c *canvas) text(s string, size int, colour string, x, y, anchor float64) float64 {
	c.SetFontFace(c.faces[size])
	c.SetHexColor(colour)
	width, _ := c.MeasureString(s)
	c.DrawString(s, math.Round(x-anchor*width), math.Round(y))
	return width
}

// box fills whole pixels, so that boxes which touch show no seam.
func (c *canvas) box(colour string, left, top, right, bottom float64) {
	left, top = math.Round(left), math.Round(top)
	c.SetHexColor(colour)
	c.DrawRectangle(left, top, math.Round(right)-left, math.Round(bottom)-top)
	c.Fill()
}

func (c *canvas) stroke(colour string, width float64) {
	c.SetHexColor(colour)
	c.SetLineWidth(width)
	c.Stroke()
}

// axis maps values to pixels. The first pixel is the left or top one.
type axis struct{ first, last, firstValue, lastValue float64 }

func (a axis) pixel(value float64) float64 {
	return a.first + (value-a.firstValue)/(a.lastValue-a.firstValue)*(a.last-a.first)
}

func (a axis) value(pixel float64) float64 {
	return a.firstValue + (pixel-a.first)/(a.last-a.first)*(a.lastValue-a.firstValue)
}

func (a axis) ticks(step float64) (values []float64) {
	low, high := min(a.firstValue, a.lastValue), max(a.firstValue, a.lastValue)
	for i := int(math.Ceil(low / step)); float64(i)*step <= high; i++ {
		values = append(values, float64(i)*step)
	}
	return values
}

// panel is a rectangle of data, with its axes outside.
type panel struct {
	*canvas
	x, y axis
}

func (p panel) head(name, note string) {
	width := p.text(name, heading, ink, p.x.first, p.y.first-12, fromLeft)
	p.text(note, normal, faint, p.x.first+width+12, p.y.first-12, fromLeft)
}

// bottomAxis has no numbers if it has no label.
func (p panel) bottomAxis(label string, step float64) {
	p.box(faint, p.x.first-1, p.y.last, p.x.last, p.y.last+1)
	for _, v := range p.x.ticks(step) {
		x := p.x.pixel(v)
		p.box(faint, x-1, p.y.last, x, p.y.last+5)
		if label != "" {
			p.text(fmt.Sprintf("%.6g", v), small, faint, x, p.y.last+19, centred)
		}
	}
	p.text(label, normal, faint, (p.x.first+p.x.last)/2, p.y.last+39, centred)
}

func (p panel) leftAxis(label, format string, step float64) {
	p.box(faint, p.x.first-1, p.y.first, p.x.first, p.y.last)
	for _, v := range p.y.ticks(step) {
		y := p.y.pixel(v)
		p.box(faint, p.x.first-5, y, p.x.first, y+1)
		p.text(fmt.Sprintf(format, v), small, faint, p.x.first-9, y+5, fromRight)
	}
	x, y := p.x.first-48, math.Round((p.y.first+p.y.last)/2)
	p.Push()
	p.RotateAbout(-math.Pi/2, x, y)
	p.text(label, normal, faint, x, y, centred)
	p.Pop()
}

// heat fills the panel with a brightness from 0 to 1.
func (p panel) heat(brightness func(x, y float64) float64) {
	const levels = 128 // few enough to compress well
	scale := gg.NewLinearGradient(0, 0, levels-1, 0)
	for i, rgb := range []int{0x05060f, 0x3b1a6e, 0xb5367a, 0xfb8861, 0xfcfdbf} {
		scale.AddColorStop(float64(i)/4, color.RGBA{R: uint8(rgb >> 16), G: uint8(rgb >> 8), B: uint8(rgb), A: 0xff})
	}
	for y := p.y.first; y < p.y.last; y++ {
		for x := p.x.first; x < p.x.last; x++ {
			p.SetColor(scale.ColorAt(int(levels*max(0, min(1, brightness(p.x.value(x+0.5), p.y.value(y+0.5))))), 0))
			p.SetPixel(int(x), int(y))
		}
	}
}
