package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/stages/ingest"
)

// firstFrames is how long a run without a start waits for them, beyond its duration.
const firstFrames = 10 * time.Second

// listensForVDIF reports whether a live run's config is for VDIF.
func listensForVDIF(cfg *config.Config) bool {
	in := cfg.Input
	return in.Format == "vdif" || in.Format == "auto" && (in.SampleRateHz != 0 || in.Threads != "" || packedKey(cfg) != "")
}

// checkVDIF makes the checks that need no frame, and lists each address once.
func checkVDIF(cfg *config.Config) (urls []string, err error) {
	if cfg.Output.Raw {
		return nil, cfg.Errorf("output.raw", "records LOFAR packets alone; record VDIF with its own recorder")
	}
	for i, station := range cfg.Stations {
		for j, source := range station.Sources {
			if !isLive(source) {
				return nil, fileInLiveRun(cfg, i, j)
			}
			if !slices.Contains(urls, source) {
				urls = append(urls, source)
			}
		}
	}
	return urls, nil
}

// hear listens until it knows what the sources send, if that is VDIF.
func (l *Live) hear(ctx context.Context) error {
	cfg, in := l.options.Config, l.options.Config.Input
	if !listensForVDIF(cfg) {
		return nil
	}
	urls, err := checkVDIF(cfg)
	if err := cmp.Or(err, l.checkFolder(), checkServers(cfg)); err != nil {
		return err
	}
	l.prelude, err = ingest.Listen(urls, ingest.LiveOptions{ReceiveBuffer: in.ReceiveBufferMB * 1e6, Interface: in.Interface})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, l.prelude.Close)
	l.log.Info(fmt.Sprintf("listening on %d sockets, %s to %s, for VDIF; the run starts once frames have come",
		len(urls), urls[0], urls[len(urls)-1]))
	if cfg.Duration > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, max(time.Until(cfg.Start), 0)+cfg.Duration+firstFrames)
		defer cancel()
	}
	ids := threadIDs(cfg)
	var silent []string
	l.heard, silent, err = l.prelude.Describe(ctx, in.Latency+in.ReorderWindow, func(url string) format.Settings {
		settings := recording.SettingsOf(in)
		settings.ThreadIDs = ids[url]
		return settings
	})
	if len(silent) > 0 {
		l.log.Warn("no frames have come to " + strings.Join(silent, ", ") + ", so they are taken to be like the others")
	}
	return blameUnset(cfg, err)
}

// vdifNeeds is all that can be said of a live run of VDIF before any frame has come.
func vdifNeeds(cfg *config.Config) (*Needs, error) {
	if _, err := checkVDIF(cfg); err != nil {
		return nil, err
	}
	return &Needs{Version: 1, Live: true, Stations: len(cfg.Stations), DurationSeconds: cfg.Duration.Seconds(),
		Outputs: map[string]float64{}, Warnings: []string{"only its frames say what a source of VDIF holds, so nothing " +
			"is sized: check the same config with a recording in place of each address"}}, checkServers(cfg)
}
