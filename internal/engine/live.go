package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/monitor"
	"github.com/skyledger/skyledger/internal/steering"
	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

// tick is how often a live run looks for its start and for a time to stop.
const tick = 20 * time.Millisecond

// Live is an observation that is listening.
type Live struct {
	*pipeline
	capture *ingest.Live
	stage   *output.Stage
	service *control.Service
	tenure  *tenure // nil unless nodes share the observation

	ready   chan struct{} // closed once all of the above are set; whatever serves a client waits for it
	stopAt  atomic.Pointer[time.Time]
	dumping sync.Mutex // guards these two, and keeps the ring mapped under a dump
	dumps   int
	ended   bool

	settled bool // the packets' mode is no longer open to adoption
	asking  sync.Mutex
	asked   []steering.Change // before the observation began, to be made again after an adoption
}

// planLive makes the checks that only a live run needs, and completes the options of its capture.
func (r *pipeline) planLive() error {
	cfg := r.options.Config
	r.input.Latency, r.input.Interface = cfg.Input.Latency, cfg.Input.Interface
	r.input.ReceiveBuffer, r.input.Prelude = cfg.Input.ReceiveBufferMB*1e6, r.prelude
	if cfg.Output.Raw {
		r.input.RawDir = filepath.Join(r.options.Out, rawFolder)
	}
	if err := checkServers(cfg); err != nil {
		return err
	}
	if !cfg.Start.IsZero() {
		return r.review(cfg.Start)
	}
	return nil
}

func checkServers(cfg *config.Config) error {
	if _, err := config.ListenAddress(cfg.HTTP.Listen); err != nil {
		return cfg.Errorf("http.listen", "%w", err)
	}
	if err := control.Check(cfg.Control); err != nil {
		return cfg.Errorf("control", "%w", err)
	}
	return nil
}

// OpenLive starts the worker, the files and the servers, and binds the sockets last. If it fails, it leaves none of
// its files. Otherwise the caller must call Run.
func OpenLive(ctx context.Context, o Options) (*Live, error) {
	l := &Live{pipeline: newPipeline(o, true)}
	if err := l.open(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Live) open(ctx context.Context) error {
	l.ready = make(chan struct{})
	_, absent := os.Lstat(l.options.Out)
	if err := l.hear(ctx); err != nil {
		l.close()
		return err
	}
	arena, err := l.allocate()
	if err == nil {
		err = l.startWorker(ctx, arena)
	}
	if err != nil {
		l.close()
		return err
	}
	l.ledger.log = l.log
	l.ledger.monitor = monitor.New(monitor.Options{Observation: l.observation, Gauges: l.gauges, Log: l.log})
	err = l.openFolder(func() error { return l.listen(ctx) })
	if err != nil {
		close(l.ready)
		l.gpu.Close()
		if l.discard(); absent != nil {
			_ = unix.Rmdir(l.options.Out)
		}
		return err
	}
	l.output.Integrated, l.output.Beamed = l.showIntegration, l.ledger.monitor.Beams
	l.output.Failed = func(err error) { l.log.Error("an output has failed, and the run goes on: " + err.Error()) }
	l.stage = output.New(l.output)
	close(l.ready)
	sources := slices.Concat(l.input.Sources...)
	info := l.lanes.info
	if l.prelude != nil {
		l.log.Info(fmt.Sprintf("taking VDIF of %d-bit samples at %.10g a second; writing to %s", info.Format.Bits,
			info.Rate.Hz(), l.options.Out))
		return nil
	}
	l.log.Info(fmt.Sprintf("listening on %d sockets, %s to %s, for %d-bit samples at %d MHz; writing to %s", len(sources),
		sources[0], sources[len(sources)-1], info.Format.Bits, info.ClockMHz, l.options.Out))
	return nil
}

func (l *Live) listen(ctx context.Context) error {
	cfg, dir := l.options.Config, l.options.Out
	l.closers = append(l.closers, func() { _ = l.steering.Close() }) // Run reports its error
	if err := l.steering.Store(filepath.Join(dir, changesFile)); err != nil {
		return err
	}
	for _, change := range l.asked {
		if _, err := l.submit(change); err != nil {
			return err
		}
	}
	url, stop, err := l.ledger.monitor.Serve(cfg.HTTP.Listen)
	if err != nil {
		return err
	}
	if l.closers = append(l.closers, stop); url != "" {
		l.log.Info("status page at " + url)
	}
	l.service, err = control.Start(ctx, control.Options{Dir: dir, Config: cfg.Control, Name: cfg.Name, Handler: l.handle,
		Event: func(e flagging.Event) { l.note(zap.WarnLevel, e.Kind, e.Message) }, Log: l.log})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() {
		if err := l.service.Close(); err != nil {
			l.log.Warn(err.Error())
		}
	})
	capture, err := ingest.OpenLive(ctx, l.input, l.ring)
	if err == nil {
		l.capture, l.source, l.closers = capture, capture, append(l.closers, capture.Close)
	}
	return err
}

