package steering

import (
	"cmp"
	"slices"
	"time"
)

// Plan checks a change for an observation that several nodes share, and says where it would take effect. It gives
// the change with its time moved to that boundary, and schedules nothing.
func (s *Steering) Plan(c Change) (Change, Result, error) {
	p, err := s.prepare(c)
	if err != nil {
		return c, Result{}, err
	}
	s.mutex.Lock()
	r, err := s.place(p)
	s.mutex.Unlock()
	r.Warnings = s.doubts(p, cmp.Or(p.At, s.o.Config.Start, time.Now()))
	return p.Change, r, err
}

// Follow schedules a change that some node planned. One whose time has passed here is late: it takes the next
// boundary, but does not undo those with later times that hold already. Late changes must come in order of time.
func (s *Steering) Follow(c Change) (r Result, late bool, err error) {
	s.submitting.Lock()
	defer s.submitting.Unlock()
	p, err := s.prepare(c)
	if err != nil {
		return r, false, err
	}
	s.followed = append(s.followed, c)
	s.mutex.Lock()
	late = s.begun && c.At.Before(s.timeOf(s.next))
	if !late {
		if r, err = s.place(p); err == nil {
			s.insert(p)
		}
	}
	sealed := s.timeOf(s.next)
	s.mutex.Unlock()
	if late {
		rest := overtaken(c, s.followed, sealed)
		if rest.Gains == "" && rest.Command != Point && len(rest.Stations) == 0 {
			return Result{Message: p.what + ", and a later change has undone that"}, true, nil
		}
		if p, err = s.prepare(rest); err != nil {
			return r, true, err
		}
		s.mutex.Lock()
		p.due = s.boundary(p, s.stepFrom(c.At))
		s.mutex.Unlock()
		p.At = time.Time{}
		r, err = s.schedule(p)
	}
	if err == nil {
		_ = s.journal.add(p.Change) // it is tried again, and Close tells
	}
	return r, late, err
}

// overtaken is what a late change must do, given the others that hold by some time.
func overtaken(c Change, others []Change, by time.Time) Change {
	rest := c
	rest.Stations = slices.Clone(c.Stations)
	for _, other := range others {
		switch {
		case !other.At.After(c.At) || other.At.Before(rest.At) || !other.At.Before(by):
		case len(c.Stations) > 0:
			rest.Stations = slices.DeleteFunc(rest.Stations, func(name string) bool {
				return slices.Contains(other.Stations, name)
			})
		case other.Command == c.Command && (other.Pointing == c.Pointing || other.Pointing == "" || c.Pointing == ""):
			rest = other
		}
	}
	return rest
}
