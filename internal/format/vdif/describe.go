package vdif

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
)

const (
	maxBits = 16

	// nearSeconds is how far apart neighbouring frames can be, and still be from one clock.
	nearSeconds = 60

	rateRemedy = "set input.sample_rate_hz to the samples in a second of one channel, twice its bandwidth if they are real"
)

// sender tells threads apart: each station counts its own.
type sender struct{ station, thread int }

func (h Header) sender() sender { return sender{h.Station, h.Thread} }

// stationName is two letters, or else a number.
func stationName(id int) string {
	if high, low := id>>8, id&0xff; min(high, low) >= '0' && max(high, low) <= 'z' {
		return string([]byte{byte(high), byte(low)})
	}
	return fmt.Sprint(id)
}

// packing says where the samples of a frame lie, and how many time steps it has.
func (h Header) packing(encoding string) (f kernels.Format, err error) {
	parts := 1
	if h.Complex {
		parts = 2
	}
	k := &kernels.Packing{Step: h.Channels * parts * h.Bits, Imag: h.Bits}
	f = kernels.Format{Bits: h.Bits, Real: !h.Complex, Packing: k, FrameSamples: 8 * h.PayloadBytes() / k.Step}
	switch packs := 32%h.Bits == 0; {
	case h.Bits > maxBits:
		return f, fmt.Errorf("its VDIF headers claim %d-bit samples, and the limit is %d", h.Bits, maxBits)
	case !packs && h.Channels > 1:
		return f, fmt.Errorf("its VDIF headers are corrupt: they claim %d channels of %d bits, and only a power of two "+
			"bits can have several channels; did the recorder store the number of bits without taking 1 off?",
			h.Channels, h.Bits)
	case !packs:
		k.Run, k.RunStep = 32/k.Step, 32
		f.FrameSamples = h.PayloadBytes() / 4 * k.Run
	case 8*h.PayloadBytes()%k.Step != 0:
		return f, fmt.Errorf("its VDIF headers are corrupt: a payload of %d bytes is no whole number of samples of "+
			"%d channels and %d bits", h.PayloadBytes(), h.Channels, h.Bits)
	}
	k.Levels = format.OffsetLevels(h.Bits)
	switch l := k.Levels; {
	case encoding == format.TwosComplement:
		k.Levels = format.SignedLevels(h.Bits)
	case encoding == "" && h.edv() == edvMark5B && h.Bits == 1:
		l[0], l[1] = l[1], l[0]
	case encoding == "" && h.edv() == edvMark5B && h.Bits == 2:
		l[1], l[2] = l[2], l[1]
	}
	return f, nil
}

// describe makes a decoder for a recording from its first headers, which share a layout.
func describe(headers []Header, s format.Settings) (*Decoder, error) {
	d := &Decoder{layout: headers[0].Layout, threads: map[sender]int{}, late: map[int]int{}}
	for epoch := range d.epochs {
		start := EpochTime(epoch)
		if d.epochs[epoch] = start.Unix(); !s.UnixSeconds {
			d.epochs[epoch] += int64(sky.TAIMinusUTC(start))
		}
	}
	valid := slices.DeleteFunc(slices.Clone(headers), func(h Header) bool { return h.Invalid })
	if len(valid) == 0 {
		valid = slices.Clone(headers)
	}
	d.leading = int64(slices.Index(headers, valid[0]))
	typical, timely := d.firstClock(valid)
	d.origin = d.second(timely[0])
	astray := func(h Header) bool {
		return d.second(h) < d.origin-nearSeconds || d.second(h) > d.second(timely[len(timely)-1])+nearSeconds
	}

	f, err := typical.packing(s.Encoding)
	if err != nil {
		return nil, err
	}
	d.description = format.Description{Name: "vdif", Format: f, PayloadBytes: typical.PayloadBytes(),
		Masked: typical.masked(), First: math.MaxInt64}
	if err := cmp.Or(d.findThreads(slices.DeleteFunc(slices.Clone(headers), func(h Header) bool {
		return h.Invalid && astray(h)
	}), s), d.findRate(typical, timely, s)); err != nil {
		return nil, err
	}
	for _, h := range timely {
		if index, ok := d.index(h); ok {
			d.description.First = min(d.description.First, index)
		}
	}
	d.compareClocks(valid, astray, s)
	d.Restart()
	return d, nil
}

// firstClock sorts headers by time. It returns the median of the first few, and those that no jump parts from it.
func (d *Decoder) firstClock(headers []Header) (typical Header, timely []Header) {
	const voters = 33
	byTime := func(a, b Header) int { return cmp.Compare(d.second(a), d.second(b)) }
	first := slices.SortedStableFunc(slices.Values(headers[:min(voters, len(headers))]), byTime)
	typical = first[len(first)/2]
	slices.SortStableFunc(headers, byTime)
	from := slices.Index(headers, typical)
	to := from + 1
	for from > 0 && d.second(headers[from])-d.second(headers[from-1]) <= nearSeconds {
		from--
	}
	for to < len(headers) && d.second(headers[to])-d.second(headers[to-1]) <= nearSeconds {
		to++
	}
	return typical, headers[from:to]
}

func apart(a, b int64) int64 { return max(a-b, b-a) }

// utc is the time of a second on the decoder's scale. A leap second reads as the one after it.
func utc(second int64, s format.Settings) time.Time {
	t := time.Unix(second, 0).UTC()
	if s.UnixSeconds {
		return t
	}
	less := func(at time.Time) time.Time { return t.Add(-time.Duration(sky.TAIMinusUTC(at)) * time.Second) }
	return less(less(t))
}

