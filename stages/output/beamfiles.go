package output

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/format/arrowbeam"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/dada"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/stages"
)

type beamFormat struct {
	suffix      string
	bits        int
	descriptors int // that a writer has open at most
	check       func(beam.Header) error
	heapBytes   func(beam.Header) int64
	create      func(string, beam.Header) (beam.Writer, error)
}

// BeamFiles stores an observation's beams in a folder, which must exist by the first call of Open.
type BeamFiles struct {
	Dir         string
	Observation *stages.Observation
	Array       *array.Array
	Formats     []string // filterbank, dada or arrow
	Bits        int      // of filterbanks
}

func (b BeamFiles) format(name string) beamFormat {
	switch name {
	case "filterbank":
		descriptors := 2 // with its mask
		if b.Bits == 8 {
			descriptors += 2 // its scale, and the samples that await it
		}
		return beamFormat{".fil", b.Bits, descriptors, sigproc.Check, sigproc.HeapBytes, sigproc.Create}
	case "dada":
		return beamFormat{".dada", 32, 2, dada.Check, dada.HeapBytes, dada.Create}
	default:
		return beamFormat{".arrows", 32, 1, arrowbeam.Check, arrowbeam.HeapBytes, arrowbeam.Create}
	}
}

// header describes a part of a beam. Angles that cannot be known stay 0.
func (b BeamFiles) header(part BeamPart, format beamFormat) beam.Header {
	o, f, pointing := b.Observation, b.Observation.Plan.Beamformer, b.Array.Pointings[part.Pointing]
	h := beam.Header{
		Name: pointing.Beams[part.Beam].Name, Telescope: o.Telescope, Observation: o.Name, Kind: string(f.Stokes),
		Start: part.Start, SampleSeconds: float64(f.SampleLength()) / o.Rate.Hz(),
		Channels: f.Bank.Channels, ChannelWidthHz: o.Rate.Hz() / float64(f.Bank.Stride()),
		Pols: o.Plan.Format.Pols, Bits: format.bits,
	}
	for _, subband := range pointing.Subbands {
		h.SubbandCentresHz = append(h.SubbandCentresHz, o.Subbands[subband].CentreHz)
	}
	d, site := pointing.Beams[part.Beam].Direction, b.Array.Reference
	switch sited := sky.OnEarth(site) == nil; {
	case d == nil:
	case d.Horizontal:
		if h.Azimuth, h.Elevation = d.Lon, d.Lat; sited {
			icrs := b.Array.Earth.At(part.Start).ICRS(*d, site)
			h.RA, h.Dec = icrs.Lon, icrs.Lat
		}
	default:
		if h.RA, h.Dec = d.Lon, d.Lat; sited {
			h.Azimuth, h.Elevation = b.Array.Earth.At(part.Start).Horizon(*d, site)
		}
	}
	return h
}

// each visits every format of every beam, at a start that any format takes.
func (b BeamFiles) each(visit func(beam.Header, beamFormat)) {
	for i, pointing := range b.Array.Pointings {
		for index := 0; index < len(pointing.Beams) && len(pointing.Subbands) > 0; index++ {
			for _, name := range b.Formats {
				format := b.format(name)
				visit(b.header(BeamPart{Pointing: i, Beam: index, Start: time.Unix(1e9, 0)}, format), format)
			}
		}
	}
}

// Check refuses what a format would, and names whose files would be another's.
func (b BeamFiles) Check() (err error) {
	var names []string
	b.each(func(h beam.Header, format beamFormat) {
		if names = append(names, h.Name); err == nil {
			err = format.check(h)
		}
	})
	if err != nil {
		return err
	}
	return CheckPartNames(names)
}

// Needs is the memory that the writers keep, and the most files that they have open.
func (b BeamFiles) Needs() (heapBytes int64, descriptors int) {
	b.each(func(h beam.Header, format beamFormat) {
		heapBytes, descriptors = heapBytes+format.heapBytes(h), descriptors+format.descriptors
	})
	return heapBytes, descriptors
}

// Open is an OpenBeam.
func (b BeamFiles) Open(part BeamPart) (writers []beam.Writer, err error) {
	for _, name := range b.Formats {
		format := b.format(name)
		h := b.header(part, format)
		writer, err := format.create(filepath.Join(b.Dir, partName(h.Name, part.Number)+format.suffix), h)
		if err != nil {
			return writers, fmt.Errorf("beam %q: %w", h.Name, err)
		}
		writers = append(writers, writer)
	}
	return writers, nil
}
