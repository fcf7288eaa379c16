package output

import (
	"fmt"
	"os"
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
	check       func(beam.Header) (heapBytes int64, err error)
	create      func(string, beam.Header) (beam.Writer, error)
	resume      func(string, beam.Header, []byte) (beam.Writer, error)
}

// BeamFiles stores an observation's beams in a folder, which must exist by the first write.
type BeamFiles struct {
	Dir         string
	Observation *stages.Observation
	Formats     []string // filterbank, dada or arrow
	Bits        int      // of filterbanks

	// Array gives the geometry of any scan so far, to many goroutines at once. Scans differ only in directions.
	Array func(scan int) *array.Array
}

func (b BeamFiles) format(name string) beamFormat {
	switch name {
	case "filterbank":
		descriptors := 2 // with its mask
		if b.Bits == 8 {
			descriptors += 2 // its scale, and the samples that await it
		}
		return beamFormat{".fil", b.Bits, descriptors, sigproc.Check, sigproc.Create, sigproc.Resume}
	case "dada":
		return beamFormat{".dada", 32, 2, dada.Check, dada.Create, dada.Resume}
	default:
		return beamFormat{".arrows", 32, 1, arrowbeam.Check, arrowbeam.Create, arrowbeam.Resume}
	}
}

// header describes a part of a beam. Angles that cannot be known stay 0.
func (b BeamFiles) header(part BeamPart, format beamFormat) beam.Header {
	a := b.Array(part.Scan)
	o, f, pointing := b.Observation, b.Observation.Plan.Beamformer, a.Pointings[part.Pointing]
	h := beam.Header{
		Name: pointing.Beams[part.Beam].Name, Telescope: o.Telescope, Observation: o.Name, Kind: string(f.Stokes),
		Start: part.Start, SampleSeconds: float64(f.SampleLength()) / o.Rate.Hz(),
		Channels: f.Bank.Channels, ChannelWidthHz: o.Rate.Hz() / float64(f.Bank.Stride()),
		Pols: o.Plan.Format.Pols, Bits: format.bits, Flagging: o.Plan.Flagging(),
	}
	for _, subband := range pointing.Subbands {
		h.SubbandCentresHz = append(h.SubbandCentresHz, middleHz(o, f.Bank, subband))
	}
	d, site := pointing.Beams[part.Beam].Direction, a.Reference
	switch sited := sky.OnEarth(site) == nil; {
	case d == nil:
	case d.Horizontal:
		if h.Azimuth, h.Elevation = d.Lon, d.Lat; sited {
			icrs := a.Earth.At(part.Start).ICRS(*d, site)
			h.RA, h.Dec = icrs.Lon, icrs.Lat
		}
	default:
		if h.RA, h.Dec = d.Lon, d.Lat; sited {
			h.Azimuth, h.Elevation = a.Earth.At(part.Start).Horizon(*d, site)
		}
	}
	return h
}

// each visits every format of every beam, at a start that any format takes.
func (b BeamFiles) each(visit func(beam.Header, beamFormat)) {
	for i, pointing := range b.Array(0).Pointings {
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
			_, err = format.check(h)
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
		bytes, _ := format.check(h) // a header that Check refuses needs none
		heapBytes, descriptors = heapBytes+bytes, descriptors+format.descriptors
	})
	return heapBytes, descriptors
}

// Sinks gives one for each format.
func (b BeamFiles) Sinks() (sinks []BeamSink) {
	for _, name := range b.Formats {
		sinks = append(sinks, BeamSink{name, func(part BeamPart) (beam.Writer, error) { return b.open(part, name) }})
	}
	return sinks
}

func (b BeamFiles) open(part BeamPart, name string) (beam.Writer, error) {
	format := b.format(name)
	h := b.header(part, format)
	path := filepath.Join(b.Dir, partName(h.Name, part.Number)+format.suffix)
	if part.state != nil {
		return format.resume(path, h, *part.state)
	}
	file := &beamFile{unused: []string{path}}
	if name != "arrow" {
		file.unused = append(file.unused, beam.MaskPath(path), sigproc.ScalePath(path))
	}
	var err error
	if file.Writer, err = format.create(path, h); err != nil {
		file.discard()
		return nil, fmt.Errorf("beam %q: %w", h.Name, err)
	}
	return file, nil
}

// beamFile leaves nothing behind unless it has stored a chunk, so that trying a full disk makes no empty files.
type beamFile struct {
	beam.Writer
	unused []string // its paths, until then
}

func (f *beamFile) Write(c beam.Chunk) error {
	err := f.Writer.Write(c)
	if err == nil {
		f.unused = nil
	}
	return err
}

func (f *beamFile) Close() error {
	defer f.discard()
	return f.Writer.Close()
}

func (f *beamFile) discard() {
	for _, path := range f.unused {
		_ = os.Remove(path) // it may never have been made
	}
}
