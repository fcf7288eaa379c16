package kernels_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

// fitted is a plan and a block whose frames cover its windows with no sample to spare.
func fitted(t *testing.T) (*kernels.Plan, *kernels.Block) {
	t.Helper()
	return observe(t, 2, 2, kernels.FilterBank{Channels: 4, Taps: 3, MaxSpectra: 70}, noise)
}

func TestValidateNamesWhatIsWrong(t *testing.T) {
	for want, spoil := range map[string]func(*kernels.Plan){
		"<nil>":                  func(*kernels.Plan) {},
		"0 stations":             func(p *kernels.Plan) { p.Stations = 0 },
		"1025 stations":          func(p *kernels.Plan) { p.Stations = 1025 },
		"2-bit":                  func(p *kernels.Plan) { p.Format.Bits = 2 },
		"3 polarisations":        func(p *kernels.Plan) { p.Format.Pols = 3 },
		"2 samples in a frame":   func(p *kernels.Plan) { p.Format.FrameSamples = 2 },
		"12 samples in a frame":  func(p *kernels.Plan) { p.Format.FrameSamples = 12 },
		"no lanes":               func(p *kernels.Plan) { p.Lanes = nil },
		"no frames":              func(p *kernels.Plan) { p.MaxFrames = 0 },
		"shorten the blocks":     func(p *kernels.Plan) { p.MaxFrames = kernels.MaxStationBytes/p.FrameBytes(0) + 1 },
		"lane 1: slots for 0":    func(p *kernels.Plan) { p.Lanes = append(p.Lanes, kernels.Lane{}) },
		"station 0 has 0":        func(p *kernels.Plan) { p.Lanes[0].Slots[0] = nil },
		"station 1 has 2":        func(p *kernels.Plan) { p.Lanes[0].Slots[1] = []int{0, 0} },
		"station 1 uses slot 1":  func(p *kernels.Plan) { p.Lanes[0].Slots[1] = []int{1} },
		"station 1 uses slot -1": func(p *kernels.Plan) { p.Lanes[0].Slots[1] = []int{-1} },
		"0 channels":             func(p *kernels.Plan) { p.Correlator.Channels = 0 },
		"48 channels":            func(p *kernels.Plan) { p.Correlator.Channels = 48 },
		"8192 channels":          func(p *kernels.Plan) { p.Correlator.Channels = 8192 },
		"0 taps":                 func(p *kernels.Plan) { p.Correlator.Taps = 0 },
		"65 taps":                func(p *kernels.Plan) { p.Correlator.Taps = 65 },
		"one channel means":      func(p *kernels.Plan) { p.Correlator.Channels = 1 },
		"blocks of 0 spectra":    func(p *kernels.Plan) { p.Correlator.MaxSpectra = 0 },
	} {
		p, _ := fitted(t)
		spoil(p)
		if err := p.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckRefusesWhatWouldGoOutOfBounds(t *testing.T) {
	const frame, fits, outside = 32, "<nil>", "station 1 has valid spectra outside"
	for i, c := range []struct {
		want   string
		change func(b *kernels.Block, in *kernels.Input, valid kernels.Mask)
	}{
		{fits, func(*kernels.Block, *kernels.Input, kernels.Mask) {}},
		{"lane 1 of 1", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Lane = 1 }},
		{"lane -1", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Lane = -1 }},
		{"1 inputs", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Inputs = b.Inputs[1:] }},
		{"room for 0", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Visibilities = nil }},
		{": 0 spectra", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Correlate.Count = 0 }},
		{"71 spectra", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Correlate.Count = 71 }},
		{"0 masks", func(b *kernels.Block, _ *kernels.Input, _ kernels.Mask) { b.Correlate.Valid = nil }},
		{"mask of station 1", func(b *kernels.Block, _ *kernels.Input, m kernels.Mask) {
			b.Correlate.Valid[1] = m[:1]
		}},
		{"mask of station 1", func(_ *kernels.Block, _ *kernels.Input, m kernels.Mask) { m.Set(70, 71) }},
		{"whole frames", func(_ *kernels.Block, in *kernels.Input, _ kernels.Mask) {
			in.Frames[1] = make([]byte, frame)
		}},
		{"whole frames", func(_ *kernels.Block, in *kernels.Input, _ kernels.Mask) {
			in.Frames = [2][]byte{in.Frames[0][:1], in.Frames[0][1:]}
		}},
		{fits, func(_ *kernels.Block, in *kernels.Input, _ kernels.Mask) {
			in.Frames = [2][]byte{in.Frames[0][:frame], in.Frames[0][frame:]}
		}},
		{outside, func(_ *kernels.Block, in *kernels.Input, _ kernels.Mask) { in.First++ }},
		{outside, func(_ *kernels.Block, in *kernels.Input, _ kernels.Mask) { in.First-- }},
		{outside, func(_ *kernels.Block, in *kernels.Input, _ kernels.Mask) { *in = kernels.Input{} }},
		{fits, func(_ *kernels.Block, in *kernels.Input, m kernels.Mask) { in.First += 4; m.Clear(0, 1) }},
		{fits, func(_ *kernels.Block, in *kernels.Input, m kernels.Mask) { in.First -= 4; m.Clear(69, 70) }},
		{fits, func(_ *kernels.Block, in *kernels.Input, m kernels.Mask) { *in = kernels.Input{}; clear(m) }},
	} {
		p, b := fitted(t)
		c.change(b, &b.Inputs[1], b.Correlate.Valid[1])
		if err := p.Check(b); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}
