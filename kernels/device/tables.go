package device

import (
	"math"
	"math/cmplx"
	"slices"
	"unsafe"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

const tableAlignment = 8

// tables packs all that the kernels need to know of a block, besides its frames, for one upload.
type tables struct {
	host   []byte // pinned, with room for tableBytes
	device cuda.Buffer
}

// add appends a table, and returns where it will be on the device.
func add[T any](t *tables, values []T) cuda.Buffer {
	from := ceilDiv(len(t.host), tableAlignment) * tableAlignment
	data := asBytes(values)
	t.host = t.host[:from+len(data)]
	copy(t.host[from:], data)
	return t.device.Slice(from, len(t.host))
}

// asBytes views values without pointers as the device will see them: both sides are little-endian.
func asBytes[T any](values []T) []byte {
	var value T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(value)))
}

// tableBytes bounds the tables of one block.
func tableBytes(p *kernels.Plan) int {
	cells, pointings, inputs := max(p.MaxCells, 1), p.PointingCount(), p.Stations*p.Format.Pols
	bytes := 8*p.MaxSubbands()*inputs + 4*inputs + tableAlignment
	for _, b := range banks(p) {
		bytes += pointings * p.Stations * (8*kernels.MaskWords(b.MaxSpectra) + cells*int(unsafe.Sizeof(stationEntry{})))
	}
	if f := p.Beamformer; f != nil {
		for _, beams := range f.Beams {
			bytes += 4*f.Bank.MaxSpectra + tableAlignment + 8*cells*beams.Coherent*len(f.Stations)
		}
	}
	return bytes
}

// job is a block and where its tables are on the device. Those of pointings that its lane lacks are left out.
type job struct {
	*kernels.Block
	cells  []kernels.DelayCell
	frames cuda.Buffer

	correlate, beamform *pass // nil with no spectra
	gains, extraDelays  cuda.Buffer
	factors             []cuda.Buffer   // [pointing]; with flagging, the counts of valid stations that they are made from
	beamDelays          [][]cuda.Buffer // [cell][pointing]
}

// pass is one filter bank's part of a job.
type pass struct {
	*bank
	kernels.Spectra
	scale   float32
	windows int
	flags   []byte          // its part of the block's
	masks   []cuda.Buffer   // [pointing]
	entries [][]cuda.Buffer // [cell][pointing]
}

func (b *backend) newJob(block *kernels.Block, frames cuda.Buffer, t *tables) *job {
	p := b.plan
	j := &job{Block: block, cells: p.Cells(block), frames: frames}
	peak := float64(p.Peak(block))
	if c := block.Calibration; c != nil {
		samples, gains := make([]float32, len(c.DelaysSeconds)), make([]gainEntry, len(c.Gains))
		for i, seconds := range c.DelaysSeconds {
			samples[i] = float32(seconds * p.SampleRateHz)
		}
		largest := math.SmallestNonzeroFloat32
		for i, g := range c.Gains {
			size, angle := cmplx.Polar(complex(float64(g[0]), float64(g[1])))
			gains[i], largest = gainEntry{float32(size), float32(angle / (2 * math.Pi))}, max(largest, size)
		}
		j.gains, j.extraDelays, peak = add(t, gains), add(t, samples), peak*largest
	}
	correlatorFlags, _ := p.FlagLengths(block)
	if block.Correlate.Count > 0 {
		j.correlate = j.newPass(p, b.correlator, block.Correlate, block.Flags[:correlatorFlags], peak, t)
	}
	if block.Beamform.Count > 0 {
		j.beamform = j.newPass(p, b.beamformer, block.Beamform, block.Flags[correlatorFlags:], peak, t)
		j.factors = j.byPointing(p, func(pointing int) cuda.Buffer {
			if p.Flagging() {
				return add(t, p.ValidStations(block.Beamform, pointing))
			}
			return add(t, beamFactors(p, block.Beamform, pointing, j.beamform.scale))
		})
		for _, cell := range j.cells {
			j.beamDelays = append(j.beamDelays, j.byPointing(p, func(pointing int) cuda.Buffer {
				return add(t, cell.Beams[pointing])
			}))
		}
	}
	return j
}

func (j *job) newPass(p *kernels.Plan, b *bank, spectra kernels.Spectra, flags []byte, peak float64, t *tables) *pass {
	s := &pass{bank: b, Spectra: spectra, scale: halfScale(b.gain * peak), windows: p.Windows(spectra.Count), flags: flags}
	s.masks = j.byPointing(p, func(pointing int) cuda.Buffer {
		return add(t, slices.Concat(spectra.Valid[pointing*p.Stations:][:p.Stations]...))
	})
	for _, cell := range j.cells {
		s.entries = append(s.entries, j.byPointing(p, func(pointing int) cuda.Buffer {
			return add(t, s.stationEntries(p, j.Block, cell, pointing))
		}))
	}
	return s
}

func (j *job) byPointing(p *kernels.Plan, table func(pointing int) cuda.Buffer) []cuda.Buffer {
	list := make([]cuda.Buffer, p.PointingCount())
	for pointing := range list {
		if used := p.Lanes[j.Lane].Pointings; slices.Contains(used, pointing) || len(used) == 0 && pointing == 0 {
			list[pointing] = table(pointing)
		}
	}
	return list
}
