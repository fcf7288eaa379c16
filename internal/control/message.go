package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
)

// version is that of the subjects, messages and files. Additions that an older reader can ignore do not change it.
const version = 1

const (
	controlPrefix = "skyledger.v1.control."
	ledgerPrefix  = "skyledger.v1.ledger."
	streamName    = "SKYLEDGER_V1"
)

// Limits of a request.
const (
	MaxGainsBytes   = 16 << 20
	maxMessageBytes = 2 * MaxGainsBytes // unpacked; JSON writes a line end as two bytes
	maxStations     = 1024
	maxTextBytes    = 255
	maxDumpSeconds  = 86400
)

// Request is a command for a run. One that reaches a handler has the fields that its command needs, and no others.
type Request struct {
	Command string    `json:"command"`     // status, stop, point, gains, flag, unflag or dump
	At      time.Time `json:"at,omitzero"` // data time; zero: as soon as possible

	// Angles are written as in a config.
	Pointing  string `json:"pointing,omitempty"`
	RA        string `json:"ra,omitempty"`
	Dec       string `json:"dec,omitempty"`
	Azimuth   string `json:"azimuth,omitempty"`
	Elevation string `json:"elevation,omitempty"`

	Gains    string   `json:"gains,omitempty"` // the CSV's text
	Stations []string `json:"stations,omitempty"`
	Seconds  float64  `json:"seconds,omitempty"` // of a dump; 0: all that is held
}

// Reply is a run's answer to a request that it accepted.
type Reply struct {
	Effective time.Time       `json:"effective,omitzero"` // the data time from which a change holds
	Block     int64           `json:"block"`              // the first block that has it
	Path      string          `json:"path,omitempty"`     // of a dump
	Status    json.RawMessage `json:"status,omitempty"`
	Message   string          `json:"message,omitempty"`
}

// Answer is a reply as it travels.
type Answer struct {
	Version int    `json:"version"`
	Node    string `json:"node"`
	Error   string `json:"error,omitempty"` // why the request was refused
	Reply
}

// decodeRequest refuses unknown fields: a misspelt "at" must not make a change happen now.
func decodeRequest(data []byte) (r Request, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return r, fmt.Errorf("the request is not a command in JSON: %.200s", err.Error())
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return r, errors.New("the request has more after its JSON object; send one command at a time")
	}
	r.At = r.At.UTC()
	return r, r.Check()
}

// Check says whether a request has the shape of its command. What its values mean is for the run to judge.
func (r Request) Check() error {
	takes, known := map[string][]string{
		"status": {}, "stop": {"at"}, "point": {"at", "direction"}, "gains": {"at", "gains"},
		"flag": {"at", "stations"}, "unflag": {"at", "stations"}, "dump": {"seconds"},
	}[r.Command]
	if !known {
		return fmt.Errorf("%.40q is not a command; use status, stop, point, gains, flag, unflag or dump", r.Command)
	}
	equatorial, horizontal := r.RA+r.Dec != "", r.Azimuth+r.Elevation != ""
	for _, field := range []struct {
		name            string
		given, optional bool
	}{
		{"at", !r.At.IsZero(), true}, {"seconds", r.Seconds != 0, true}, {"gains", r.Gains != "", false},
		{"direction", equatorial || horizontal || r.Pointing != "", true}, {"stations", len(r.Stations) > 0, false},
	} {
		if taken := slices.Contains(takes, field.name); field.given && !taken {
			return fmt.Errorf("%s takes no %q", r.Command, field.name)
		} else if taken && !field.given && !field.optional {
			return fmt.Errorf("%s was given no %s", r.Command, field.name)
		}
	}
	texts := append([]string{r.Pointing, r.RA, r.Dec, r.Azimuth, r.Elevation}, r.Stations...)
	switch {
	case r.Command == "point" &&
		(equatorial == horizontal || (r.RA == "") != (r.Dec == "") || (r.Azimuth == "") != (r.Elevation == "")):
		return errors.New("point needs either ra and dec, or azimuth and elevation")
	case len(r.Stations) > maxStations:
		return fmt.Errorf("%d stations are over the limit of %d", len(r.Stations), maxStations)
	case slices.ContainsFunc(texts, func(s string) bool { return len(s) > maxTextBytes }):
		return fmt.Errorf("a name or angle is over the limit of %d bytes", maxTextBytes)
	case len(r.Gains) > MaxGainsBytes:
		return fmt.Errorf("the gains are over the limit of %d MiB", MaxGainsBytes>>20)
	case !(r.Seconds >= 0 && r.Seconds <= maxDumpSeconds):
		return fmt.Errorf("%v is not a number of seconds from 0 to %d", r.Seconds, maxDumpSeconds)
	case !r.At.IsZero() && (r.At.Unix() < 0 || !time.Unix(0, r.At.UnixNano()).Equal(r.At)):
		return errors.New("the time is not between 1970-01-01 and 2262-04-11")
	}
	return nil
}

var notInToken = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// token makes any text one part of a subject.
func token(text string) string {
	if text = notInToken.ReplaceAllString(strings.TrimSpace(text), "_"); text == "" {
		return "_"
	}
	return text[:min(len(text), 64)]
}

// marshal leaves <, > and & alone, which would grow sixfold.
func marshal(value any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(b.Bytes()), err
}
