package kernels

import (
	"fmt"
	"math"
)

// kaiserBeta shapes the prototype's window for 91 dB of stop-band attenuation.
const kaiserBeta = 9.0695

// FilterBank is a polyphase filter bank, which cuts a subband into channels.
type FilterBank struct {
	Channels   int // a power of two
	Taps       int // 1 is a plain FFT; one channel takes one tap
	MaxSpectra int // the most spectra in one block

	Bandpass []float32 // [channel]: multiplies the voltages; may be empty

	// Real is the plan's Format.Real. Real samples take two for each channel, and channel 0 is on the lower edge.
	Real bool `json:",omitempty"`
}

// Stride is the number of samples from one spectrum to the next.
func (f FilterBank) Stride() int {
	if f.Real {
		return 2 * f.Channels
	}
	return f.Channels
}

// BaseHz is f_base, a channel's centre in the band as it is sampled at some rate.
func (f FilterBank) BaseHz(channel int, rateHz float64) float64 {
	if !f.Real {
		channel -= f.Channels / 2
	}
	return float64(channel) * rateHz / float64(f.Stride())
}

// OffsetHz is how far a channel's centre is above the middle of its subband, so f_sky less Lane.CentresHz.
func (f FilterBank) OffsetHz(channel int, rateHz float64) float64 {
	if f.Real {
		return f.BaseHz(channel, rateHz) - rateHz/4
	}
	return f.BaseHz(channel, rateHz)
}

// Window is the number of samples that one spectrum is made from.
func (f FilterBank) Window() int { return f.Taps * f.Stride() }

// WindowStart is the first sample of a spectrum's window, which is centred on the samples that the spectrum
// stands for. Both count from the observation's start.
func (f FilterBank) WindowStart(spectrum int64) int64 {
	return spectrum*int64(f.Stride()) - int64((f.Window()-f.Stride())/2)
}

// Prototype is the low-pass filter over one window, scaled so that white noise keeps its power in every
// channel. It has the shape of the filter in COBALT, LOFAR's correlator.
func (f FilterBank) Prototype() []float64 {
	h := make([]float64, f.Window())
	length, energy := float64(len(h)), 0.0
	for j := range h {
		h[j] = 1
		if f.Taps > 1 {
			t := float64(j) - (length-1)/2 // never zero: the length is even
			edge := 2 * t / (length - 1)
			angle := math.Pi * t / (2 * length)
			h[j] = math.Sin(float64(2*f.Taps-1)*angle) / math.Sin(angle) * besselI0(kaiserBeta*math.Sqrt(1-edge*edge))
		}
		energy += h[j] * h[j]
	}
	for j := range h {
		h[j] /= math.Sqrt(energy)
	}
	return h
}

// Coefficients is the prototype as a backend applies it, [tap][sample in the stride]. For complex samples its sign
// alternates, which moves the subband's centre to the middle channel, so that a forward FFT gives rising frequency.
func (f FilterBank) Coefficients() []float32 {
	out := make([]float32, f.Window())
	for j, h := range f.Prototype() {
		out[j] = float32(h)
		if !f.Real && j%2 == 1 {
			out[j] = -out[j]
		}
	}
	return out
}

func besselI0(x float64) float64 {
	sum, term := 1.0, 1.0
	for k := 1.0; term > 1e-18*sum; k++ {
		term *= x * x / (4 * k * k)
		sum += term
	}
	return sum
}

func (f FilterBank) validate() error {
	switch {
	case f.Channels > MaxChannels || !isPowerOfTwo(f.Channels):
		return fmt.Errorf("%d channels: it must be a power of two from 1 to %d", f.Channels, MaxChannels)
	case f.Taps < 1 || f.Taps > MaxTaps:
		return fmt.Errorf("%d taps: the limit is 1 to %d", f.Taps, MaxTaps)
	case f.Stride() == 1 && f.Taps != 1:
		return fmt.Errorf("%d taps: one channel means no filter, and so one tap", f.Taps)
	case len(f.Bandpass) != 0 && len(f.Bandpass) != f.Channels:
		return fmt.Errorf("a bandpass of %d channels, not %d", len(f.Bandpass), f.Channels)
	case f.MaxSpectra < 1:
		return fmt.Errorf("blocks of %d spectra: a block needs at least one", f.MaxSpectra)
	}
	return nil
}
