package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// asCommand, in the environment, makes the test binary act as pipeline. Workers inherit it.
const asCommand = "SKYLEDGER_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	// Set here and not for each child, so that a test may also call run in its own process.
	if err := os.Setenv(asCommand, "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// pipelineCommand is the real command, not yet started. It is killed when the test ends.
func pipelineCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), self, args...)
}

// pipeline runs the command to its end.
func pipeline(t testing.TB, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	var out, log bytes.Buffer
	c := pipelineCommand(t, args...)
	c.Stdout, c.Stderr = &out, &log
	if err := c.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return out.String(), log.String(), c.ProcessState.ExitCode()
}

// mustPipeline runs the command, and ends the test unless it exits with 0.
func mustPipeline(t testing.TB, args ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr, code := pipeline(t, args...)
	if code != 0 {
		t.Fatalf("pipeline %s: exit code %d\n%s%s", strings.Join(args, " "), code, stdout, stderr)
	}
	return stdout, stderr
}

// jsonReport holds the promised keys of report --json. It shares no type with the code that writes them.
type jsonReport struct {
	Complete bool `json:"complete"`
	Blocks   struct {
		Total   int64 `json:"total"`
		Retried int64 `json:"retried"`
		Lost    int64 `json:"lost"`
	} `json:"blocks"`
	Stations []struct {
		Name     string           `json:"name"`
		Expected int64            `json:"expected"`
		Good     int64            `json:"good"`
		Flagged  map[string]int64 `json:"flagged"`
	} `json:"stations"`
	Faults []struct {
		Time    string  `json:"time"`
		Code    int     `json:"code"`
		Name    string  `json:"name"`
		Action  string  `json:"action"`
		OutageS float64 `json:"outage_s"`
	} `json:"faults"`
}

// balancedReport runs report --json, and checks that every station's samples add up.
func balancedReport(t testing.TB, dir string) (r jsonReport) {
	t.Helper()
	stdout, _ := mustPipeline(t, "report", dir, "--json")
	if err := json.Unmarshal([]byte(stdout), &r); err != nil {
		t.Fatalf("%v in\n%s", err, stdout)
	}
	for _, s := range r.Stations {
		sum := s.Good
		for _, samples := range s.Flagged {
			sum += samples
		}
		if sum != s.Expected {
			t.Errorf("the ledger does not balance: %+v", s)
		}
	}
	return r
}
