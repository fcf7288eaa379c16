package ingest

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/internal/wiring"
	"github.com/skyledger/skyledger/stages"
)

// ringAlignment starts each ring on a cache line of its own.
const ringAlignment = 64

// Options describes a replay, and most of a live input.
type Options struct {
	Observation *stages.Observation
	Sources     [][]string          // [station][lane]: paths, or udp:// URLs for a live input
	Strands     [][][]wiring.Strand // [station][lane], of packed frames: the threads that each is made of
	Steering    stages.Steering     // may be nil

	Start    time.Time     // zero: the earliest first sample of any source
	Duration time.Duration // zero: up to the latest last sample

	ReorderWindow time.Duration // how far a packet may be behind the newest of its source
	MaxGap        time.Duration // the longest gap that is not a jump of the clock

	Depth int         // time steps that may be unreleased at once: at least 1
	Log   *zap.Logger // may be nil

	// ByLane makes a replay send each lane's block as soon as that is read, so that the lanes of one step overlap in
	// the pipeline. The blocks are the same; events come in the order of their lanes.
	ByLane bool

	// Open takes the place of recording.Open, unless it is nil.
	Open func(path string) (*recording.File, error)
}

func (o Options) open(path string) (*recording.File, error) {
	if o.Open != nil {
		return o.Open(path)
	}
	return recording.Open(path)
}

// MaxFrames is the value for Plan.MaxFrames. It needs the timeline, the delays, and the plan's format, filter banks
// and beam averaging.
func MaxFrames(o *stages.Observation) int {
	return framesOver(o, needed(o, span{0, o.Timeline.MaxStepSamples()}).length())
}

// MaxCells is the value for Plan.MaxCells. It needs the same as MaxFrames.
func MaxCells(o *stages.Observation) int {
	if o.Delays == nil {
		return 0
	}
	return int(ceilDiv(o.Timeline.MaxStepSamples()+overhang(o)-1, o.Delays.CellSamples())) + 1
}

// MaxBeamSpectra is the value for the MaxSpectra of the beamformer's bank.
func MaxBeamSpectra(o *stages.Observation) int {
	f := o.Plan.Beamformer
	if f == nil {
		return 0
	}
	return int(ceilDiv(o.Timeline.MaxStepSamples(), int64(f.SampleLength()))) * f.Average
}

// framesOver is the most frames that so many samples touch, wherever they start.
func framesOver(o *stages.Observation, samples int64) int {
	return int(ceilDiv(samples, int64(o.Plan.Format.FrameSamples))) + 1
}

// ringFrames holds the unreleased steps with their margins, and the packets that overtake the last of them.
func (o Options) ringFrames() int {
	held := needed(o.Observation, span{0, int64(o.Depth) * o.Observation.Timeline.MaxStepSamples()})
	limits := o.limits()
	return framesOver(o.Observation, held.length()+limits.Window+limits.Packet)
}

func (o Options) laneBytes(frames, lane int) int64 {
	size := int64(frames) * int64(o.Observation.Plan.FrameBytes(lane))
	return ceilDiv(size, ringAlignment) * ringAlignment
}

// RingBytes is the size of the shared memory that Open wants.
func RingBytes(o Options) int64 { return o.ringBytes(o.ringFrames()) }

func (o Options) ringBytes(frames int) int64 {
	var station int64
	for lane := range o.Observation.Plan.Lanes {
		station += o.laneBytes(frames, lane)
	}
	return station * int64(o.Observation.Plan.Stations)
}

// HeapBytes estimates the rest of a replay's memory. It looks at the start of each file, to size its decoder.
func HeapBytes(o Options) int64 {
	if o.Strands != nil {
		return packedHeapBytes(o)
	}
	tags := int64(o.ringFrames()) * int64(unsafe.Sizeof(tag{}))
	var total int64
	for _, lanes := range o.Sources {
		for _, path := range lanes {
			total += tags
			if f, err := o.open(path); err == nil { // Open reports those that fail
				total += f.HeapBytes() + (timeguard.Lookahead+1)*int64(f.Info().PayloadBytes())
				f.Close()
			}
		}
	}
	return total
}

func (o Options) limits() timeguard.Limits {
	return timeguard.Limits{
		Packet: o.longestPacket(),
		Window: o.Observation.Rate.Count(o.ReorderWindow),
		MaxGap: o.Observation.Rate.Count(o.MaxGap),
	}
}

func (o Options) validate(ringBytes int, needed func() int64) error {
	plan := &o.Observation.Plan
	if err := plan.Validate(); err != nil {
		return err
	}
	switch {
	case o.Depth < 1:
		return fmt.Errorf("a depth of %d time steps: it must be at least 1", o.Depth)
	case o.Duration < 0 || o.ReorderWindow < 0 || o.MaxGap <= 0:
		return errors.New("the duration and reorder window cannot be negative, and the longest gap must be positive")
	case o.Duration > 0 && o.Observation.Rate.Count(o.Duration) == 0:
		return fmt.Errorf("a duration of %v is less than one sample: lengthen it", o.Duration)
	case !o.Start.IsZero() && (o.Start.Unix() < 0 || o.Start.Year() > 9999):
		return fmt.Errorf("the start, %s, is outside the years 1970 to 9999", o.Start.Format(time.RFC3339))
	case (plan.Format.Packing != nil) != (len(o.Strands) == plan.Stations):
		return errors.New("packed frames, and only those, need the strands of every station")
	case plan.Format.Packing == nil && plan.Format.FrameSamples > maxFrameSamples:
		return fmt.Errorf("%d samples in a frame: the limit is %d", plan.Format.FrameSamples, maxFrameSamples)
	case plan.MaxFrames < MaxFrames(o.Observation):
		return fmt.Errorf("the plan allows %d frames, and a block needs %d", plan.MaxFrames, MaxFrames(o.Observation))
	case plan.MaxCells < MaxCells(o.Observation):
		return fmt.Errorf("the plan allows %d cells, and a block needs %d", plan.MaxCells, MaxCells(o.Observation))
	case plan.Beamformer != nil && plan.Beamformer.Bank.MaxSpectra < MaxBeamSpectra(o.Observation):
		return fmt.Errorf("the plan allows %d spectra of beams, and a block needs %d",
			plan.Beamformer.Bank.MaxSpectra, MaxBeamSpectra(o.Observation))
	case len(o.Observation.Calibration) != 0 && len(o.Observation.Calibration) != len(plan.Lanes):
		return fmt.Errorf("calibration for %d of %d lanes", len(o.Observation.Calibration), len(plan.Lanes))
	case int64(ringBytes) < needed():
		return fmt.Errorf("a ring of %d bytes, where %d are needed", ringBytes, needed())
	case len(o.Sources) != plan.Stations:
		return fmt.Errorf("sources for %d stations, in a plan of %d", len(o.Sources), plan.Stations)
	}
	for station, lanes := range o.Sources {
		if len(lanes) != len(plan.Lanes) {
			return fmt.Errorf("station %d has %d sources for %d lanes", station, len(lanes), len(plan.Lanes))
		}
	}
	return nil
}
