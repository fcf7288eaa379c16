package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/monitor"
)

const stationsListed = 8

// plain keeps text from a run from steering the terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text)
}

func printReply(w io.Writer, command string, r control.Reply) error {
	var lines []string
	if command == "status" {
		var s engine.LiveStatus
		if err := json.Unmarshal(r.Status, &s); err != nil {
			return fmt.Errorf("cannot read the run's status; try --json: %w", err)
		}
		lines = statusLines(&s)
	} else if !r.Effective.IsZero() && command != "dump" {
		when := fmt.Sprintf("%s, block %d", r.Effective.Format(time.RFC3339Nano), r.Block)
		lines = append(lines, command+" takes effect at "+when)
		r.Message = strings.Replace(r.Message, " from "+when, "", 1) // it is the log's line, which has the time too
	}
	if r.Path != "" {
		lines = append(lines, "saved "+r.Path)
	}
	if r.Message != "" || len(lines) == 0 {
		lines = append(lines, cmp.Or(r.Message, command+" is accepted"))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, plain(line)); err != nil {
			return err
		}
	}
	return nil
}

func statusLines(s *engine.LiveStatus) []string {
	lines := []string{fmt.Sprintf("%s: %s, up %v", cmp.Or(s.Name, "run"), s.Verdict,
		s.Time.Sub(s.Started).Round(time.Second))}
	row := func(label, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("  %-10s ", label)+fmt.Sprintf(format, args...))
	}
	if s.Nodes != nil {
		nodeLines(s.Nodes, row)
	}
	for _, reason := range s.Reasons {
		row("problem", "%s", reason)
	}
	for _, warning := range s.Warnings {
		row("warning", "%s", warning)
	}
	if s.Begun {
		row("data time", "%s, %.1f s behind the clock", s.DataTime.Format(time.RFC3339Nano), s.LagSeconds)
	}
	if s.StopAt != nil && !s.StopAt.IsZero() {
		row("stops at", "%s", s.StopAt.UTC().Format(time.RFC3339Nano))
	}
	for _, pointing := range s.Pointings {
		row("pointing", "%s", pointing)
	}
	if len(s.Flagged) > 0 {
		row("flagged", "%s, by the operator", strings.Join(s.Flagged, " "))
	}
	for _, p := range s.Pending {
		when := "at the start"
		if !p.At.IsZero() {
			when = "at " + p.At.UTC().Format(time.RFC3339Nano)
		}
		row("pending", "%s: %s", when, p.Change)
	}
	var faults int64
	for _, count := range s.Faults {
		faults += count
	}
	row("backend", "%s; faults: %d", strings.TrimSpace(s.Backend+" "+s.Device), faults)
	for _, card := range s.Cards {
		row("card "+card.Name, "%s; %d blocks, faults: %d", card.State(), card.Blocks, card.Faults)
	}
	row("ring", "%d of %d held, margin %.1f s", s.RingHeld, s.RingDepth, s.MarginSeconds)
	row("blocks", "%d done, %d empty, %d lost, %d skipped, %d retried", s.Blocks[flagging.Done],
		s.Blocks[flagging.Empty], s.Blocks[flagging.Lost], s.Blocks[flagging.Skipped], s.Retried)
	var drops int64
	for _, station := range s.Stations {
		drops += station.KernelDrops
	}
	if drops > 0 {
		row("kernel", "dropped %d packets at full receive buffers", drops)
	}

	lossy := slices.DeleteFunc(slices.Clone(s.Stations), func(a monitor.StationStatus) bool {
		return a.Good == a.Expected
	})
	slices.SortStableFunc(lossy, func(a, b monitor.StationStatus) int {
		return cmp.Compare(b.Expected-b.Good, a.Expected-a.Good)
	})
	row("stations", "%d, of which %d have flagged samples", len(s.Stations), len(lossy))
	for _, station := range lossy[:min(len(lossy), stationsListed)] {
		var causes []string
		for _, cause := range flagging.Causes() {
			if samples := station.Flagged[cause]; samples > 0 {
				causes = append(causes, fmt.Sprintf("%.3g%% %s", 100*float64(samples)/float64(station.Expected), cause))
			}
		}
		row("", "%s: %s", station.Name, strings.Join(causes, ", "))
	}
	if len(lossy) > stationsListed {
		row("", "and %d more; see --json", len(lossy)-stationsListed)
	}
	return lines
}
