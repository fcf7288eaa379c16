package qualify

import (
	"context"
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/stat"
)

func noise() experiment {
	return experiment{"noise", "Noise", []Requirement{
		{Name: "noise_power", Text: "Error in the power of noise", Limit: 0.5, Unit: "%"},
		{Name: "sensitivity", Text: "Sensitivity lost against float64", Limit: 0.1, Unit: "%"},
	}, measureNoise}
}

// noiseSamples makes the chance error of a mean power about 0.06%.
const noiseSamples = 1 << 19

func measureNoise(ctx context.Context, b *bench, c *Check) error {
	c.Method = "Independent 8-bit Gaussian noise, from 1 to 24 counts, at four stations. The power of each input and " +
		"beam, over all channels, is compared with the mean square of the samples. The sensitivity lost is 1 less the " +
		"correlation of a baseline's visibilities, or a beam's samples, with those of a plain float64 calculation."
	sigmas, lead := []float64{1, 4, 11, 24}, (b.window()-b.Channels)/2
	inputs := make([][]complex64, 2*len(sigmas)) // [station][polarisation], flat; from the first window's start
	for i := range inputs {
		r := random(1000 + i)
		draw := func() float32 { return float32(min(max(math.Round(r.NormFloat64()*sigmas[i/2]), -127), 127)) }
		inputs[i] = make([]complex64, noiseSamples+2*lead)
		for n := range inputs[i] {
			inputs[i][n] = complex(draw(), draw())
		}
	}
	p, err := b.observe(ctx, c, trial{stations: len(sigmas), subbands: 1, bits: 8, samples: noiseSamples,
		integration: b.span(1 << 14), beams: []object{{"name": "coherent"}, {"name": "incoherent", "incoherent": true}},
		signal: func(station, _ int) stream {
			return func(n int) (x, y complex128) {
				if n += lead; n < 0 || n >= len(inputs[0]) {
					return 0, 0
				}
				return complex128(inputs[2*station][n]), complex128(inputs[2*station+1][n])
			}
		}})
	if err != nil {
		return err
	}
	levels := b.noiseLevels(p, inputs, lead)
	c.set("noise_power", worst(levels...))
	c.plot("Input or beam", "Error in power (%)", []float64{-0.5, 0.5}, levels...)

	spectra, h := make([][]complex128, len(inputs)), b.prototype()
	for i := range inputs {
		spectra[i] = b.channelise(inputs[i], h)
	}
	lost := []Series{b.baselineLosses(p, spectra), {Name: "beam", Dots: true}}
	lost[1].add(float64(len(lost[0].X)), b.beamLoss(p.beams["coherent"], spectra))
	c.set("sensitivity", worst(lost...))
	c.plot("Baseline or beam", "Sensitivity lost (%)", []float64{0.1}, lost...)
	return nil
}

func (b *bench) noiseLevels(p *products, inputs [][]complex64, lead int) []Series {
	autos, beams, stokesI := Series{Name: "inputs", Dots: true}, Series{Name: "beams", Dots: true}, 0.0
	for i, input := range inputs {
		var want, got float64
		for _, x := range input[lead:][:noiseSamples] {
			want += power(complex128(x)) / noiseSamples
		}
		for integration := range p.rows {
			for channel := range b.Channels {
				got += real(p.vis(integration, 0, cell{i / 2, i / 2, channel}, i%2*yy))
			}
		}
		autos.add(float64(i), percentOff(got/float64(len(p.rows)*b.Channels), want))
		stokesI += want / float64(len(inputs)/2)
	}
	for i, name := range []string{"coherent", "incoherent"} {
		beam, got := p.beams[name], 0.0
		for channel := range b.Channels {
			got += beam.mean(0, int(beam.Samples), b.skyHz(0, channel)) / float64(b.Channels)
		}
		beams.add(float64(len(inputs)+i), percentOff(got, stokesI))
	}
	return []Series{autos, beams}
}

// channelise gives [spectrum][channel].
func (b *bench) channelise(input []complex64, h []float64) []complex128 {
	n, fft := b.Channels, fourier.NewCmplxFFT(b.Channels)
	spectra, folded := make([]complex128, 0, noiseSamples), make([]complex128, n)
	for first := 0; first < noiseSamples; first += n {
		clear(folded)
		for j, x := range input[first:][:len(h)] {
			folded[j&(n-1)] += complex(h[j]*float64(real(x)), h[j]*float64(imag(x)))
		}
		fft.Coefficients(folded, folded)
		spectra = append(append(spectra, folded[n/2:]...), folded[:n/2]...)
	}
	return spectra
}

// baselineLosses uses that whatever the pipeline adds to, or leaves out of, a visibility of pure noise lowers its
// correlation with the ideal one by just the factor by which it would lower a faint source's signal-to-noise.
func (b *bench) baselineLosses(p *products, spectra [][]complex128) Series {
	s, length := Series{Name: "baselines", Dots: true}, noiseSamples/len(p.rows)
	for second := range len(spectra) / 2 {
		for first := range second {
			var got, want []float64
			for i := range len(p.rows) * pairings {
				integration, product := i/pairings, i%pairings
				x, y := spectra[2*first+product/2][integration*length:], spectra[2*second+product%2][integration*length:]
				sums := make([]complex128, b.Channels)
				for j := range length {
					sums[j&(b.Channels-1)] += cmplx.Conj(x[j]) * y[j]
				}
				for channel, sum := range sums {
					v := p.vis(integration, 0, cell{first, second, channel}, product)
					got, want = append(got, real(v), imag(v)), append(want, real(sum), imag(sum))
				}
			}
			s.add(float64(len(s.X)), 100*(1-stat.Correlation(got, want, nil)))
		}
	}
	return s
}

func (b *bench) beamLoss(beam *filterbank, spectra [][]complex128) float64 {
	want := make([]float64, noiseSamples/beamSpectra) // [sample][channel]
	for j := range noiseSamples {
		var sums [2]complex128
		for i := range spectra {
			sums[i%2] += spectra[i][j]
		}
		want[j/b.Channels/beamSpectra*b.Channels+j%b.Channels] += power(sums[0]) + power(sums[1])
	}
	got := make([]float64, len(want))
	for i := range got {
		got[i] = beam.power(i/b.Channels, 0, b.skyHz(0, i%b.Channels))
	}
	return 100 * (1 - stat.Correlation(got, want, nil))
}
