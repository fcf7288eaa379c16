package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
)

// checkParset prints a parset as a config. All else is in comments, so that the output can be saved and run.
// A parset that leaves its sources to the site describes no run yet, so what would stop one is only reported.
func checkParset(w io.Writer, cfg *config.Config, asJSON bool) error {
	var text strings.Builder
	if err := cfg.WriteYAML(&text); err != nil {
		return err
	}
	parset := cfg.Parset()
	needs, obstacle := engine.Check(cfg)
	result := struct {
		*engine.Needs
		Config      string        `json:"config"`
		NotHonoured []config.Note `json:"not_honoured"`
		Remarks     []config.Note `json:"remarks"`
		Obstacle    string        `json:"cannot_run,omitempty"`
	}{Needs: needs, Config: text.String(), NotHonoured: append([]config.Note{}, parset.NotHonoured...),
		Remarks: append([]config.Note{}, parset.Remarks...)}

	var comments strings.Builder
	for _, note := range parset.NotHonoured {
		fmt.Fprintf(&comments, "Not honoured: %v\n", note)
	}
	for _, note := range parset.Remarks {
		fmt.Fprintf(&comments, "Note: %v\n", note)
	}
	if obstacle != nil {
		result.Obstacle = obstacle.Error()
		fmt.Fprintf(&comments, "Cannot run here as it stands: %v\n", obstacle)
	} else if err := needs.WriteText(&comments); err != nil {
		return err
	}
	text.WriteString("\n")
	for line := range strings.Lines(comments.String()) {
		text.WriteString("# " + line)
	}
	var err error
	if asJSON {
		err = writeJSON(w, result)
	} else {
		_, err = io.WriteString(w, text.String())
	}
	if err != nil || parset.Partial {
		return err
	}
	return obstacle
}
