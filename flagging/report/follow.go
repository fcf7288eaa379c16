package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// Follower tells a run's incidents as its ledger grows. It is for one goroutine.
type Follower struct {
	survey *survey
	ledger *flagging.Follower
	told   []told
	status int64 // the sample at the last line of status
}

// told is an incident as it was last seen.
type told struct {
	Incident
	over bool
}

const (
	settleSteps = 4 // time steps that show what an incident is, and that it has ended
	statusEvery = time.Minute
	partsFolder = "parts"
)

// Follow starts at the beginning of a run, whose folder need not exist yet.
func Follow(outDir string, filter Filter) (*Follower, error) {
	return &Follower{survey: newSurvey(outDir, filter)}, filter.check()
}

// Progress is what one call of [Follower.Update] found.
type Progress struct {
	Begun  bool // the run has a ledger
	Grew   bool // it had new records
	Closed bool // it has its last record
}

// Update reads what is new, and writes the incidents that began or ended, and the share lost after each minute of data.
func (f *Follower) Update(w io.Writer) (p Progress, err error) {
	read := f.readOn
	if _, err := os.Stat(filepath.Join(f.survey.folder, partsFolder)); err == nil {
		read = f.readAgain
	}
	if p.Grew, err = read(); err != nil {
		return p, err
	}
	s := f.survey
	if s.err != nil {
		return p, fmt.Errorf("%s: %w", s.folder, s.err)
	}
	if p.Begun, p.Closed = s.lanes != nil, s.closing != nil; !p.Grew || p.Closed && f.status == 0 || s.covered.length() == 0 {
		return p, nil
	}
	var text page
	f.tell(&text, s.report())
	_, err = io.WriteString(w, text.String())
	return p, err
}

func (f *Follower) readOn() (grew bool, err error) {
	if f.survey.lanes == nil || f.ledger == nil { // until the run begins, its ledger's place is not known
		f.survey, f.ledger = newSurvey(f.survey.folder, f.survey.filter), flagging.Follow(ledgerOf(f.survey.folder))
	}
	for ; ; grew = true {
		record, ok, err := f.ledger.Next()
		if err != nil || !ok {
			return grew, err
		}
		f.survey.add(flagging.Skimmed{Record: record})
	}
}

// readAgain is for the ledgers of several nodes, where a later record may replace an earlier one.
func (f *Follower) readAgain() (grew bool, err error) {
	before := f.survey
	f.survey = newSurvey(before.folder, before.filter)
	_, err = flagging.Skim(before.folder, f.survey.add)
	return f.survey.blocks != before.blocks, err
}

func (f *Follower) tell(p *page, r *Report) {
	s := f.survey
	now, settled := clock(s.timeline.at(s.reached)), s.reached-settleSteps*s.step
	for _, in := range r.Incidents {
		if in.at.length() > 0 && in.at.from > settled {
			continue
		}
		// A scattered loss has pauses, and faults and outputs' losses are recorded late.
		over := in.at.length() == 0 || in.at.to <= settled && s.timeline.duration(s.reached-in.at.to) > 5*time.Second &&
			(in.Kind != SteadyLoss || s.reached-in.at.to > in.at.length()/4)
		i := slices.IndexFunc(f.told, func(t told) bool { return t.is(&in) })
		switch {
		case i < 0 && over:
			in.print(p, now+"  ")
		case i < 0, f.told[i].over && in.Count > 2*f.told[i].Count, f.told[i].over && !over && in.Count == 1:
			in.print(p, now+"  ongoing: ")
		case over && !f.told[i].over:
			in.print(p, now+"  over: ")
		case f.told[i].over:
			continue
		}
		if i < 0 {
			i, f.told = len(f.told), append(f.told, told{})
		}
		f.told[i] = told{in, over}
	}
	if f.status == 0 || s.timeline.duration(s.reached-f.status) >= statusEvery {
		f.status = s.reached
		p.linef("%s  so far: %s", now, r.Verdict.Text)
	}
}

// is allows for an incident's growth in time and stations.
func (t *told) is(in *Incident) bool {
	if t.Kind != in.Kind || t.Cause != in.Cause {
		return false
	}
	if len(in.Faults) > 0 {
		return slices.ContainsFunc(in.Faults, func(f Fault) bool { return f.Time.Equal(t.Faults[0].Time) })
	}
	return t.at.shared(in.at) >= 0 && overlap(t.Stations, in.Stations) && overlap(t.Subbands, in.Subbands)
}

func overlap[T comparable](a, b []T) bool {
	return len(a)+len(b) == 0 || slices.ContainsFunc(a, func(item T) bool { return slices.Contains(b, item) })
}
