package ingest_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

const (
	second  = 195312
	century = 100 * 365 * 86400 * second
)

func TestSkyRecordingsLoseExactlyTheKnownSamples(t *testing.T) {
	var truth struct {
		Stations []string         `json:"stations"`
		Samples  int64            `json:"samples_per_station"`
		Missing  map[string]int64 `json:"missing_samples"`
	}
	data, err := os.ReadFile(testenv.Shared(t, "data/sky/truth.json"))
	if err := errors.Join(err, json.Unmarshal(data, &truth)); err != nil {
		t.Fatal(err)
	}
	o := shape{6, 1, 200, 8, 3, kernels.FilterBank{Channels: 16, Taps: 16, MaxSpectra: 200}, 610}.options()
	o.ReorderWindow = 100 * time.Millisecond
	for _, name := range truth.Stations {
		o.Sources = append(o.Sources, []string{testenv.Shared(t, "data/sky/"+name+".raw")})
	}
	sum := replay(t, o, nil)
	for station, name := range truth.Stations {
		missing, invalid := sum.flagged[flagging.Missing][station], sum.flagged[flagging.Invalid][station]
		if 3*sum.length != truth.Samples || missing != truth.Missing[name] || invalid != 0 {
			t.Errorf("%s: %d missing and %d invalid of %d", name, missing, invalid, 3*sum.length)
		}
	}
}

func TestTroubleIsAccountedForAndReported(t *testing.T) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	type events = map[string]int
	before, after := stream(base, 100), stream(base+1616, 99)
	var littered []byte
	for n := range int64(50) {
		littered = slices.Concat(littered, stream(base+64*n, 4), []byte("junk"))
	}
	for name, c := range map[string]struct {
		data                     []byte
		start, duration          int64
		length, missing, invalid int64
		packets                  flagging.Packets
		events                   events
		skipped                  int
	}{
		"one stamp 30 s ahead": {
			data:   slices.Concat(before, stream(base+30*second, 1), after),
			length: 3200, invalid: 16, packets: flagging.Packets{Invalid: 1},
		},
		"wild first and last": {
			data:   slices.Concat(stream(16, 1), before, stream(base+century/2, 1)),
			length: 1600, packets: flagging.Packets{Invalid: 2},
		},
		"jump of a century": {
			data:   slices.Concat(stream(999, 100), stream(999+century+5, 100)),
			length: century + 1605, missing: century + 5 - 1600, events: events{"clock_jump": 1}, skipped: 1,
		},
		"jump back": {
			data:   slices.Concat(before, stream(base-100*second, 50)),
			length: 1600, packets: flagging.Packets{Late: 50}, events: events{"clock_jump": 1},
		},
		"early start and long duration": {
			data: before, start: base - century/4, duration: century,
			length: century, missing: century - 1600, skipped: 2,
		},
		"trouble outside the span": {
			data:  slices.Concat(stream(base-3200, 50), stream(16, 1), stream(base-2416, 251), before[80*99:]),
			start: base, duration: 800, length: 800,
		},
		"junk": {
			data:   littered,
			length: 3200, invalid: 16, packets: flagging.Packets{Invalid: 1, JunkBytes: 200},
			events: events{"junk": 10},
		},
		"cut file": {data: before[:len(before)-1], length: 1584, events: events{"cut_file": 1}},
		"corrupt zstd": {
			data: append(encoder.EncodeAll(before, nil), "not a frame"...), duration: 2000,
			length: 2000, missing: 400, events: events{"read_error": 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := plain(1).options([]string{save(t, c.data)})
			if o.Duration = o.Observation.Rate.Duration(c.duration); c.start != 0 {
				o.Start = o.Observation.Rate.Time(c.start)
			}
			sum, skipped := replay(t, o, nil), 0
			for _, record := range sum.records {
				if record.Outcome == flagging.Skipped {
					skipped++
				}
			}
			if sum.length != c.length || sum.flagged[flagging.Missing][0] != c.missing || skipped != c.skipped ||
				sum.flagged[flagging.Invalid][0] != c.invalid || sum.packets[0] != c.packets ||
				!maps.Equal(sum.events, c.events) || len(sum.records) > 30 {
				t.Errorf("%d samples in %d blocks, %d skipped: %v, %+v, %v",
					sum.length, len(sum.records), skipped, sum.flagged, sum.packets, sum.events)
			}
		})
	}
}

