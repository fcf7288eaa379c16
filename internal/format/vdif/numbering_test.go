package vdif

import (
	"testing"

	"github.com/skyledger/skyledger/internal/format"
)

func TestAFewLowNumbersCastNoDoubtOnTheRate(t *testing.T) {
	for frames, doubted := range map[int64]bool{4: false, 400: true} {
		d, err := describe([]Header{plain(0, 0), plain(0, 1)}, format.Settings{SampleRateHz: plainRate})
		if err != nil {
			t.Fatal(err)
		}
		for n := range frames {
			d.note(plain(0, 10*n+n%4))
		}
		if warning, err := d.CheckRate(); err != nil || (warning != "") != doubted {
			t.Errorf("after %d frames: %q, %v", frames, warning, err)
		}
	}
}
