package engine

import (
	"cmp"
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/stages/ingest"
)

// adoptionPackets is more than a stray sender's few.
const adoptionPackets = 64

// otherMode gives a config for the mode that all packets so far are in, if the run can use none of them and its
// config left that mode open. Otherwise it is nil, and ingest says which keys to set.
func (l *Live) otherMode() *config.Config {
	stats := l.capture.Stats()
	if cfg := *l.options.Config; !l.settled && cfg.Input.Format == "auto" && stats.VDIF >= max(adoptionPackets, stats.Packets/2) {
		l.settled, cfg.Input.Format = true, "vdif"
		return &cfg
	}
	if l.settled || stats.OtherMode < adoptionPackets || stats.OtherMode < stats.Packets {
		return nil
	}
	l.settled = true
	var mode ingest.Mode
	for _, s := range stats.Sources {
		if s.Packets > 0 && cmp.Or(mode, s.Mode) != s.Mode {
			return nil
		}
		mode = cmp.Or(mode, s.Mode)
	}
	cfg := *l.options.Config
	in := &cfg.Input
	in.ClockMHz, in.Bits = cmp.Or(in.ClockMHz, mode.ClockMHz), cmp.Or(in.Bits, mode.Bits)
	if in.Beamlets = cmp.Or(in.Beamlets, mode.Beamlets); in.Beamlets > mode.Beamlets ||
		in.ClockMHz != mode.ClockMHz || in.Bits != mode.Bits {
		return nil
	}
	trial := newPipeline(Options{Config: &cfg, Memory: l.available}, true)
	trial.devices = l.devices
	if err := trial.plan(); err != nil {
		l.log.Warn(fmt.Sprintf("cannot adopt the packets' mode, %v: %v", mode, err))
		return nil
	}
	return &cfg
}

// restart replaces a closed run that never began by one with another config, and the same changes.
func (l *Live) restart(ctx context.Context, cfg *config.Config) error {
	o := l.options
	o.Config, o.Overwrite, o.Memory = cfg, true, l.available
	next := &Live{pipeline: newPipeline(o, true), settled: true, asked: l.asked}
	next.stopAt.Store(l.stopAt.Load())
	if err := next.open(ctx); err != nil {
		return err
	}
	in := cfg.Input
	keys := fmt.Sprintf("input.clock_mhz: %d, input.bits: %d and input.beamlets: %d", in.ClockMHz, in.Bits, in.Beamlets)
	if in.Format == "vdif" {
		keys = "input.format: vdif"
	}
	next.note(zap.WarnLevel, "mode_adopted", "the first packets were in another mode, so the run started again without "+
		"them; to keep them, set "+keys)
	return next.Run(ctx)
}
