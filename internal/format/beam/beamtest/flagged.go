package beamtest

import (
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// FlaggedSamples is the length of the beam that WriteFlagged makes.
const FlaggedSamples = 400

// FlaggedWeight is Damage with flags on top: a channel that is always flagged, one that is until long after the warm-up,
// one that is at times in and after it, one that is halved, and a stretch in which all of a subband's are flagged.
func FlaggedWeight(subband, channel int, sample int64) float32 {
	weight := Damage(subband, sample)
	switch at := [2]int{subband, channel}; {
	case at == [2]int{0, 3}, at == [2]int{1, 0} && sample < 180, at == [2]int{2, 1} && sample%100 < 30,
		subband == 2 && sample >= 350 && sample < 360:
		return 0
	case at == [2]int{0, 1} && sample >= 140 && sample < 230:
		return weight / 2
	}
	return weight
}

// WriteFlagged makes a file with those weights, in chunks of a length, and returns its header.
func WriteFlagged(t testing.TB, create func(string, beam.Header) (beam.Writer, error), path string, h beam.Header,
	chunk int) beam.Header {
	t.Helper()
	h.Flagging = true
	Write(t, func(path string, h beam.Header) (beam.Writer, error) {
		w, err := create(path, h)
		return flagger{w, h}, err
	}, path, h, Damage, FlaggedSamples, chunk)
	return h
}

type flagger struct {
	beam.Writer
	header beam.Header
}

// Write lists the channels that differ within the chunk, and puts rubbish where their weight is 0.
func (f flagger) Write(c beam.Chunk) error {
	components := f.header.Components()
	for i := range c.Subbands {
		s := &c.Subbands[i]
		for channel := 0; s.Data != nil && channel < f.header.Channels; channel++ {
			weights := make([]float32, c.Samples)
			for t := range weights {
				if weights[t] = FlaggedWeight(i, channel, c.First+int64(t)); weights[t] == 0 {
					copy(s.Data[(channel*c.Samples+t)*components:], slices.Repeat([]float32{-1e9}, components))
				}
			}
			if !slices.Equal(weights, s.Weights) {
				s.Flagged, s.FlaggedWeights = append(s.Flagged, int32(channel)), append(s.FlaggedWeights, weights...)
			}
		}
	}
	return f.Writer.Write(c)
}
