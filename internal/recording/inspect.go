package recording

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// defaultMaxGap is input.max_gap where no config sets it.
const defaultMaxGap = time.Minute

// TimeLayout is RFC 3339 with all nine digits.
const TimeLayout = "2006-01-02T15:04:05.000000000Z07:00"

// Inspect reads a whole recording, by the rules of a replay.
func Inspect(ctx context.Context, path string, in config.Input) (*Summary, error) {
	f, err := OpenAny(path, SettingsOf(in))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if f.Recording != nil {
		return inspectFrames(ctx, f, path, in)
	}
	info := f.Info()
	limits := timeguard.Limits{
		Packet: int64(info.Format.FrameSamples),
		Window: info.Rate.Count(in.ReorderWindow),
		MaxGap: info.Rate.Count(in.MaxGap),
	}
	guard, t := timeguard.New(limits), newTally(info, limits)
	for ctx.Err() == nil {
		v, err := guard.Pull(f)
		if err == nil {
			t.add(v)
			continue
		}
		if t.first > t.end {
			return nil, NoTimeError(path, t.packets, err)
		}
		s := t.summary(f.Damage(), err)
		s.Path, s.Compressed = path, f.Compressed()
		return s, nil
	}
	return nil, ctx.Err()
}

// NoTimeError describes a recording that ended, with an error or io.EOF, before any stamp could be believed.
func NoTimeError(path string, packets int64, end error) error {
	if !errors.Is(end, io.EOF) {
		return fmt.Errorf("cannot read %q: %w", path, end)
	}
	return fmt.Errorf("cannot read %q: none of its %d packets has a usable time stamp: was the station's clock set?",
		path, packets)
}

// tally sums up the packets of one recording.
type tally struct {
	info       format.Info
	first, end int64
	seen       []int64   // a ring of the packets within the reorder window, each as its index/length + 1
	energy     []float64 // [slot][polarisation]
	codes      []int64

	good int64 // packets
	counts
}

// counts are of packets or frames.
type counts struct {
	packets, damaged, wild, strangers, late, repeated, reordered, jumps int64
}

// admit counts what a verdict holds against a packet, and reports whether its time can be used.
func (c *counts) admit(v timeguard.Verdict) bool {
	if v.Jump != 0 {
		c.jumps++
	}
	switch v.Ruling {
	case timeguard.Wild:
		c.wild++
	case timeguard.Late:
		c.late++
	default:
		return true
	}
	return false
}

func newTally(info format.Info, limits timeguard.Limits) *tally {
	return &tally{
		info: info, first: math.MaxInt64,
		seen:   make([]int64, limits.Window/limits.Packet+2),
		energy: make([]float64, info.Slots*info.Format.Pols),
		codes:  make([]int64, 1<<info.Format.Bits),
	}
}

func (t *tally) add(v timeguard.Verdict) {
	if t.packets++; !t.admit(v) {
		return
	}
	length := int64(t.info.Format.FrameSamples)
	t.first, t.end = min(t.first, v.Index), max(t.end, v.Index+length)
	number := v.Index/length + 1
	switch seen := &t.seen[number%int64(len(t.seen))]; {
	case v.Condition == format.Damaged:
		t.damaged++
	case *seen == number:
		t.repeated++
	default:
		*seen = number
		t.good++
		if v.Ruling == timeguard.Reordered {
			t.reordered++
		}
		t.addEnergy(v.Payload)
	}
}

func (t *tally) addEnergy(payload []byte) {
	f := t.info.Format
	for slot := range t.info.Slots {
		var sums [2]int64
		samples := payload[slot*f.SlotBytes():][:f.SlotBytes()]
		for i := range f.FrameSamples * f.Pols {
			var re, im int64
			switch f.Bits {
			case 4:
				re, im = int64(int8(samples[i]<<4)>>4), int64(int8(samples[i])>>4)
			case 8:
				re, im = int64(int8(samples[2*i])), int64(int8(samples[2*i+1]))
			default:
				both := binary.LittleEndian.Uint32(samples[4*i:])
				re, im = int64(int16(both)), int64(int16(both>>16))
			}
			t.codes[re&int64(len(t.codes)-1)]++
			t.codes[im&int64(len(t.codes)-1)]++
			sums[i&(f.Pols-1)] += re*re + im*im
		}
		for pol := range f.Pols {
			t.energy[slot*f.Pols+pol] += float64(sums[pol])
		}
	}
}

func (t *tally) summary(damage format.Damage, end error) *Summary {
	span, good := t.end-t.first, t.good*int64(t.info.Format.FrameSamples)
	s := &Summary{
		Format: t.info.Name, StationID: t.info.StationID, ClockMHz: t.info.ClockMHz,
		StartTime: t.info.Rate.Time(t.first).Format(TimeLayout), DurationS: float64(span) / t.info.Rate.Hz(),
		SampleRateHz: t.info.Rate.Hz(), Bits: t.info.Format.Bits, Complex: true,
		Beamlets: t.info.Slots, Polarisations: t.info.Format.Pols, Streams: len(t.energy),
		Packets: t.packets, SamplesPerStream: span, MissingSamples: max(span-good, 0),
		Channels: t.info.Slots, MeanPower: t.energy,
	}
	for i := range s.MeanPower {
		s.MeanPower[i] /= float64(max(good, 1))
	}
	s.Histogram = histogram(t.codes, format.SignedLevels(t.info.Format.Bits))
	s.Warnings = t.warnings(s.MissingSamples, "packet", damage, end)
	return s
}

func (c *counts) warnings(missing int64, unit string, damage format.Damage, end error) []string {
	list := []string{}
	for _, w := range []struct {
		count int64
		what  string
	}{
		{missing, "samples of each stream that are missing or invalid"},
		{c.damaged, unit + "s that are marked as damaged, cut short or followed by junk"},
		{c.wild, unit + "s with " + map[string]string{"frame": "a spoilt header or a wild time stamp",
			"packet": "a wild time stamp or an unset clock, or from another mode or board"}[unit]},
		{c.strangers, unit + "s of threads that were not among the first"},
		{c.late, unit + "s too late to use"},
		{c.repeated, "repeated " + unit + "s"},
		{c.reordered, unit + "s out of order"},
		{c.jumps, "jumps of the clock"},
		{damage.JunkBytes, "bytes of junk skipped"},
		{damage.CutBytes, "bytes of a last " + unit + " that is cut short"},
	} {
		if w.count > 0 {
			list = append(list, fmt.Sprintf("%s: %d", w.what, w.count))
		}
	}
	if !errors.Is(end, io.EOF) {
		list = append(list, "reading stopped early: "+end.Error())
	}
	return list
}
