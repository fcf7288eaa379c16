package qualify

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"

	"github.com/skyledger/skyledger/internal/format/hdf5"
	"github.com/skyledger/skyledger/internal/format/uvh5"
)

// The source lies some pixels east and north of the pointing. A pixel is a third of the array's resolution.
const (
	pixelArcmin             = 4
	sourceEast, sourceNorth = 7, 4
	imageRadius             = 12
)

func side() experiment {
	return experiment{"side", "An off-centre source", []Requirement{
		{Name: "source_side", Text: "Images and beams that misplace an off-centre source"},
	}, measureSide}
}

func measureSide(ctx context.Context, b *bench, c *Check) error {
	const stations, ra, dec = 8, 255.0, 35.0
	c.Method = "A source lies 28' east and 16' north of the pointing. Images of the Arrow and of the UVH5 visibilities, " +
		"with the UVH5 file's uvw, must peak in its own 4' pixel. A beam on it must be brighter than those on its " +
		"three mirror images."
	at := func(east, north float64) (raDeg, decDeg float64) { // the inverse of the sine projection
		l, m := east*pixelArcmin/60*degree, north*pixelArcmin/60*degree
		n := math.Sqrt(1 - l*l - m*m)
		sin, cos := math.Sincos(dec * degree)
		return ra + math.Atan2(l, n*cos-m*sin)/degree, math.Asin(m*cos+n*sin) / degree
	}
	names, beams := []string{"source", "west", "south", "opposite"}, []object{}
	for i, name := range names {
		ra, dec := at(float64(1-i%2*2)*sourceEast, float64(1-i/2*2)*sourceNorth)
		beams = append(beams, object{"name": name, "ra": angle(ra), "dec": angle(dec)})
	}
	samples, channel := b.span(1024), b.Channels/4
	sourceRA, sourceDec := at(sourceEast, sourceNorth)
	source := equatorial(sourceRA, sourceDec, float64(samples)/rateHz/2)
	p, err := b.observe(ctx, c, trial{stations: stations, subbands: 1, bits: 8, samples: samples, integration: samples,
		shift: 1, station: placed, beams: beams,
		keys: object{"site": site(), "pointing": object{"ra": angle(ra), "dec": angle(dec)},
			"output": object{"visibilities": []string{"arrow", "uvh5"}}},
		signal: func(station, subband int) stream {
			return b.tones(subband, towards(source, station), tone{float64(channel), 100, 100})
		}})
	if err != nil {
		return err
	}
	wrong, hz := 0, b.skyHz(0, channel)
	var cuts [2][]Series
	for i, means := range [][]float32{p.rows[0][0].Vis, p.uvh5.means} {
		image := func(east, north int) (sum float64) {
			for second := range stations {
				for first := range second {
					uvw := p.uvh5.uvw[cell{first, second, 0}.index(1)]
					metres := (uvw[0]*float64(east) + uvw[1]*float64(north)) * pixelArcmin / 60 * degree
					v := valueAt(means, cell{first, second, channel}.index(b.Channels)*pairings)
					sum += real(v * turn(-metres*hz/lightSpeed))
				}
			}
			return sum
		}
		if !peaksAtSource(image) {
			wrong++
		}
		name, peak := []string{"Arrow", "UVH5"}[i], 100*100*b.toneGain()*stations*(stations-1)/2
		across, up := Series{Name: name}, Series{Name: name}
		for pixel := -imageRadius; pixel <= imageRadius; pixel++ {
			across.add(float64(pixel*pixelArcmin), image(pixel, sourceNorth)/peak)
			up.add(float64(pixel*pixelArcmin), image(sourceEast, pixel)/peak)
		}
		cuts[0], cuts[1] = append(cuts[0], across), append(cuts[1], up)
	}
	for _, name := range names[1:] {
		if !(p.beams["source"].power(0, 0, hz) > p.beams[name].power(0, 0, hz)) {
			wrong++
		}
	}
	c.set("source_side", float64(wrong))
	c.plot("East of the pointing (arcmin); the source is at 28", "Brightness (of the source's)", nil, cuts[0]...)
	c.plot("North of the pointing (arcmin); the source is at 16", "Brightness (of the source's)", nil, cuts[1]...)
	return nil
}

func peaksAtSource(image func(east, north int) float64) bool {
	peak := image(sourceEast, sourceNorth)
	for east := -imageRadius; east <= imageRadius; east++ {
		for north := -imageRadius; north <= imageRadius; north++ {
			if (east != sourceEast || north != sourceNorth) && !(image(east, north) < peak) {
				return false
			}
		}
	}
	return true
}

// measured is the first integration and subband of a UVH5 file.
type measured struct {
	means []float32
	uvw   [][3]float64 // [baseline], in metres
}

func readUVH5(path string) (*measured, error) {
	r, err := uvh5.Open(path)
	if err != nil {
		return nil, err
	}
	header := r.Header()
	m := &measured{uvw: make([][3]float64, header.Baselines())}
	for integration, err := range r.Integrations() {
		if err == nil && m.means == nil { // Close gives the error
			means, _ := integration.Subband(0)
			m.means = slices.Clone(means)
		}
	}
	if err := r.Close(); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return nil, err
	}
	sets, err := hdf5.Open(file, stat.Size())
	if err != nil {
		return nil, err
	}
	uvw, raw := sets["/Header/uvw_array"], make([]byte, binary.Size(m.uvw))
	if uvw == nil || m.means == nil {
		return nil, errors.New("the UVH5 file has no integration")
	}
	if err = uvw.ReadRows(0, 0, raw); err == nil {
		_, err = binary.Decode(raw, binary.LittleEndian, m.uvw)
	}
	return m, err
}
