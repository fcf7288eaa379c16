package recording

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/vdif"
)

// vdifFile has the frames [from, to) of two threads, of 256 samples each and 100 in a second.
func vdifFile(t *testing.T, name string, station int, from, to int64) string {
	t.Helper()
	var data []byte
	for n := 2 * from; n < 2*to; n++ {
		h := vdif.Header{Layout: vdif.Layout{FrameBytes: 96, Channels: 1, Bits: 2}, Epoch: 40, Seconds: 1000 + n/200,
			Number: n / 2 % 100, Thread: int(n % 2), Station: station}
		data = append(h.Append(data), make([]byte, 64)...)
	}
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSkipToStopsALittleShortInFrames(t *testing.T) {
	path := vdifFile(t, "a", 1, 0, 5000)
	for _, frame := range []int64{0, 30, 2500, 4999, 9000} {
		f, err := OpenAny(path, format.Settings{SampleRateHz: 25600})
		if err != nil {
			t.Fatal(err)
		}
		f.SkipTo(256 * frame)
		got, err := f.Recording.Next()
		if at := got.Index / 256; err != nil || at > frame || at < min(frame, 5000)-70 ||
			got.Offset != 96*(2*at+int64(got.Thread)) || f.Window.Damage() != (format.Damage{}) {
			t.Errorf("for frame %d: frame %d at byte %d, %v", frame, at, got.Offset, err)
		}
		f.Close()
	}
}

func TestOnlyFilesOfOneStationThatFollowEachOtherAreASet(t *testing.T) {
	library := Library{Settings: format.Settings{SampleRateHz: 25600}}
	var entries []*Entry
	for _, path := range []string{vdifFile(t, "late", 1, 60, 80), vdifFile(t, "other", 2, 20, 40),
		vdifFile(t, "early", 1, 0, 20), vdifFile(t, "overlapping", 1, 2, 90)} {
		e, err := library.Describe(path, nil)
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, e)
	}
	var got string
	for _, set := range Sets(entries) {
		for _, e := range set.Files {
			got += filepath.Base(e.Path) + " "
		}
		got += "| "
	}
	if want := "early late | other | overlapping | "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