// Run observes until the duration is over, a stop is asked for or ctx ends. Each is a complete run.
func (l *Live) Run(ctx context.Context) error {
	adopted, err := l.observe(ctx)
	if l.close(); err != nil || adopted == nil || !l.steering.State().Sealed.IsZero() || ctx.Err() != nil {
		return err
	}
	return l.restart(ctx, adopted)
}

// observe also gives a config, if it stopped to adopt the packets' mode.
func (l *Live) observe(ctx context.Context) (adopted *config.Config, err error) {
	reading, stopReading := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		adopted = l.watch(reading)
		stopReading(nil)
	})
	watching.Go(func() { l.recordHealth(reading) })
	err = l.flow(reading, stopReading, l.stage)
	stopReading(nil)
	watching.Wait()
	if ctx.Err() != nil && l.tenure == nil { // a node gives its own reason
		l.note(zap.InfoLevel, "stop", "stopped by a signal")
	}

	l.dumping.Lock()
	l.ended = true
	l.dumping.Unlock()
	if err := l.steering.Close(); err != nil {
		l.note(zap.ErrorLevel, "changes_unstored", "some changes could not be stored: "+err.Error())
	}
	l.describeRaw(true)
	return adopted, cmp.Or(err, l.ledger.file.Close(err))
}

// watch does what waits for the observation's start, and returns when it is time to stop or to adopt a mode.
func (l *Live) watch(ctx context.Context) (adopted *config.Config) {
	begun := false
	for ticks := time.Tick(tick); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		now := l.steering.State().Sealed
		if now.IsZero() {
			now = time.Now() // there is no data time yet
		} else if !begun {
			begun = true
			l.begin()
		} else if l.tenure != nil && l.tenure.changed.Swap(false) {
			l.describeRaw(false)
		}
		// Among nodes, ingest ends on the agreed sample, and a stop here would take what has arrived beyond it.
		if at := l.stopAt.Load(); at != nil && !now.Before(*at) && (l.tenure == nil || !begun || at.IsZero()) {
			return nil
		}
		if !begun {
			if adopted = l.otherMode(); adopted != nil {
				return adopted
			}
		}
	}
}

func (l *Live) begin() {
	if start, _ := l.capture.Span(); l.options.Config.Start.IsZero() {
		if err := l.review(start); err != nil {
			l.note(zap.ErrorLevel, "delays_doubtful", err.Error())
		}
	}
	l.describeRaw(false)
}

func (l *Live) showIntegration(in *output.Integration) {
	var weights []float32
	l.ledger.monitor.Integration(in.Centre, func(subband int) ([]float32, []float32) {
		means, pols := in.Means(subband), l.observation.Plan.Format.Pols
		if weights == nil {
			weights = make([]float32, len(means)/(2*pols*pols))
		}
		in.Weights(subband, weights)
		return means, weights
	})
}
