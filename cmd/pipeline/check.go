package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
)

func checkCommand() *cobra.Command {
	var sets settings
	var asJSON bool
	c := &cobra.Command{
		Use:   "check CONFIG",
		Short: "Validate a config, and print its data rates, memory and disk",
		Long: "Validate a config as run or replay would, and print what it needs.\n" +
			"A LOFAR parset is printed as YAML, with the keys that could not be honoured.\n" +
			"It opens no socket, starts no worker and writes nothing, so it is safe beside a run.",
		Example: "  pipeline check night.yaml --duration 8h",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, paths []string) error {
			cfg, err := config.Load(paths[0], sets)
			if err != nil {
				if info, statErr := os.Stat(paths[0]); statErr == nil && info.Mode().IsRegular() && !config.IsConfig(paths[0]) {
					return fmt.Errorf("%w\nFor a recording, use pipeline inspect", err)
				}
				return err
			}
			if cfg.Parset() != nil {
				return checkParset(c.OutOrStdout(), cfg, asJSON)
			}
			needs, err := engine.Check(cfg)
			if err != nil {
				return err
			}
			if !asJSON {
				return needs.WriteText(c.OutOrStdout())
			}
			return writeJSON(c.OutOrStdout(), needs)
		},
	}
	sets.register(c)
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}
