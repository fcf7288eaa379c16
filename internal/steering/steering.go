// Package steering applies an operator's changes at block boundaries, and stores them so that a replay can too.
package steering

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/stages"
)

const maxPending = 10000

// Options describe the observation as it starts.
type Options struct {
	Config      *config.Config
	Observation *stages.Observation // its timeline must be final before the first step or Submit
	Array       *array.Array
	Model       *array.Model // nil without delays
}

// Steering implements stages.Steering. It is safe for concurrent use.
type Steering struct {
	o Options

	submitting sync.Mutex // guards these three; At never takes it, so capture does not wait for the disk
	journal    journal
	closed     bool
	followed   []Change

	mutex   sync.Mutex
	begun   bool
	origin  int64
	next    int64       // the first step that is not yet sealed
	pending []*prepared // by time, and then as they came
	setting stages.Setting
	array   *array.Array
	turned  map[int64]bool // the steps that began a scan by a change of pointing
	jumps   int            // changes of origin
	scans   []scan
}

// scan is the array from a value of stages.Block.Scan on.
type scan struct {
	number int
	array  *array.Array
}

// New makes a steering with no changes.
func New(o Options) *Steering {
	s := &Steering{o: o, array: o.Array, turned: map[int64]bool{0: true}, scans: []scan{{0, o.Array}}}
	s.setting.Calibration = o.Observation.Calibration
	if o.Model != nil {
		s.setting.Delays = o.Model
	}
	return s
}

// Result says where a change takes effect.
type Result struct {
	// Time is that of the first sample. It is zero until data has begun.
	Time time.Time
	// Block is the first that is changed, or -1 for a stated time before data has begun.
	Block    int64
	Message  string
	Warnings []string
}

// Submit checks a change, schedules it and stores it.
func (s *Steering) Submit(c Change) (Result, error) {
	p, err := s.prepare(c)
	if err != nil {
		return Result{}, err
	}
	s.submitting.Lock()
	defer s.submitting.Unlock()
	if s.closed {
		return Result{}, errors.New("the run has ended")
	}
	r, err := s.schedule(p)
	if err != nil {
		return r, err
	}
	r.Warnings = s.doubts(p, cmp.Or(p.At, s.o.Config.Start, time.Now()))
	// An operator must be able to steer with a full disk too.
	if err := s.journal.add(p.Change); err != nil {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the change holds, but is not stored yet: %v", err))
	}
	return r, nil
}

func (s *Steering) schedule(p *prepared) (r Result, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if r, err = s.place(p); err == nil {
		s.insert(p)
	}
	return r, err
}

// place finds a change's boundary.
func (s *Steering) place(p *prepared) (r Result, err error) {
	o := s.o.Observation
	switch {
	case len(s.pending) >= maxPending:
		return r, fmt.Errorf("%d changes are waiting, which is the limit", maxPending)
	case !s.begun && p.At.IsZero():
		r.Message = p.what + " from the start"
	case !s.begun:
		r.Block, r.Message = -1, fmt.Sprintf("%s from the first boundary at or after %s; no data has come yet", p.what,
			stamp(p.At))
	default:
		p.step = s.boundary(p, s.next)
		if !p.At.IsZero() {
			if p.At.Before(s.timeOf(s.next)) {
				return r, fmt.Errorf("%s is past: the data is sealed up to %s; give a later time, or none",
					stamp(p.At), stamp(s.timeOf(s.next)))
			}
			p.step = s.boundary(p, s.stepFrom(p.At))
		}
		if d := s.o.Config.Duration; d > 0 && o.Timeline.First(p.step) >= o.Rate.Count(d) {
			return r, fmt.Errorf("the observation ends before the boundary at %s", stamp(s.timeOf(p.step)))
		}
		p.At = s.timeOf(p.step)
		r.Time, r.Block = p.At, p.step*int64(len(o.Lanes))
		r.Message = fmt.Sprintf("%s from %s, block %d", p.what, stamp(r.Time), r.Block)
	}
	return r, nil
}

