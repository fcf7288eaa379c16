package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/monitor"
	"github.com/skyledger/skyledger/internal/steering"
)

func TestCtlSendsWhatWasTypedAndSaysWhatCameOfIt(t *testing.T) {
	dir, requests := t.TempDir(), make(chan control.Request, 1)
	at := time.Date(2026, 3, 1, 22, 0, 0, 5e8, time.UTC)
	service, err := control.Start(t.Context(), control.Options{
		Dir: dir,
		Handler: func(_ context.Context, r control.Request) (control.Reply, error) {
			requests <- r
			switch r.Command {
			case "unflag":
				return control.Reply{}, errors.New("no station \x1b[2J")
			case "dump":
				return control.Reply{Path: "dumps/1"}, nil
			case "status":
				status, err := json.Marshal(monitor.Status{Verdict: monitor.Good, Stations: []monitor.StationStatus{
					{Name: "A", Expected: 8, Good: 6, Flagged: map[flagging.Cause]int64{flagging.Missing: 2}},
				}})
				return control.Reply{Status: status}, err
			}
			return control.Reply{Effective: at, Block: 12}, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	gains := filepath.Join(t.TempDir(), "gains.csv")
	if err := os.WriteFile(gains, []byte("\ufeffa,b\r\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	check := func(dir, line string, code int, says string) {
		t.Helper()
		var out bytes.Buffer
		args := append([]string{"ctl", dir}, strings.Fields(strings.ReplaceAll(line, "FILE", gains))...)
		if got := run(t.Context(), args, &out, &out); got != code || !strings.Contains(out.String(), says) {
			t.Fatalf("%s: exit code %d, want %d and %q in\n%s", line, got, code, says, &out)
		}
	}
	const effect = "takes effect at 2026-03-01T22:00:00.5Z, block 12"
	type request = control.Request
	for _, c := range []struct {
		line string
		want request
		code int
		says string
	}{
		{"status", request{}, 0, "A: 25% missing"},
		{"status --json", request{}, 0, `"verdict": "good"`},
		{"stop --at 2026-03-01T23:00:00.5+01:00", request{At: at}, 0, effect},
		{"point 1h -00:30:00 --pointing b", request{RA: "1h", Dec: "-00:30:00", Pointing: "b"}, 0, effect},
		{"point --ra 1h --dec -.5 --json", request{RA: "1h", Dec: "-.5"}, 0, `"block": 12`},
		{"point --azimuth=-10 --elevation 80", request{Azimuth: "-10", Elevation: "80"}, 0, effect},
		{"gains FILE", request{Gains: "a,b\n"}, 0, effect},
		{"flag A B", request{Stations: []string{"A", "B"}}, 0, effect},
		{"unflag Z", request{Stations: []string{"Z"}}, 1, "refuses unflag: no station  [2J"},
		{"dump --seconds 1.5", request{Seconds: 1.5}, 0, "saved dumps/1"},
	} {
		check(dir, c.line, c.code, c.says)
		c.want.Command = strings.Fields(c.line)[0]
		if got := <-requests; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: the run got %+v", c.line, got)
		}
	}
	for line, says := range map[string]string{
		"": "and a command", "halt": "not a command", "stop now": `not take "now"`, "stop --at soon": "not a time",
		"stop --at=": "is empty", "point 1h": "either ra and dec", "flag": "no stations",
		"gains FILE.absent": "cannot read",
		"dump --seconds -1": "above 0", "status --ra 1h": "takes no", "stop --now": "unknown flag",
	} {
		check(dir, line, exitUsage, says)
	}
	check(dir, "--help", 0, "flag|unflag STATION")
	check(t.TempDir(), "status", exitFailed, "there is no run")

	// A kill leaves the files, and no lock on them.
	killed := t.TempDir()
	if err := os.CopyFS(killed, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	check(killed, "status", exitFailed, "was killed")
}

func TestStatusShowsSteeringAndKernelDrops(t *testing.T) {
	at := time.Date(2026, 3, 1, 23, 0, 0, 0, time.FixedZone("", 3600))
	station := monitor.StationStatus{StationGauges: monitor.StationGauges{KernelDrops: 7}}
	dropping := monitor.Status{Stations: []monitor.StationStatus{station, station}}
	status, err := json.Marshal(engine.LiveStatus{Status: dropping, StopAt: &at, State: steering.State{
		Flagged: []string{"A", "B"}, Pointings: []string{"field: north"},
		Pending: []steering.Pending{{Change: "C flagged"}, {At: at, Change: "A unflagged"}}}})
	var out strings.Builder
	if err := errors.Join(err, printReply(&out, "status", control.Reply{Status: status})); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"stops at   2026-03-01T22:00:00Z", "pointing   field: north", "flagged    A B,",
		"pending    at the start: C flagged", "pending    at 2026-03-01T22:00:00Z: A unflagged", "dropped 14 packets"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
