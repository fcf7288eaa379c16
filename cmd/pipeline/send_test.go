package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
)

func TestSendPlaysEachKindOfInputWithNobodyListening(t *testing.T) {
	r, file := newLiveRun(t, 2), fileOf(t, "a.raw", noisePackets(t, noiseFirst, 100))
	to, long := fmt.Sprint("--to=udp://", r.sources[0]), "--duration="+packetsLong(250)
	for _, c := range []struct {
		packets int
		args    []string
	}{
		{100, []string{file, to}},
		{250, []string{file, to, "--loop", "--now", long}},
		{200, []string{file, to, "--repeat=1"}},
		{0, []string{file, to, "--loss=1"}},
		{200, []string{r.config, file, fileOf(t, "b.raw", contentOf(t, file))}},
		{500, []string{r.config, long}},
		{500, []string{r.config, long, "--noise", "--speed=2"}},
	} {
		stdout, _ := mustPipeline(t, append([]string{"send"}, c.args...)...)
		want := fmt.Sprintf("Sent %d packets", c.packets)
		if !strings.HasPrefix(stdout, want) || !strings.Contains(stdout, "behind") {
			t.Errorf("%v: got %s", c.args, stdout)
		}
	}
}

func TestSendRefusesWrongUsageBeforeItSends(t *testing.T) {
	r, file := newLiveRun(t, 2), fileOf(t, "a.raw", noisePackets(t, noiseFirst, 100))
	for want, args := range map[string][]string{
		"--speed":           {file, "--speed=NaN"},
		"--loss":            {file, "--loss=5"},
		"--duration":        {file, "--duration=-1s"},
		"--noise":           {file, "--noise"},
		"udp://HOST:PORT":   {file, "--to=127.0.0.1:4346"},
		"network interface": {file, "--interface=no-such"},
		"2 sources":         {r.config, file},
		"one kind":          {r.config, "--set=stations[0].sources=[" + file + "]"},
		"input.beamlets":    {r.config, "--noise", "--set=input.beamlets=123"},
	} {
		if _, stderr, code := pipeline(t, append([]string{"send"}, args...)...); code != exitUsage ||
			!strings.Contains(stderr, want) {
			t.Errorf("%v: got %d, %s", args, code, stderr)
		}
	}
}

func TestLiveExamplesPassTheCheck(t *testing.T) {
	t.Parallel()
	secret := fileOf(t, "secret", []byte("longer than sixteen bytes\n"))
	for name, args := range map[string][]string{"live": nil, "lofar": nil, "multicast": nil, "nodes": nil,
		"observatory-nats": {"--set=control.password_file=" + secret, "--set=control.secret_file=" + secret}} {
		mustPipeline(t, append([]string{"check", filepath.Join(testenv.Root(t), "configs", name+".yaml")}, args...)...)
	}
}

// The unit's command is replaced by one that exists here.
func TestSystemdAcceptsTheUnit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("needs systemd-analyze")
	}
	text := string(contentOf(t, testenv.Root(t), "configs", "skyledger@.service"))
	unit := fileOf(t, "skyledger@night.service", []byte(strings.ReplaceAll(text, "/usr/local/bin/pipeline", "/bin/sh")))
	said, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(said), "skyledger") {
		t.Errorf("%v: %s", err, said)
	}
}
