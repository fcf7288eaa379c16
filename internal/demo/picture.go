package demo

import (
	"fmt"
	"io"
	"math"
	"slices"
)

// The layout, in pixels.
const (
	pictureWidth, pictureHeight = 1400, 760

	panelTop, panelBottom = 124, 704
	skyLeft               = 72
	skyRight              = skyLeft + panelBottom - panelTop
	timeLeft, timeRight   = 750, 1372
	waterfallBottom       = 324
	profileTop            = waterfallBottom + 12
	profileBottom         = 424
	ledgerTop             = 476

	timeTick = 0.25 // seconds
)

// WritePNG draws the image, the pulse and the flags.
func (r Results) WritePNG(w io.Writer) error {
	c, err := newCanvas(pictureWidth, pictureHeight)
	if err != nil {
		return err
	}
	summary := r.Flags.Summary
	var kept, expected int64
	for _, s := range summary.Stations {
		kept, expected = kept+s.Good, expected+s.Expected
	}
	c.text("Skyledger", title, ink, skyLeft, 46, fromLeft)
	c.text(fmt.Sprintf("%d simulated stations  ·  %.2f%% of samples good, and the rest accounted for  ·  "+
		"%d fault  ·  %d of %d blocks lost", len(summary.Stations), 100*float64(kept)/float64(expected),
		len(summary.Faults), summary.Blocks.Lost, summary.Blocks.Total), normal, faint, skyLeft, 72, fromLeft)

	seconds := axis{timeLeft, timeRight, 0, summary.End.Sub(summary.Start).Seconds()}
	r.Sky.draw(c)
	r.Pulse.drawWaterfall(c, seconds)
	r.Pulse.drawProfile(c, seconds)
	r.Flags.draw(c, seconds)
	return c.EncodePNG(w)
}

// draw puts east to the left, as the sky is seen.
func (im *Image) draw(c *canvas) {
	const edge, radius = imageRadius * pixelArcmin, 38
	p := panel{c, axis{skyLeft, skyRight, edge, -edge}, axis{panelTop, panelBottom, edge, -edge}}
	p.head("The sky", "cleaned image from the visibilities; circles mark the true positions")
	_, peak := im.Peak()
	p.heat(func(east, north float64) float64 {
		x, right := math.Modf((east + edge) / pixelArcmin)
		y, up := math.Modf((north + edge) / pixelArcmin)
		along := func(row []float64) float64 { return row[0] + right*(row[1]-row[0]) }
		at := int(y)*imageSide + int(x)
		v := (1-up)*along(im.Pixels[at:]) + up*along(im.Pixels[at+imageSide:])
		return math.Asinh(8*(v/peak+0.02)) / math.Asinh(8) // the stretch shows faint sources, and the noise
	})
	for i, at := range slices.Concat(im.Sources, im.Pulsar) {
		x, y, name := p.x.pixel(at.East), p.y.pixel(at.North), fmt.Sprintf("source %d", i+1)
		if i >= len(im.Sources) {
			name = "pulsar"
		}
		c.DrawCircle(x, y, radius)
		c.stroke(mark, 1)
		c.text(name, normal, mark, x, y-radius-8, centred)
	}
	p.bottomAxis("arcminutes east", 10)
	p.leftAxis("arcminutes north", "%.0f", 10)
}

func (pulse *Pulse) drawWaterfall(c *canvas, seconds axis) {
	const black, white = -2, 20 // standard deviations
	h := pulse.Header
	topHz := h.FirstHz - h.StepHz/2
	p := panel{c, seconds, axis{panelTop, waterfallBottom, topHz / 1e6, (topHz + float64(h.Channels)*h.StepHz) / 1e6}}
	p.head("The pulsar", fmt.Sprintf("a coherent beam's filterbank, and below it the sum at DM %g", pulse.DM))
	p.heat(func(at, mhz float64) float64 {
		series := pulse.Waterfall[int((mhz*1e6-topHz)/h.StepHz)]
		i := min(int(at/h.SampleSeconds)&^1, len(series)-2) // two samples make a column
		return ((series[i]+series[i+1])/2 - black) / (white - black)
	})
	p.bottomAxis("", timeTick)
	p.leftAxis("MHz", "%.1f", 0.2)
}

func (pulse *Pulse) drawProfile(c *canvas, seconds axis) {
	_, snr := pulse.Peak()
	p := panel{c, seconds, axis{profileTop, profileBottom, 1.05 * snr, -0.1 * snr}}
	for i, v := range pulse.Profile {
		c.LineTo(p.x.pixel((float64(i)+0.5)*pulse.Header.SampleSeconds), min(p.y.pixel(v), profileBottom))
	}
	c.stroke(mark, 1.3)
	p.bottomAxis("", timeTick)
	p.leftAxis("S/N", "%.0f", 25)
}

// draw lists the stations downwards, below some room for the fault's label.
func (f *Flags) draw(c *canvas, seconds axis) {
	const labelRows, gap, narrowest = 1.2, 1, 2
	names := f.Summary.Run.Stations
	p := panel{c, seconds, axis{ledgerTop, panelBottom, -labelRows, float64(len(names))}}
	p.head("The ledger", "flagged samples in red; single packets are widened to show")
	bar := func(s Stretch, colour string) {
		left, row := p.x.pixel(s.From), float64(s.Station)
		c.box(colour, left, p.y.pixel(row)+gap, max(p.x.pixel(s.To), left+narrowest), p.y.pixel(row+1)-gap)
	}
	for station, name := range names {
		bar(Stretch{station, 0, seconds.lastValue}, good)
		c.text(name, small, faint, timeLeft-9, p.y.pixel(float64(station)+0.5)+4, fromRight)
	}
	for _, s := range f.Lost {
		bar(s, lost)
	}
	p.bottomAxis("seconds from the start", timeTick)
	if len(f.Retried) == 0 {
		return
	}
	left, right, top := p.x.pixel(f.Retried[0].From), p.x.pixel(f.Retried[len(f.Retried)-1].To), p.y.pixel(0)
	c.box(faultWash, left, top, right, panelBottom)
	c.DrawRectangle(left, top, right-left, panelBottom-top)
	c.stroke(fault, 1.5)
	c.text("injected fault: these blocks ran again", normal, fault, (left+right)/2, top-6, centred)
}
