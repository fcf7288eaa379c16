package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestDoctorIsContentWithoutAGPU(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	if text, _ := mustPipeline(t, "doctor"); !strings.Contains(text, "No GPU") {
		t.Error(text)
	}
	text, _ := mustPipeline(t, "doctor", "--json")
	var got struct {
		OK    bool
		Cards []any
	}
	if err := json.Unmarshal([]byte(text), &got); err != nil || !got.OK || got.Cards == nil {
		t.Errorf("%v in %s", err, text)
	}
}