func (s *Steering) insert(p *prepared) {
	i := sort.Search(len(s.pending), func(i int) bool { return s.pending[i].At.After(p.At) })
	s.pending = slices.Insert(s.pending, i, p)
}

func (s *Steering) timeOf(step int64) time.Time {
	return s.o.Observation.Rate.Time(s.origin + s.o.Observation.Timeline.First(step))
}

// stepFrom is the first step that starts at or after a time.
func (s *Steering) stepFrom(t time.Time) int64 {
	if !t.After(s.timeOf(0)) {
		return 0
	}
	o := s.o.Observation
	step := o.Timeline.StepAt(o.Rate.Index(t) - s.origin)
	if s.timeOf(step).Before(t) {
		step++
	}
	return step
}

// boundary is the first step from one on that a change can take effect in.
func (s *Steering) boundary(p *prepared, step int64) int64 {
	if steps := s.o.Observation.Timeline.IntegrationSteps; p.Command == Point {
		return (step + steps - 1) / steps * steps
	}
	return step
}

// At gives what holds for a step that is about to be sealed.
func (s *Steering) At(origin, step int64) stages.Setting {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.begun {
		s.begun, s.origin = true, origin
		for _, p := range s.pending {
			p.step = s.boundary(p, s.stepFrom(p.At))
		}
	}
	if origin != s.origin { // waiting changes keep the blocks that were promised
		s.origin, s.jumps = origin, s.jumps+1
		for _, p := range s.pending {
			p.At = s.timeOf(p.step)
		}
	}
	s.next = max(s.next, step+1)
	s.pending = slices.DeleteFunc(s.pending, func(p *prepared) bool {
		if p.step <= step {
			s.apply(p)
		}
		return p.step <= step
	})
	return s.setting
}

func (s *Steering) apply(p *prepared) {
	switch p.Command {
	case Point:
		if turn := cmp.Or(p.due, p.step); !s.turned[turn] {
			s.turned[turn] = true
			s.setting.Pointings++
		}
		s.array = s.array.With(p.index, p.pointing)
		s.setting.Delays = s.o.Model.For(s.array)
		s.scans = append(s.scans, scan{s.setting.Pointings + s.jumps, s.array})
	case Gains:
		s.setting.Calibration = p.calibration
	default:
		flagged := make([]bool, len(s.o.Observation.Stations))
		copy(flagged, s.setting.Flagged)
		for _, station := range p.stations {
			flagged[station] = p.Command == Flag
		}
		s.setting.Flagged = flagged
	}
}

// Array is the geometry of a scan that has begun.
func (s *Steering) Array(number int) *array.Array {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	after := sort.Search(len(s.scans), func(i int) bool { return s.scans[i].number > number })
	return s.scans[max(after-1, 0)].array
}

// State is what holds now, and what is to come.
type State struct {
	Sealed    time.Time `json:"sealed,omitzero"` // the data time up to which nothing can change
	Flagged   []string  `json:"flagged_stations"`
	Pointings []string  `json:"pointings"`
	Pending   []Pending `json:"pending_changes"`
}

// Pending is a change that has not yet taken effect.
type Pending struct {
	At     time.Time `json:"at,omitzero"`
	Change string    `json:"change"`
}

// State describes the latest sealed step.
func (s *Steering) State() State {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	state := State{Flagged: []string{}, Pointings: []string{}, Pending: []Pending{}}
	if s.begun {
		state.Sealed = s.timeOf(s.next)
	}
	for station, flagged := range s.setting.Flagged {
		if flagged {
			state.Flagged = append(state.Flagged, s.o.Observation.Stations[station])
		}
	}
	for _, p := range s.array.Pointings {
		if p.Direction != nil {
			state.Pointings = append(state.Pointings, p.Title+": "+Describe(*p.Direction))
		}
	}
	for _, p := range s.pending {
		state.Pending = append(state.Pending, Pending{p.At, p.what})
	}
	return state
}
