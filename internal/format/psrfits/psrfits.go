// Package psrfits converts a filterbank to search-mode PSRFITS. docs/beam-files.md describes the result.
package psrfits

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/fits"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

// A row holds a power of two of samples, within both bounds where it can.
const maxRowSamples, maxRowValues = 1024, 16 << 20

// Export writes the filterbank at a path to out, replacing any file there only when it has succeeded.
func Export(out, filterbankPath string) error {
	in, err := sigproc.Open(filterbankPath)
	if err != nil {
		return err
	}
	defer in.Close()
	h := in.Header
	if h.Samples == 0 {
		return fmt.Errorf("%s holds no samples, so there is nothing to export", filterbankPath)
	}
	e := &exporter{in: in, rowSamples: maxRowSamples}
	values := h.Channels * h.Components
	for e.rowSamples > 1 && (e.rowSamples*values > maxRowValues || int64(e.rowSamples/2) >= h.Samples) {
		e.rowSamples /= 2
	}
	return fits.WriteFile(out, e.write)
}

type exporter struct {
	in         *sigproc.Reader
	rowSamples int
	stretches  []beam.Stretch // those read from the mask that have not ended; the last may not have begun
}

func (e *exporter) write(file *os.File) error {
	h := e.in.Header
	if _, err := file.Write(slices.Concat(primaryHeader(h), tableHeader(h, e.rowSamples))); err != nil {
		return err
	}
	values := h.Channels * h.Components
	block, row, size := make([]float32, e.rowSamples*values), []byte(nil), int64(0)
	for first := int64(0); first < h.Samples; first += int64(e.rowSamples) {
		samples, err := e.in.Read(block)
		if err != nil {
			return err
		}
		weights, err := e.weights(first, first+int64(samples))
		if err != nil {
			return err
		}
		seconds := float64(e.rowSamples) * h.SampleSeconds
		row = fits.AppendD(row[:0], seconds, float64(first)*h.SampleSeconds+seconds/2)
		row = fits.AppendE(row, float32(h.Azimuth/degree), float32(90-h.Elevation/degree))
		for channel := range h.Channels {
			row = fits.AppendD(row, (h.FirstHz+float64(channel)*h.StepHz)/1e6)
		}
		row = appendScaled(fits.AppendE(row, weights...), block, samples, values)
		if _, err := file.Write(row); err != nil {
			return err
		}
		size += int64(len(row))
	}
	_, err := file.Write(fits.Padding(size))
	return err
}

// weights gives 0 to a channel with no real sample in [from, to), and 1 to the others. Readers multiply the
// values by it, so a fraction would put back the step that filling took out.
func (e *exporter) weights(from, to int64) ([]float32, error) {
	for len(e.stretches) == 0 || e.stretches[len(e.stretches)-1].First < to {
		s, err := e.in.NextStretch()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		e.stretches = append(e.stretches, s)
	}
	lost := make([]int64, e.in.Header.Channels)
	for _, s := range e.stretches {
		low, high := e.in.Header.ChannelsOf(s)
		for channel := low; channel < high && s.State != beam.Partial; channel++ {
			lost[channel] += max(0, min(to, s.First+s.Samples)-max(from, s.First))
		}
	}
	e.stretches = slices.DeleteFunc(e.stretches, func(s beam.Stretch) bool { return s.First+s.Samples <= to })
	weights := make([]float32, len(lost))
	for channel := range weights {
		if lost[channel] < to-from {
			weights[channel] = 1
		}
	}
	return weights, nil
}

// appendScaled appends DAT_OFFS, DAT_SCL and DATA for a block, [sample][value], of which so many samples are real.
// Each column's range becomes 0 to 255, so nothing clips. The rest, and whatever is not finite, gets its mean.
func appendScaled(row []byte, block []float32, samples, values int) []byte {
	finite := func(v float32) bool { return math.Abs(float64(v)) <= math.MaxFloat32 }
	low, high, scale := make([]float32, values), make([]float32, values), make([]float32, values)
	sum, count := make([]float64, values), make([]float64, values)
	for t := range samples {
		for i, v := range block[t*values:][:values] {
			if !finite(v) {
				continue
			}
			if count[i] == 0 {
				low[i], high[i] = v, v
			}
			low[i], high[i], sum[i], count[i] = min(low[i], v), max(high[i], v), sum[i]+float64(v), count[i]+1
		}
	}
	for i := range scale {
		scale[i] = cmp.Or(float32((float64(high[i])-float64(low[i]))/255), 1)
	}
	row = fits.AppendE(fits.AppendE(row, low...), scale...)
	for t := range len(block) / values {
		for i, v := range block[t*values:][:values] {
			value := float64(v)
			if t >= samples || !finite(v) {
				value = sum[i] / max(count[i], 1)
			}
			row = append(row, byte(min((value-float64(low[i]))/float64(scale[i])+0.5, 255)))
		}
	}
	return row
}
