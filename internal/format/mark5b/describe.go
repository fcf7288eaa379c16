package mark5b

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
	"github.com/skyledger/skyledger/kernels"
)

const (
	surveyFrames     = 32
	maxSurveySeconds = 60       // between those frames, if they are from one clock
	maxLeading       = 16 << 20 // of fill before the first frame
)

// survey returns the first headers, if the stream is Mark5B. Other formats hold the sync word too, but not so spaced.
func survey(w *format.Window) (headers []header) {
	from := 0
	for view := w.View(2 * frameBytes); from < maxLeading && len(view) >= from+frameBytes && filled(view[from:][:frameBytes]) &&
		find(view[from:min(len(view), from+frameBytes+headerBytes)]) < 0; view = w.View(from + 2*frameBytes) {
		from += frameBytes
	}
	view := w.View(from + surveyFrames*frameBytes)
	view = view[from:min(len(view), from+surveyFrames*frameBytes)]
	_, spaced := parseHeader(view)
	spaced = spaced && len(view) < frameBytes+headerBytes
	for at, before := 0, -1; ; at += headerBytes {
		skip := find(view[at:])
		if skip < 0 {
			break
		}
		at += skip
		h, _ := parseHeader(view[at:])
		spaced = spaced || before >= 0 && (at-before == frameBytes || at-before == 2*frameBytes) || at == 0 && h.checked
		headers, before = append(headers, h), at
	}
	if !spaced {
		return nil
	}
	return headers
}

// need names the keys that are lacking, all at once.
func need(s format.Settings) error {
	var keys []string
	for key, unset := range map[string]bool{"input.sample_rate_hz": s.SampleRateHz == 0, "input.channels": s.Channels == 0,
		"input.bits": s.Bits == 0, "input.date": s.Date.IsZero()} {
		if unset {
			keys = append(keys, key)
		}
	}
	if slices.Sort(keys); len(keys) == 0 {
		return nil
	}
	return &format.Unset{Key: keys[0], Reason: "Mark5B does not state its sample rate, channels, bits, or date to within " +
		"500 days, and this lacks " + strings.Join(keys, ", ")}
}

func packing(s format.Settings) (kernels.Format, error) {
	step := s.Channels * s.Bits
	if s.Bits > 2 || step > 32 || bits.OnesCount(uint(step)) != 1 {
		return kernels.Format{}, fmt.Errorf("a Mark5B sample has 1 or 2 bits, and all channels a power of two up to 32, so not "+
			"%d channels of %d bits: check input.channels and input.bits", s.Channels, s.Bits)
	}
	// The first bit of a sample is its sign.
	levels := format.OffsetLevels(s.Bits)
	if s.Encoding != format.OffsetBinary {
		levels[s.Bits-1], levels[s.Bits] = levels[s.Bits], levels[s.Bits-1]
	}
	return kernels.Format{Bits: s.Bits, Real: true, FrameSamples: 8 * payloadBytes / step,
		Packing: &kernels.Packing{Step: step, Levels: levels}}, nil
}

// nearestDay is the MJD with some last three digits that is nearest to another.
func nearestDay(digits, near int) int { return near + ((digits-near)%1000+1500)%1000 - 500 }

// seconds is about how far apart two stamps are.
func seconds(a, b header) int64 {
	apart := int64(nearestDay(a.day, b.day)-b.day)*daySeconds + a.second - b.second
	return max(apart, -apart)
}

func (r *reader) describe(headers []header, s format.Settings) error {
	if err := need(s); err != nil {
		return err
	}
	f, err := packing(s)
	if err != nil {
		return err
	}
	// Some recorders write no checksum.
	if checked := slices.DeleteFunc(slices.Clone(headers), func(h header) bool { return !h.checked }); 2*len(checked) >= len(headers) {
		headers, r.checks = checked, true
	}
	typical := headers[len(headers)/2]
	// Index 0 is in the first second, so that no leap second comes between it and the start.
	first := headers[slices.IndexFunc(headers, func(h header) bool { return seconds(h, typical) <= maxSurveySeconds })]
	r.day, r.second = nearestDay(first.day, int(s.Date.Sub(keyed.MJD(0))/(24*time.Hour))), min(first.second, daySeconds-1)
	rate, err := format.RateOf(s.SampleRateHz, keyed.MJD(r.day).Add(time.Duration(r.second)*time.Second))
	if err != nil {
		return err
	}
	r.perSecond = rate.Samples / int64(f.FrameSamples)
	streams := make([]format.Stream, s.Channels)
	for c := range streams {
		streams[c] = format.Stream{Channel: c, Start: c * s.Bits}
	}
	d := &r.description
	*d = format.Description{Name: "mark5b", Observation: "mark5b", Rate: rate, First: math.MaxInt64, Format: f,
		PayloadBytes: payloadBytes, Threads: []format.Thread{{Streams: streams}}}
	const remedy = "check input.sample_rate_hz, input.channels and input.bits"
	if rate.Seconds != 1 || rate.Samples%int64(f.FrameSamples) != 0 || r.perSecond > 2*testVectorBit {
		return fmt.Errorf("%.10g samples a second are no whole number of its frames of %d samples, up to %d: %s",
			s.SampleRateHz, f.FrameSamples, 2*testVectorBit, remedy)
	}
	if _, ok := r.index(typical); !ok {
		return fmt.Errorf("%.10g samples a second are %d of its frames, but one is numbered %d: %s",
			s.SampleRateHz, r.perSecond, r.number(typical), remedy)
	}
	for _, h := range headers {
		if index, ok := r.index(h); ok && seconds(h, typical) <= maxSurveySeconds {
			d.First = min(d.First, index)
		}
	}
	if expected := r.number(typical) * 10000 / r.perSecond; typical.fraction != 0 && math.Abs(float64(expected)-float64(typical.fraction)) > 1 {
		d.Warnings = append(d.Warnings, fmt.Sprintf("its time stamps suggest about %d frames a second, not %d: %s",
			r.number(typical)*10000/int64(typical.fraction), r.perSecond, remedy))
	}
	if r.number(typical) != typical.number {
		d.Warnings = append(d.Warnings, "its frames are marked as a test vector, and count as invalid")
	}
	return nil
}