func TestOneStationsGapIsNotSkippedWhileAnotherHasData(t *testing.T) {
	o := plain(2).options(
		[]string{save(t, slices.Concat(stream(base, 100), stream(base+32000, 100)))},
		[]string{save(t, stream(base, 2100))})
	o.MaxGap = 10 * time.Millisecond
	sum := replay(t, o, nil)
	if !slices.Equal(sum.flagged[flagging.Missing], []int64{30400, 0}) || sum.events["clock_jump"] != 1 {
		t.Errorf("%v, %v", sum.flagged, sum.events)
	}
}

func TestOpenRefusesWhatCannotBeReplayed(t *testing.T) {
	good, later := save(t, stream(base, 50)), save(t, stream(base+61*second, 50))
	other := func(clock, bits int) string {
		return save(t, append(lofar.NewHeader(base, clock, bits, 1).Append(nil), make([]byte, 8*bits)...))
	}
	for _, c := range []struct {
		edit func(*ingest.Options)
		want []string
	}{
		{func(o *ingest.Options) { o.Sources[1][0] = later }, []string{good, later, "01:30:00.997", "01:31:01.997"}},
		{func(o *ingest.Options) { o.Start = o.Observation.Rate.Time(base + 800) }, []string{"past the end"}},
		{func(o *ingest.Options) { o.Sources[1][0] = other(160, 8) }, []string{"160 MHz clock"}},
		{func(o *ingest.Options) { o.Sources[1][0] = other(200, 16) }, []string{"16-bit"}},
		{func(o *ingest.Options) {
			o.Observation.Plan.Lanes[0] = kernels.Lane{FrameSlots: 2, Slots: [][]int{{0}, {1}}}
		}, []string{good, "1 beamlets"}},
		{func(o *ingest.Options) { o.Sources[1][0] = save(t, nil) }, []string{"empty"}},
		{func(o *ingest.Options) { o.Depth = 0 }, []string{"depth"}},
	} {
		o := plain(2).options([]string{good}, []string{good})
		c.edit(&o)
		_, err := ingest.Open(t.Context(), o, make([]byte, ingest.RingBytes(o)))
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("no %q in: %v", want, err)
			}
		}
	}
}

func TestReplayWaitsAtItsDepthUntilCancelled(t *testing.T) {
	o := plain(1).options([]string{save(t, stream(base, 10000))})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := ingest.Open(ctx, o, make([]byte, ingest.RingBytes(o)))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	out, result := make(chan *stages.Block, 100), make(chan error)
	go func() { result <- r.Run(ctx, out, nil) }()
	<-out
	(<-out).Release() // out of order: the older step still holds its part of the ring
	time.Sleep(20 * time.Millisecond)
	cancel()
	err = <-result
	if done, total := r.Progress(); !errors.Is(err, context.Canceled) || <-out != nil || r.Held() != 1 ||
		done == 0 || done >= total || total != 800000 {
		t.Errorf("%v, with %d held, after %d of %d bytes", err, r.Held(), done, total)
	}
}

func BenchmarkReplay(b *testing.B) {
	const packets = 12000
	var data []byte
	for n := range int64(packets) {
		data = append(lofar.NewHeader(base+16*n, 200, 8, 122).Append(data), make([]byte, 7808)...)
	}
	o := shape{1, 1, 200, 8, 122, kernels.FilterBank{Channels: 64, Taps: 16, MaxSpectra: 256}, 3052}.options(
		[]string{save(b, data)})
	b.SetBytes(int64(len(data)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for b.Loop() {
		replay(b, o, nil)
	}
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.Mallocs-before.Mallocs)/float64(b.N*packets), "allocs/packet")
}