func (d *Decoder) warn(layout string, values ...any) {
	d.description.Warnings = append(d.description.Warnings, fmt.Sprintf(layout, values...))
}

func (d *Decoder) findThreads(headers []Header, s format.Settings) error {
	const lone = 8 // a thread with one frame where another has so many is a spoilt header
	frames, most := map[sender]int{}, 0
	var lower bool
	for _, h := range headers {
		frames[h.sender()]++
		most = max(most, frames[h.sender()])
		lower = lower || !h.Invalid && h.edv() == 3 && h.Extended[3]>>16&1 == 0
	}
	var senders []sender
	for who, count := range frames {
		if count > 1 || most < lone {
			senders = append(senders, who)
		}
	}
	order := func(a, b sender) int { return cmp.Or(a.station-b.station, a.thread-b.thread) }
	station := slices.MinFunc(senders, order).station
	for _, id := range s.ThreadIDs {
		if !slices.ContainsFunc(senders, func(who sender) bool { return who.thread == id }) {
			senders = append(senders, sender{station, id})
			d.warn("thread %d is not among the first frames", id)
		}
	}
	if n := len(senders); n > format.MaxThreads || n*d.layout.Channels > format.MaxStreams {
		return fmt.Errorf("it has %d threads of %d channels, and the limits are %d threads and %d channels in all",
			n, d.layout.Channels, format.MaxThreads, format.MaxStreams)
	}
	slices.SortFunc(senders, order)
	streams := make([]format.Stream, d.layout.Channels)
	for c := range streams {
		streams[c] = format.Stream{Channel: c, Start: c * d.description.Format.Packing.Step / len(streams)}
	}
	for i, who := range senders {
		d.threads[who] = i
		d.description.Threads = append(d.description.Threads,
			format.Thread{ID: who.thread, Station: stationName(who.station), Streams: streams})
	}
	d.description.Observation = stationName(station)
	if lower {
		d.warn("some threads are marked as lower sideband in their recorder, which need not be so on the sky: " +
			"set input.sidebands if it is")
	}
	return nil
}

func (d *Decoder) findRate(typical Header, headers []Header, s format.Settings) (err error) {
	samples, stated := int64(d.description.Format.FrameSamples), typical.rateHz()
	var numbers []int64
	for _, h := range headers {
		numbers = append(numbers, h.Number)
	}
	slices.Sort(numbers)
	seen := (numbers[len(numbers)-1] + 1) * samples
	rollsOver := d.second(headers[len(headers)-1]) > d.origin
	hz := cmp.Or(s.SampleRateHz, stated)
	if hz == 0 {
		unset := &format.Unset{Key: "input.sample_rate_hz",
			Reason: fmt.Sprintf("VDIF of EDV %d does not state its sample rate", typical.edv())}
		if typical.Legacy {
			unset.Reason = "legacy VDIF does not state its sample rate"
		}
		if rollsOver {
			unset.Reason += fmt.Sprintf(" (its frame numbers suggest %d)", seen)
		}
		return unset
	}
	// The epoch is a second early if it would be a leap second, which has no time of its own.
	if utc(d.origin, s).Equal(utc(d.origin+1, s)) {
		d.origin--
	}
	rate, err := format.RateOf(hz, utc(d.origin, s))
	d.description.Rate, d.framesPerSecond = rate, rate.Samples/samples
	d.numbering.highest, d.numbering.judged = numbers[len(numbers)/2], rollsOver
	switch {
	case err != nil:
		return errors.Join(err, errors.New(rateRemedy))
	case rate.Seconds != 1 || rate.Samples%samples != 0:
		return fmt.Errorf("%.10g samples a second are no whole number of its frames of %d samples: %s", hz, samples, rateRemedy)
	case numbers[len(numbers)/2] >= d.framesPerSecond:
		return fmt.Errorf("%.10g samples a second are %d of its frames, but they are numbered up to %d: %s",
			hz, d.framesPerSecond, numbers[len(numbers)-1], rateRemedy)
	case stated != 0 && stated != hz:
		d.warn("its headers state %.10g samples a second, and input.sample_rate_hz overrides that with %.10g", stated, hz)
	case seen > rate.Samples || rollsOver && seen < rate.Samples:
		d.warn("its frame numbers suggest %d samples a second, not %.10g: check input.sample_rate_hz", seen, hz)
	}
	return nil
}

// compareClocks warns of a thread none of whose first frames has the time of most.
func (d *Decoder) compareClocks(headers []Header, astray func(Header) bool, s format.Settings) {
	timely := map[sender]bool{}
	for _, h := range headers {
		timely[h.sender()] = timely[h.sender()] || !astray(h)
	}
	for _, h := range headers {
		if _, known := d.threads[h.sender()]; known && !timely[h.sender()] {
			d.warn("the threads' clocks disagree: thread %d starts at %s, and others at %s", h.Thread,
				utc(d.second(h), s).Format(time.RFC3339), d.description.Rate.Time(d.description.First).Format(time.RFC3339))
			return
		}
	}
}

// checkCoding warns of a payload whose codes pile up at both ends, as those of two's complement do.
func (d *Decoder) checkCoding(payload []byte, s format.Settings) {
	if s.Encoding == "" && format.PilesUp(payload, d.layout.Bits, 0) {
		d.warn("its codes pile up at both ends, so the samples are probably two's complement, against the standard: " +
			"if so, set input.encoding to twos_complement")
	}
}
