package sigproc

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
)

// maskedStates gives each cell of a file the state that its mask does, [sample][channel].
func maskedStates(t *testing.T, path string) []string {
	t.Helper()
	r := must(Open(path))
	defer r.Close()
	states := make([]string, beamtest.FlaggedSamples*r.Header.Channels)
	for s, err := r.NextStretch(); err == nil; s, err = r.NextStretch() {
		from, to := r.Header.ChannelsOf(s)
		for i := range int(s.Samples) * (to - from) {
			at := (int(s.First)+i/(to-from))*r.Header.Channels + from + i%(to-from)
			if states[at] != "" {
				t.Fatalf("%+v overlaps another row", s)
			}
			states[at] = s.State
		}
	}
	return states
}

func TestFlaggedChannelsAreFilledAndMaskedOneByOne(t *testing.T) {
	for _, h := range []beam.Header{beamtest.Header(beam.I, 32), beamtest.Header(beam.IQUV, 32), beamtest.Header(beam.IQUV, 8)} {
		var first []byte
		path := filepath.Join(t.TempDir(), "a.fil")
		for _, chunk := range []int{beamtest.FlaggedSamples, 1, 37} {
			beamtest.WriteFlagged(t, Create, path, h, chunk)
			content := append(must(os.ReadFile(path)), must(os.ReadFile(beam.MaskPath(path)))...)
			if first == nil {
				first = content
			} else if !bytes.Equal(content, first) {
				t.Fatalf("%d bits: chunks of %d give other files", h.Bits, chunk)
			}
		}
		got, values := readAll(path)
		states := maskedStates(t, path)
		for i, value := range values {
			column, component, sample := i%16, i/16%got.Components, int64(i/16/got.Components)
			subband, channel, hz := []int{0, beam.Gap, 2, 1}[column/4], 3-column%4, got.FirstHz+got.StepHz*float64(column)
			if subband == beam.Gap {
				continue
			}
			weight := beamtest.FlaggedWeight(subband, channel, sample)
			want, tolerance := float64(beamtest.Value(hz, component, sample)), 0.12*float64(32-h.Bits)/24
			state := map[float32]string{0: beam.Filled, 0.25: beam.Partial, 0.5: beam.Partial}[weight]
			if weight == 0 {
				want, tolerance = beamtest.Level(hz, component), 0.6 // 5 sigma of a mean of 70
			}
			if weight == 0 && (subband == 0 && channel == 3 || subband == 1 && channel == 0 && sample < 180) {
				tolerance += 2 // it has the level of the middle one of the other three
			} else if weight == 0 && subband == 1 && channel == 0 {
				tolerance = 1.2 // a mean of 20
			}
			if !(math.Abs(float64(value)-want) <= tolerance) || states[int(sample)*16+column] != state {
				t.Fatalf("%d bits: sample %d, %v Hz, Stokes %d: %v, %q, not %v, %q",
					h.Bits, sample, hz, component, value, states[int(sample)*16+column], want, state)
			}
		}
	}
}
