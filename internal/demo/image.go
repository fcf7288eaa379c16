package demo

import (
	"errors"
	"math"
	"math/cmplx"
	"slices"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/sky"
)

const (
	arcminute   = math.Pi / 180 / 60
	imageRadius = 120 // pixels on each side of the middle one
	imageSide   = 2*imageRadius + 1
	pixelArcmin = 0.3
	cleanGain   = 0.1
	cleanRounds = 200
)

// Image is the sky in the units of the simulated powers.
type Image struct {
	Pixels          []float64 // [north][east], both rising
	Sources, Pulsar []Offset  // where they were simulated
}

// Offset is a place in the image, in arcminutes from the pointing.
type Offset struct{ East, North float64 }

// Peak is the brightest pixel.
func (im *Image) Peak() (at Offset, power float64) {
	power = slices.Max(im.Pixels)
	i := slices.Index(im.Pixels, power)
	return Offset{float64(i%imageSide-imageRadius) * pixelArcmin, float64(i/imageSide-imageRadius) * pixelArcmin}, power
}

// point is one baseline in one subband, summed over time and channels. Its u and v are in cycles a pixel.
type point struct {
	u, v, weight float64
	sum          complex128
}

// makeImage treats the observation as one snapshot of a flat field, which a few seconds and a degree allow.
func makeImage(cfg *config.Config, path string) (*Image, error) {
	a, err := array.Resolve(cfg, len(cfg.Input.Subbands))
	if err != nil {
		return nil, err
	}
	epoch := a.Earth.At(cfg.Start.Add(cfg.Duration / 2))
	east, north, _ := epoch.Axes(*a.Pointings[0].Direction, a.Reference)
	points, err := readPoints(path, a, len(cfg.Input.Subbands), east, north)
	if err != nil {
		return nil, err
	}
	place := func(d config.Direction) Offset {
		s := epoch.Toward(*d.Sky(), a.Reference)
		return Offset{s.Dot(east) / arcminute, s.Dot(north) / arcminute}
	}
	im := &Image{Pixels: clean(points), Pulsar: []Offset{place(cfg.Simulate.Pulsars[0].Direction)}}
	for _, s := range cfg.Simulate.Sources {
		im.Sources = append(im.Sources, place(s.Direction))
	}
	return im, nil
}

// readPoints gives Stokes I over 2, with weights that add up to 1.
func readPoints(path string, a *array.Array, subbands int, east, north sky.Vector) ([]point, error) {
	baselines, total := len(a.Stations)*(len(a.Stations)+1)/2, 0.0
	points := make([]point, subbands*baselines)
	for row, err := range arrowvis.Read(path) {
		if err != nil {
			return nil, err
		}
		channels, scale := len(row.Weight)/baselines, row.FrequencyHz/sky.SpeedOfLight*pixelArcmin*arcminute
		for j, second := range a.Stations {
			for i, first := range a.Stations[:j] {
				baseline, r := j*(j+1)/2+i, second.ITRF.Sub(first.ITRF).Scale(scale)
				p := &points[row.Subband*baselines+baseline]
				p.u, p.v = r.Dot(east), r.Dot(north)
				for at := baseline*channels + 1; at < (baseline+1)*channels; at++ { // channel 0 holds the edges
					vis, weight := row.Vis[8*at:], float64(row.Weight[at])
					p.sum += complex(float64(vis[0]+vis[6])*weight/2, float64(vis[1]+vis[7])*weight/2)
					p.weight, total = p.weight+weight, total+weight
				}
			}
		}
	}
	if total == 0 {
		return nil, errors.New("no visibility has any weight")
	}
	for i := range points {
		points[i].sum /= complex(total, 0)
		points[i].weight /= total
	}
	return points, nil
}

// transform is the direct Fourier transform of a value of each point, on a square of pixels.
func transform(points []point, radius int, value func(point) complex128) []float64 {
	side := 2*radius + 1
	pixels, along := make([]float64, side*side), make([]complex128, side)
	for _, p := range points {
		for x := range along {
			along[x] = value(p) * cmplx.Rect(1, -2*math.Pi*p.u*float64(x-radius))
		}
		for y := range side {
			sin, cos := math.Sincos(-2 * math.Pi * p.v * float64(y-radius))
			for x, z := range along {
				pixels[y*side+x] += real(z)*cos - imag(z)*sin
			}
		}
	}
	return pixels
}

// clean is Högbom's: it trades the array's side lobes around each peak for a round Gaussian beam.
func clean(points []point) []float64 {
	const beamSide = 4*imageRadius + 1
	residual := transform(points, imageRadius, func(p point) complex128 { return p.sum })
	beam := transform(points, 2*imageRadius, func(p point) complex128 { return complex(p.weight, 0) })
	var curvature float64 // of the beam's top, which the Gaussian shares
	for _, p := range points {
		curvature += p.weight * math.Pi * math.Pi * (p.u*p.u + p.v*p.v)
	}
	found := make([]float64, len(residual))
	for range cleanRounds {
		peak := slices.Index(residual, slices.Max(residual))
		flux, middle := cleanGain*residual[peak], (2*imageRadius-peak/imageSide)*beamSide+2*imageRadius-peak%imageSide
		found[peak] += flux
		for i := range residual {
			residual[i] -= flux * beam[middle+i/imageSide*beamSide+i%imageSide]
		}
	}
	for peak, flux := range found {
		for i := 0; flux != 0 && i < len(residual); i++ {
			x, y := i%imageSide-peak%imageSide, i/imageSide-peak/imageSide
			if exponent := curvature * float64(x*x+y*y); exponent < 20 {
				residual[i] += flux * math.Exp(-exponent)
			}
		}
	}
	return residual
}
