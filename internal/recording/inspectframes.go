package recording

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// threadTally sums up the frames of one thread.
type threadTally struct {
	*counts
	guard   *timeguard.Guard
	waiting []waiting // for each frame that the guard holds
	meter   *meter

	window     int64
	first, end int64
	good       int64      // samples
	gaps       [][2]int64 // the spans that no sound frame has filled, within the window; the last is endless
}

// waiting is what a guard does not keep of a frame.
type waiting struct {
	samples int64
	lost    uint64
	cut     bool // the recording ends in it, or in its block
}

// inspectFrames is Inspect for any format but LOFAR's own.
func inspectFrames(ctx context.Context, f *File, path string, in config.Input) (*Summary, error) {
	d := f.Recording.Describe()
	limits := timeguard.Limits{Packet: int64(d.Format.FrameSamples), Window: d.Rate.Count(in.ReorderWindow),
		MaxGap: d.Rate.Count(in.MaxGap)}
	var c counts
	codes := make([]int64, cmp.Or(len(d.Format.Packing.Levels), 1<<(32-floatCodeShift)))
	threads := make([]*threadTally, len(d.Threads))
	for i, thread := range d.Threads {
		threads[i] = &threadTally{counts: &c, guard: timeguard.New(limits), meter: newMeter(d.Format, thread.Streams, codes),
			window: limits.Window, first: math.MaxInt64, end: math.MinInt64, gaps: [][2]int64{{math.MinInt64, math.MaxInt64}}}
	}
	frame, end := f.Recording.Next()
	for ; end == nil && ctx.Err() == nil; frame, end = f.Recording.Next() {
		switch c.packets++; frame.Thread {
		case format.AnyThread:
			c.wild++
		case format.OtherThread:
			c.strangers++
		default:
			t := threads[frame.Thread]
			t.guard.Push(frame.Packet)
			t.waiting = append(t.waiting, waiting{d.Length(frame), frame.Lost, f.Window.Damage().CutBytes > 0})
			t.drain()
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, t := range threads {
		t.guard.End()
		t.drain()
	}
	s := summarise(d, threads, limits.MaxGap)
	s.Packets, s.Histogram = c.packets, histogram(codes, d.Format.Packing.Levels)
	s.Warnings = slices.Insert(c.warnings(s.MissingSamples, "frame", f.Window.Damage(), end), 0, d.Warnings...)
	if _, err := format.CheckRate(f.Recording); err != nil {
		s.Warnings = slices.Insert(s.Warnings, 0, err.Error())
	}
	s.Path, s.Compressed = path, f.Compressed()
	return s, nil
}

func (t *threadTally) drain() {
	done := 0
	for v, ok := t.guard.Pop(); ok; v, ok = t.guard.Pop() {
		t.add(v, t.waiting[done])
		done++
	}
	t.waiting = slices.Delete(t.waiting, 0, done)
}

func (t *threadTally) add(v timeguard.Verdict, w waiting) {
	if !t.admit(v) || w.cut && v.Condition == format.Damaged {
		return
	}
	from, to := v.Index, v.Index+w.samples
	t.first, t.end = min(t.first, from), max(t.end, to)
	i, _ := slices.BinarySearchFunc(t.gaps, to, func(gap [2]int64, to int64) int { return cmp.Compare(gap[1], to) })
	switch gap := t.gaps[i]; {
	case v.Condition == format.Damaged:
		t.damaged++
	case gap[0] > from:
		t.repeated++
	default:
		if t.gaps[i][0] = to; gap[0] < from {
			t.gaps = slices.Insert(t.gaps, i, [2]int64{gap[0], from})
		}
		for t.gaps[0][1] < from-t.window {
			t.gaps = t.gaps[1:]
		}
		if t.good += w.samples; v.Ruling == timeguard.Reordered {
			t.reordered++
		}
		t.meter.add(v.Payload, int(w.samples), w.lost)
	}
}

// summarise spans the threads that keep the recording's time. The description warns of any other.
func summarise(d *format.Description, threads []*threadTally, maxGap int64) *Summary {
	s := &Summary{Format: d.Name, ClockMHz: d.ClockMHz, SampleRateHz: d.Rate.Hz(), Bits: d.Format.Bits,
		Complex: !d.Format.Real}
	timely := slices.DeleteFunc(slices.Clone(threads), func(t *threadTally) bool {
		return t.first > d.First+maxGap || t.first < d.First-maxGap
	})
	if len(timely) == 0 {
		timely = slices.DeleteFunc(slices.Clone(threads), func(t *threadTally) bool { return t.first > t.end })
	}
	first, end := d.First, d.First
	for i, t := range timely {
		if i == 0 {
			first, end = t.first, t.end
		}
		first, end = min(first, t.first), max(end, t.end)
	}
	s.StartTime, s.SamplesPerStream = d.Rate.Time(first).Format(TimeLayout), end-first
	s.DurationS = float64(s.SamplesPerStream) / s.SampleRateHz
	for i, t := range threads {
		thread := d.Threads[i]
		s.MissingSamples, s.MeanPower = max(s.MissingSamples, end-first-t.good), append(s.MeanPower, t.meter.powers()...)
		s.ThreadIDs = append(s.ThreadIDs, thread.ID)
		if thread.Station != "" && !slices.Contains(s.Stations, thread.Station) {
			s.Stations = append(s.Stations, thread.Station)
		}
		for _, stream := range thread.Streams {
			s.Channels, s.Polarisations = max(s.Channels, stream.Channel+1), max(s.Polarisations, stream.Pol+1)
			s.StreamList = append(s.StreamList, StreamLabel{thread.ID, thread.Station, stream.Channel, stream.Pol,
				stream.CentreHz, stream.Inverted})
		}
	}
	s.Streams = len(s.StreamList)
	return s
}
