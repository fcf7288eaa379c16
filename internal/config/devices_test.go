package config

import (
	"strings"
	"testing"
)

func TestDevicesListsCardsAndSurvivesBeingStored(t *testing.T) {
	for text, want := range map[string][]int{
		"": {0}, "device: 3": {3}, "device: 3\ndevices: []": {3}, "devices: 2": {2}, "devices: [0, 0, 5]": {0, 0, 5},
		"devices: 1,3": {1, 3}, "devices: [0..2, 7]": {0, 1, 2, 7}, "devices:\n  - 1\n  - 0": {1, 0},
		"devices: all": {0}, "devices: [ALL]": {0},
	} {
		var stored strings.Builder
		equal(t, mustLoad(t, oneStation+text).WriteYAML(&stored), nil)
		c := mustLoad(t, stored.String())
		equal(t, c.Cards(), want)
		equal(t, c.AllCards(), strings.Contains(strings.ToLower(text), "all"))
	}
}

func TestBadDevicesAreRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"devices: [0, all]": "or write all, alone", "devices: [-1]": "is not a number", "devices: [1.5]": "is not a number",
		"devices: [0, 64]": "cards run from 0 to 63", "devices: 65*0": "lists 65 cards",
		"device: 0\ndevices: all": "both given", "devices:": "where a list is wanted",
	} {
		_, err := Load(write(t, t.TempDir(), "night.yaml", oneStation+text), nil)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "devices") {
			t.Errorf("%q: %v", text, err)
		}
	}
}
