package kernels

import (
	"errors"
	"fmt"
)

// Block is a span of time for one lane, from all stations. It is self-contained: a backend's result is a pure
// function of the plan and the block, so a block can run again anywhere.
type Block struct {
	Number int64
	Lane   int
	Inputs []Input // [station]

	// OddOrigin says that the observation's first sample has an odd absolute index. Inverted real bands need it.
	OddOrigin bool `json:",omitempty"`
	// Peak bounds the magnitude of float32 samples, and is unused for others. The GPU scales spectra by it, so it
	// should be close: see FloatPeak.
	Peak float32 `json:",omitempty"`

	Delays      []DelayCell  // in order, and over all of its spectra; or none
	Calibration *Calibration // or nil

	// The spectra of the correlator's and the beamformer's filter banks. Either may have none, and then has no
	// results. The beamformer's are those of the beam samples that start in the block, so they may end later.
	Correlate, Beamform Spectra

	// Scale, unless 0, multiplies the visibilities, and not the beams. It lets a backend hand over means.
	Scale float32 `json:",omitempty"`

	// Visibilities receives sums over the block, not means: [subband][baseline][channel][product][re, im].
	// The backend writes all of it, whatever it held.
	Visibilities []float32
	// Beams likewise receives [subband][beam of its pointing][channel][sample][component].
	Beams []float32
	// Flags likewise receives 1 for each flagged cell, and 0 for the others: the correlator's
	// [subband][channel][window][station of the plan], and then the beamformer's
	// [subband][channel][window][station of the beamformer]. It is empty unless the plan is Flagging.
	Flags []byte `json:",omitempty"`
}

// Input is one station's frames. They cover the window of every valid spectrum, and may hold anything
// elsewhere; a station with no valid spectrum may bring none.
type Input struct {
	First  int64     // the first sample of the first frame, counted from the observation's start
	Frames [2][]byte // whole frames, in two runs where they wrap around the end of a ring
}

// Bytes is the size of both runs.
func (in Input) Bytes() int { return len(in.Frames[0]) + len(in.Frames[1]) }

// Spectra is a run of a filter bank's spectra.
type Spectra struct {
	First int64 // counted from the observation's start
	Count int

	// Valid is [pointing][station], flat, with bit i for spectrum First+i: pointings shift a station differently.
	// An invalid spectrum counts as zeros.
	Valid []Mask
}

// Pass is the spectra that one filter bank makes of a block.
type Pass struct {
	Bank FilterBank
	Spectra
}

// Passes lists those that have spectra, the correlator's first.
func (p *Plan) Passes(b *Block) (passes []Pass) {
	if b.Correlate.Count != 0 {
		passes = append(passes, Pass{p.Correlator, b.Correlate})
	}
	if b.Beamform.Count != 0 && p.Beamformer != nil {
		passes = append(passes, Pass{p.Beamformer.Bank, b.Beamform})
	}
	return passes
}

// ResultLengths is how long a block's Visibilities and Beams must be.
func (p *Plan) ResultLengths(b *Block) (visibilities, beams int) {
	subbands := p.Lanes[b.Lane].Subbands()
	if b.Correlate.Count != 0 {
		visibilities = subbands * p.VisibilityFloats()
	}
	return visibilities, p.BeamFloats(b.Lane, subbands, b.Beamform.Count)
}

// Check reports whether the block fits the plan, so that a backend never reads or writes out of bounds.
func (p *Plan) Check(b *Block) error {
	if err := p.check(b); err != nil {
		return fmt.Errorf("block %d does not fit the plan: %w", b.Number, err)
	}
	return nil
}

func (p *Plan) check(b *Block) error {
	if b.Lane < 0 || b.Lane >= len(p.Lanes) {
		return fmt.Errorf("lane %d of %d", b.Lane, len(p.Lanes))
	}
	if len(b.Inputs) != p.Stations {
		return fmt.Errorf("%d inputs for %d stations", len(b.Inputs), p.Stations)
	}
	if p.Format.Floats() && !(b.Peak >= MinPeak && b.Peak <= MaxPeak) {
		return fmt.Errorf("a peak of %g: the limit is %g to %g", b.Peak, MinPeak, MaxPeak)
	}
	if !(b.Scale >= 0 && b.Scale <= 1) {
		return fmt.Errorf("a scale of %g: the limit is 0 to 1", b.Scale)
	}
	size := p.FrameBytes(b.Lane)
	for station, in := range b.Inputs {
		if len(in.Frames[0])%size != 0 || len(in.Frames[1])%size != 0 || in.Bytes() > p.MaxFrames*size {
			return fmt.Errorf("station %d brings %d bytes, which is not up to %d whole frames of %d",
				station, in.Bytes(), p.MaxFrames, size)
		}
	}
	if f, s := p.Beamformer, b.Beamform; s.Count != 0 && (f == nil || s.Count%f.Average != 0 || s.First%int64(f.Average) != 0) {
		return fmt.Errorf("%d spectra from %d are not whole samples of a beam", s.Count, s.First)
	}
	passes := p.Passes(b)
	if len(passes) == 0 {
		return errors.New("0 spectra")
	}
	if err := p.checkDelays(b); err != nil {
		return err
	}
	for _, pass := range passes {
		if err := p.checkPass(b, pass); err != nil {
			return err
		}
	}
	visibilities, beams := p.ResultLengths(b)
	if len(b.Visibilities) != visibilities {
		return fmt.Errorf("room for %d visibility values, not %d", len(b.Visibilities), visibilities)
	}
	if len(b.Beams) != beams {
		return fmt.Errorf("room for %d beam values, not %d", len(b.Beams), beams)
	}
	if correlator, beamformer := p.FlagLengths(b); len(b.Flags) != correlator+beamformer {
		return fmt.Errorf("room for %d flags, not %d", len(b.Flags), correlator+beamformer)
	}
	return nil
}

func (p *Plan) checkPass(b *Block, s Pass) error {
	if s.Count < 1 || s.Count > s.Bank.MaxSpectra {
		return fmt.Errorf("%d spectra, not 1 to %d", s.Count, s.Bank.MaxSpectra)
	}
	if len(s.Valid) != p.PointingCount()*p.Stations {
		return fmt.Errorf("%d masks for %d stations and %d pointings", len(s.Valid), p.Stations, p.PointingCount())
	}
	for i, valid := range s.Valid {
		if len(valid) != MaskWords(s.Count) || s.Count%64 != 0 && valid[len(valid)-1]>>(s.Count%64) != 0 {
			return fmt.Errorf("the mask of station %d is not %d spectra long", i%p.Stations, s.Count)
		}
	}
	cells, stride := p.Cells(b), int64(s.Bank.Stride())
	if cells[0].From > s.First*stride || cells[len(cells)-1].To < (s.First+int64(s.Count))*stride {
		return errors.New("its delays do not cover its spectra")
	}
	for _, cell := range cells {
		from, to := cell.Within(s.First, s.Count, s.Bank.Stride())
		for i, valid := range s.Valid {
			first, last := valid.bounds(from, to)
			in, shift := b.Inputs[i%p.Stations], cell.Stations[i].Shift
			end := in.First + int64(in.Bytes()/p.FrameBytes(b.Lane)*p.Format.FrameSamples)
			if first <= last && (s.Bank.WindowStart(s.First+int64(first))-shift < in.First ||
				s.Bank.WindowStart(s.First+int64(last))-shift+int64(s.Bank.Window()) > end) {
				return fmt.Errorf("station %d has valid spectra outside its frames", i%p.Stations)
			}
		}
	}
	return nil
}
