package dada

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
)

func TestFlaggedChannelsAreZeros(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.dada")
	h := beamtest.WriteFlagged(t, Create, path, beamtest.Header(beam.XY, 32), 37)
	content, err := os.ReadFile(path)
	if err != nil || len(content) != headerBytes+4*64*beamtest.FlaggedSamples {
		t.Fatalf("%d bytes, and %v", len(content), err)
	}
	for i, value := range arrow.Float32Traits.CastFromBytes(content[headerBytes:]) {
		subband, channel, sample, want := []int{1, 2, beam.Gap, 0}[i/16%4], i/4%4, int64(i/64), float32(0)
		if subband != beam.Gap && beamtest.FlaggedWeight(subband, channel, sample) > 0 {
			want = beamtest.Value(h.ChannelHz(subband, channel), i%4, sample)
		}
		if value != want {
			t.Fatalf("value %d is %v, not %v", i, value, want)
		}
	}
}
