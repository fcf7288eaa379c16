package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoNATSLoginIsStoredOrPrinted(t *testing.T) {
	for _, login := range []string{"ann:hunter2@", "hunter2@", "ann:hunter%2F2@"} {
		for _, scheme := range []string{"nats://", ""} {
			c, err := FromFiles([]string{"a.raw"}, []string{"control.nats=" + scheme + login + "one:4222,two"})
			equal(t, err, nil)
			var stored strings.Builder
			equal(t, c.WriteYAML(&stored), nil)
			equal(t, strings.Contains(fmt.Sprint(stored.String(), c.Control), "hunter"), false)
			equal(t, string(mustLoad(t, stored.String()).Control.NATS), "nats://one:4222,nats://two")
		}
	}
}

func TestNoErrorRepeatsANATSLogin(t *testing.T) {
	for _, set := range []string{
		"control.nats=http://ann:hunter2@host", "control.nats=ann:hunter2@host:port",
		"control.nats=nats://ann:hunter/2@host",
		"control.nats=nats://hunter,2@host", "control.nats=nats://hunter#2@host", "control.nat=ann:hunter2@host",
		"control=nats://ann:hunter2@host", "control.password=hunter2", "control={token: hunter2}",
		"control.nats=[nats://hunter2@host", "control.listen=nats://hunter2@host:1", "control.nats nats://hunter2@host",
		"control.creds=nats://hunter2@host", "control.nats=nats://hunter2" + strings.Repeat("x", 99) + "@host/path",
	} {
		_, err := FromFiles([]string{"a.raw"}, []string{set})
		if err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("--set %s: %v", set, err)
		}
	}
}

func TestABandpassIsNoPassword(t *testing.T) {
	if got := hideLogin("calibration.bandpass=a.dat nats_pass=b"); got != "calibration.bandpass=a.dat nats_pass=***" {
		t.Error(got)
	}
}

func TestControlKeysThatCannotWorkTogetherAreRefused(t *testing.T) {
	for value, want := range map[string]string{
		"{listen: 4222}": "HOST:PORT", "{listen: ':4222', nats: host}": "keep one", "{creds: a}": "add control.nats",
		"{nats: host, tls: {key: a}}": "both", "{nats: host, creds: a, nkey: b}": "either",
	} {
		_, err := FromFiles([]string{"a.raw"}, []string{"control=" + value})
		wantError(t, err, want)
	}
}
