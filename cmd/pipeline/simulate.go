package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sim"
)

func simulateCommand() *cobra.Command {
	var sets settings
	var overwrite bool
	c := &cobra.Command{
		Use:   "simulate CONFIG",
		Short: "Make the recordings that a config names",
		Long: "Write each station's sources, with the noise, sources, pulsars, tones and packet damage of the\n" +
			"config's simulate section. The same config always gives the same recordings, and replays them.",
		Example: "  pipeline simulate configs/simulated.yaml\n  pipeline replay configs/simulated.yaml --out first",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0], sets)
			if err != nil {
				return err
			}
			return simulate(c, cfg, overwrite)
		},
	}
	c.Flags().Var(setting{&sets, "duration", "duration"}, "duration", "data time to simulate")
	c.Flags().Var(setting{&sets, "", "key=value"}, "set", "set any config key, such as simulate.seed=2; repeatable")
	c.Flags().BoolVar(&overwrite, "overwrite", false, "replace files that exist")
	return c
}

// simulate writes a config's recordings, and says so.
func simulate(c *cobra.Command, cfg *config.Config, overwrite bool) error {
	s, err := sim.New(cfg)
	if err != nil {
		return err
	}
	console := &console{out: c.ErrOrStderr()}
	log, began := console.logger(), time.Now()
	for _, warning := range s.Warnings() {
		log.Warn(warning)
	}
	var done atomic.Int64
	total := s.Bytes()
	stop := console.showProgress(func() (int64, int64) { return done.Load(), total })
	err = s.Write(c.Context(), overwrite, &done)
	stop()
	if err != nil {
		return err
	}
	if warning := s.Clipping(); warning != "" {
		log.Warn(warning)
	}
	_, err = fmt.Fprintf(c.OutOrStdout(), "Simulated %v in %.2f s: stations %d, subbands %d, %.1f MB of packets\n",
		cfg.Duration, time.Since(began).Seconds(), len(cfg.Stations), len(cfg.Input.Subbands), float64(total)/1e6)
	return err
}
