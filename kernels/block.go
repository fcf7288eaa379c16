package kernels

import "fmt"

// Block is a span of time for one lane, from all stations. It is self-contained: a backend's result is a pure
// function of the plan and the block, so a block can run again anywhere.
type Block struct {
	Number int64
	Lane   int
	Inputs []Input // [station]

	Correlate Spectra

	// Visibilities receives sums over the block, not means: [subband][baseline][channel][product][re, im].
	// The backend writes all of it, whatever it held.
	Visibilities []float32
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
	Valid []Mask // [station], bit i for spectrum First+i. An invalid spectrum counts as zeros.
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
	size := p.FrameBytes(b.Lane)
	for station, in := range b.Inputs {
		if len(in.Frames[0])%size != 0 || len(in.Frames[1])%size != 0 || in.Bytes() > p.MaxFrames*size {
			return fmt.Errorf("station %d brings %d bytes, which is not up to %d whole frames of %d",
				station, in.Bytes(), p.MaxFrames, size)
		}
	}
	if want := p.Lanes[b.Lane].Subbands() * p.VisibilityFloats(); len(b.Visibilities) != want {
		return fmt.Errorf("room for %d visibility values, not %d", len(b.Visibilities), want)
	}
	return p.checkSpectra(b, p.Correlator, b.Correlate)
}

func (p *Plan) checkSpectra(b *Block, bank FilterBank, s Spectra) error {
	if s.Count < 1 || s.Count > bank.MaxSpectra {
		return fmt.Errorf("%d spectra, not 1 to %d", s.Count, bank.MaxSpectra)
	}
	if len(s.Valid) != p.Stations {
		return fmt.Errorf("%d masks for %d stations", len(s.Valid), p.Stations)
	}
	for station, valid := range s.Valid {
		first, last := valid.bounds()
		if len(valid) != MaskWords(s.Count) || last >= s.Count {
			return fmt.Errorf("the mask of station %d is not %d spectra long", station, s.Count)
		}
		in := b.Inputs[station]
		end := in.First + int64(in.Bytes()/p.FrameBytes(b.Lane)*p.Format.FrameSamples)
		if last >= 0 && (bank.WindowStart(s.First+int64(first)) < in.First ||
			bank.WindowStart(s.First+int64(last))+int64(bank.Window()) > end) {
			return fmt.Errorf("station %d has valid spectra outside its frames", station)
		}
	}
	return nil
}
