package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/send"
)

const (
	defaultDestination = "udp://127.0.0.1:4346"
	endless            = 366 * 24 * time.Hour // the longest observation
	minSpeed, maxSpeed = 0.001, 1000
)

type sendFlags struct {
	send.Options
	sets          settings
	to            []string
	interfaceName string
	noise, vtp    bool

	files   []string // to play, if any
	library recording.Library
}

func sendCommand() *cobra.Command {
	var f sendFlags
	c := &cobra.Command{
		Use:   "send CONFIG [FILE...] | FILE...",
		Short: "Play recordings or the simulator as UDP, at their true rate",
		Long: "Recordings, given bare or as a config's sources, go to --to. A config whose sources are udp://\n" +
			"addresses gets the simulator at those addresses, or noise, or the files that follow it, one a source.",
		Example: "  pipeline send configs/live.yaml\n  pipeline send --loop --to udp://127.0.0.1:4346 a.raw b.raw",
		Args:    cobra.MinimumNArgs(1),
		RunE:    f.run,
	}
	flags := c.Flags()
	flags.StringArrayVar(&f.to, "to", nil, "`udp://HOST:PORT` for each source, or one to count ports from (default "+
		"the config's addresses, or "+defaultDestination+")")
	flags.StringVar(&f.interfaceName, "interface", "", "network interface for multicast (default loopback)")
	flags.Float64Var(&f.Speed, "speed", 1, "multiple of the true rate")
	flags.Var(duration{&f.Duration}, "duration", "data time to send (default all)")
	flags.BoolVar(&f.Loop, "loop", false, "repeat, with time stamps that continue")
	flags.BoolVar(&f.Now, "now", false, "start the time stamps at the wall clock")
	flags.BoolVar(&f.noise, "noise", false, "send random payloads, which cost far less than the simulator")
	flags.BoolVar(&f.vtp, "vtp", false, "put a VTP sequence number before each VDIF frame")
	flags.Float64Var(&f.Damage.Loss, "loss", 0, "fraction of packets to lose")
	flags.Float64Var(&f.Damage.Repeat, "repeat", 0, "fraction of packets to send twice")
	flags.Float64Var(&f.Damage.Reorder, "reorder", 0, "fraction of packets to send up to 8 places late")
	flags.Uint64Var(&f.Damage.Seed, "seed", 0, "seed of the damage and of --noise")
	flags.Var(setting{&f.sets, "", "key=value"}, "set", "set any config key, such as simulate.seed=2; repeatable")
	return c
}

func (f *sendFlags) check() error {
	for _, p := range []struct {
		flag  string
		value float64
	}{{"loss", f.Damage.Loss}, {"repeat", f.Damage.Repeat}, {"reorder", f.Damage.Reorder}} {
		if !(p.value >= 0 && p.value <= 1) {
			return usagef("--%s is %v: give a fraction from 0 to 1", p.flag, p.value)
		}
	}
	if !(f.Speed >= minSpeed && f.Speed <= maxSpeed) {
		return usagef("--speed is %v: give a number from %v to %v", f.Speed, minSpeed, maxSpeed)
	}
	if f.Duration < 0 || f.Duration > endless {
		return usagef("--duration is %v: give a length up to %v", f.Duration, endless)
	}
	return nil
}

func (f *sendFlags) run(c *cobra.Command, args []string) error {
	if err := f.check(); err != nil {
		return err
	}
	log := (&console{out: c.ErrOrStderr()}).logger()
	input, sources, err := f.input(args, func(warning string) { log.Warn(warning) })
	if err != nil {
		return err
	}
	if f.To, err = send.Addresses(f.to, sources); err != nil {
		return usageError{err}
	}
	if f.Interface, err = send.Interface(f.interfaceName); err != nil {
		return usageError{err}
	}
	defer f.library.Close()
	r, err := send.Result{}, send.ErrNotVDIF
	if len(f.files) > 0 {
		r, err = send.PlayVDIF(c.Context(), f.files, &f.library, f.vtp, f.Options)
	}
	if errors.Is(err, send.ErrNotVDIF) {
		if f.vtp {
			return usagef("--vtp is for recordings of VDIF")
		}
		r, err = send.Play(c.Context(), input, f.Options)
	}
	if err != nil {
		return err
	}
	seconds := r.Elapsed.Seconds()
	_, err = fmt.Fprintf(c.OutOrStdout(), "Sent %d packets, %.3f s of data, in %.3f s: %.0f packets/s, %.4g Gb/s, "+
		"at most %.1f ms behind\n", r.Packets, r.Data.Seconds(), seconds, float64(r.Packets)/seconds,
		float64(r.Bytes)*8e-9/seconds, r.Behind.Seconds()*1e3)
	return err
}

// input chooses what to play, and where if --to does not say.
func (f *sendFlags) input(args []string, warn func(string)) (input send.Input, sources int, err error) {
	var files, addresses []string
	if config.IsConfig(args[0]) {
		args, files = args[:1], args[1:]
	}
	cfg, err := f.sets.load(args)
	if err != nil {
		return nil, 0, err
	}
	var given []string
	for _, station := range cfg.Stations {
		for _, source := range station.Sources {
			if !slices.Contains(given, source) || !cfg.Shares(station) {
				given = append(given, source)
			}
		}
	}
	isAddress := func(source string) bool { return strings.HasPrefix(source, send.Scheme) }
	switch {
	case !slices.ContainsFunc(given, isAddress) && len(files) > 0:
		return nil, 0, usagef("%q names its own recordings: give no others, or a config with udp:// sources", args[0])
	case !slices.ContainsFunc(given, isAddress):
		files, addresses = given, []string{defaultDestination}
	case slices.ContainsFunc(given, func(source string) bool { return !isAddress(source) }):
		return nil, 0, cfg.Errorf("stations", "some sources are files and some udp:// addresses; use one kind")
	case len(files) > 0 && len(files) != len(given):
		return nil, 0, usagef("%q has %d sources and there are %d recordings: give one for each, in order",
			args[0], len(given), len(files))
	default:
		addresses = given
	}
	if len(f.to) == 0 {
		f.to = addresses
	}
	if len(files) > 0 {
		if f.noise {
			return nil, 0, usagef("--noise replaces recordings: give only a config with udp:// sources")
		}
		for _, path := range files {
			if stat, err := os.Stat(path); f.Loop && err == nil && stat.Mode()&os.ModeNamedPipe != 0 {
				return nil, 0, usagef("--loop reads each recording again, and %q is a pipe", path)
			}
		}
		f.files, f.library.Settings = files, recording.SettingsOf(cfg.Input)
		return send.Recordings(f.library.Open, files, cfg.Input), len(given), nil
	}

	if cfg.Input.Format == "vdif" {
		return nil, 0, usagef("the simulator and noise are LOFAR packets: give a VDIF recording for each source of %q", args[0])
	}
	// The simulator is told the times, since shifting its stamps would move its sky.
	if f.Now || cfg.Start.IsZero() {
		cfg.Start = time.Now().UTC()
	}
	if f.Loop {
		cfg.Duration = 0
	}
	cfg.Duration, f.Loop = cmp.Or(f.Duration, cfg.Duration, endless), false
	if f.noise {
		return send.Noise(cfg, f.Damage.Seed), len(given), nil
	}
	f.Now = false
	return send.Simulator(cfg, warn), len(given), nil
}
