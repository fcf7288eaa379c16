package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/stages/ingest"
)

// describeRaw writes the config that replays the raw recording. Until the run ends, its length is the planned one.
func (l *Live) describeRaw(ended bool) {
	start, length := l.capture.Span()
	if l.input.RawDir == "" || start.IsZero() {
		return
	}
	if !ended {
		length = l.options.Config.Duration
	}
	if err := l.writeReplay(rawFolder, start, length); err != nil {
		l.note(zap.WarnLevel, "raw_config_failed", "cannot write the config of the raw recording: "+err.Error())
	}
}

// writeReplay writes the config for the recordings in one of the run's folders. Its paths to the run's files are
// relative, so that the run can be moved.
func (l *Live) writeReplay(folder string, start time.Time, length time.Duration) (err error) {
	cfg, o := *l.options.Config, l.observation
	cfg.Start, cfg.Duration, cfg.BlockDuration = start, length, blockLength(o)
	cfg.Input.Bits, cfg.Input.ClockMHz = l.lanes.info.Format.Bits, l.lanes.info.ClockMHz
	cfg.Control, cfg.Output.Raw, cfg.Stations = config.Control{}, false, slices.Clone(cfg.Stations)
	if cfg.Changes, err = filepath.Rel(folder, changesFile); err != nil {
		return err
	}
	// Only the sources in use were recorded, so each station gets a table of its own.
	for i := range cfg.Stations {
		s := &cfg.Stations[i]
		s.Sources, s.Lanes, s.Slots = nil, make(config.IntList, len(o.Subbands)), make(config.IntList, len(o.Subbands))
		for lane, subbands := range o.Lanes {
			s.Sources = append(s.Sources, ingest.RawName(i, lane))
			for j, subband := range subbands {
				s.Lanes[subband], s.Slots[subband] = lane, o.Plan.Lanes[lane].Slots[i][j]
			}
		}
	}
	path := filepath.Join(l.options.Out, folder, replayFile)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if l.tenure != nil {
		if err := l.narrowReplay(&cfg, filepath.Dir(path)); err != nil {
			return err
		}
	}
	if err := writeFile(path+".tmp", cfg.WriteYAML); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// dump saves the last seconds in the ring, or all that it holds.
func (l *Live) dump(seconds float64) (control.Reply, error) {
	l.dumping.Lock()
	defer l.dumping.Unlock()
	if l.ended {
		return control.Reply{}, errors.New("the run has ended")
	}
	const longest = time.Hour // more than any ring
	folder := filepath.Join(dumpFolder, strconv.Itoa(l.dumps+1))
	dir, err := filepath.Abs(filepath.Join(l.options.Out, folder))
	if err != nil {
		return control.Reply{}, err
	}
	d, err := l.capture.Dump(dir, cmp.Or(time.Duration(min(seconds, longest.Seconds())*float64(time.Second)), longest))
	if _, statErr := os.Stat(dir); statErr == nil {
		l.dumps++
	}
	if err == nil {
		err = l.writeReplay(folder, d.Start, d.Length)
	}
	if err != nil {
		return control.Reply{}, err
	}
	message := fmt.Sprintf("dumped %v from %s to %s", d.Length, stamp(d.Start), folder)
	if d.Lost > 0 {
		message += fmt.Sprintf("; %d packets were overwritten before they were copied", d.Lost)
	}
	l.note(zap.InfoLevel, "dump", message)
	return control.Reply{Effective: d.Start, Block: -1, Path: dir, Message: message}, nil
}
