package report

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// Output is the cause of what was computed and then not stored. It flags no sample.
const Output flagging.Cause = "output"

// ErrNotInRun is wrapped by the refusal of a filter or block that does not fit the run.
var ErrNotInRun = errors.New("the run has no such part")

type notInRun string

func (e notInRun) Error() string { return string(e) }
func (notInRun) Unwrap() error   { return ErrNotInRun }

func refusef(format string, args ...any) error { return notInRun(fmt.Sprintf(format, args...)) }

// Filter narrows a report to a part of a run. An empty field leaves out nothing.
type Filter struct {
	Stations []string         `json:"stations,omitempty"` // names, patterns such as CS*, or lists of them with commas
	Subbands []int            `json:"subbands,omitempty"` // positions in the observation's list
	Causes   []flagging.Cause `json:"causes,omitempty"`

	// From and To are a date and time, a time of day, or a duration after the run's start. Times are in UTC unless
	// they name a zone. Every block that reaches into the span counts whole.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

func (f *Filter) empty() bool {
	return len(f.Stations)+len(f.Subbands)+len(f.Causes)+len(f.From)+len(f.To) == 0
}

func (f *Filter) wants(cause flagging.Cause) bool {
	return len(f.Causes) == 0 || slices.Contains(f.Causes, cause)
}

// check refuses what could fit no run.
func (f *Filter) check() error {
	known := append(flagging.Causes(), Output)
	for _, cause := range f.Causes {
		if !slices.Contains(known, cause) {
			return refusef("%q is not a cause; the causes are %s", cause, strings.Trim(fmt.Sprint(known), "[]"))
		}
	}
	_, fromErr := parseTime(f.From, time.Time{})
	_, toErr := parseTime(f.To, time.Time{})
	return errors.Join(fromErr, toErr)
}

// selection is a filter applied to one run.
type selection struct {
	stations, subbands []bool
	stationCount       int
	from, to           time.Time // zero for no limit, and until the run's start is known
}

func (f *Filter) resolve(run *flagging.Run) (s selection, err error) {
	s.stations = slices.Repeat([]bool{len(f.Stations) == 0}, len(run.Stations))
	for _, item := range f.Stations {
		patterns := []string{item}
		if !slices.Contains(run.Stations, item) {
			patterns = strings.Split(item, ",")
		}
		for _, pattern := range patterns {
			if !chooseStations(s.stations, run.Stations, pattern) {
				return s, refusef("the run has no station %q; it has %s", pattern, printable(few(run.Stations, 8)))
			}
		}
	}
	for _, chosen := range s.stations {
		if chosen {
			s.stationCount++
		}
	}
	subbands := slices.Sorted(slices.Values(slices.Concat(run.Lanes...)))
	const maxPosition = 1 << 20
	if subbands[0] < 0 || subbands[len(subbands)-1] > maxPosition {
		return s, fmt.Errorf("the ledger numbers its subbands outside 0 to %d", maxPosition)
	}
	s.subbands = slices.Repeat([]bool{len(f.Subbands) == 0}, subbands[len(subbands)-1]+1)
	for _, subband := range f.Subbands {
		if _, ok := slices.BinarySearch(subbands, subband); !ok {
			return s, refusef("the run has no subband %d; give a position in its list, which are %s", subband,
				spans(subbands))
		}
		s.subbands[subband] = true
	}
	return s, nil
}

// chooseStations prefers a station of that very name, which may look like a pattern.
func chooseStations(chosen []bool, names []string, pattern string) (found bool) {
	exact := slices.Contains(names, pattern)
	for i, name := range names {
		matches := name == pattern
		if !exact {
			matches, _ = path.Match(strings.ToLower(strings.TrimSpace(pattern)), strings.ToLower(name))
		}
		chosen[i], found = chosen[i] || matches, found || matches
	}
	return found
}

func (s *selection) setTimes(f *Filter, start time.Time) error {
	s.from, _ = parseTime(f.From, start) // check has seen both
	s.to, _ = parseTime(f.To, start)
	if !s.from.IsZero() && !s.to.IsZero() && !s.from.Before(s.to) {
		return refusef("the span from %s to %s UTC is empty: give the earlier time first", clock(s.from), clock(s.to))
	}
	return nil
}

func (s *selection) timed() bool { return !s.from.IsZero() || !s.to.IsZero() }

func (s *selection) overlaps(from, to time.Time) bool {
	return (s.from.IsZero() || to.After(s.from)) && (s.to.IsZero() || from.Before(s.to))
}

// earlyBy is how long before a run's start a time of day may lie, before it means the next day.
const earlyBy = 3 * time.Hour

func parseTime(text string, start time.Time) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return start.Add(d), nil
	}
	plain := strings.Replace(strings.TrimSuffix(text, " UTC"), " ", "T", 1)
	for _, layout := range []string{"15:04:05", "15:04", "15:04:05Z07:00", "15:04Z07:00"} {
		if t, err := time.Parse(time.DateOnly+"T"+layout, plain); err == nil {
			return t.UTC(), nil
		}
		if t, err := time.Parse(layout, plain); err == nil {
			const day = 24 * time.Hour
			earliest := start.Add(-earlyBy)
			wait := t.Sub(t.Truncate(day)) - earliest.Sub(earliest.Truncate(day))
			return earliest.Add((wait + day) % day), nil
		}
	}
	if t, err := time.Parse(time.DateOnly, plain); err == nil {
		return t, nil
	}
	return time.Time{}, refusef("%q is not a time: write 2024-03-01T22:10:00Z, or 22:10 for the time of day in UTC, "+
		"or 90s or 1h30m for the time since the run's start", text)
}

// String says what the filter leaves, for a heading.
func (f *Filter) String() string {
	var parts []string
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, label+" "+value)
		}
	}
	add("station", strings.Join(f.Stations, ", "))
	add("subband", spans(slices.Compact(slices.Sorted(slices.Values(f.Subbands)))))
	add("cause", strings.Trim(fmt.Sprint(f.Causes), "[]"))
	add("from", f.From)
	add("to", f.To)
	return strings.Join(parts, "; ")
}
