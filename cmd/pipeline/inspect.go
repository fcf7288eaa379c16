package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
)

func inspectCommand() *cobra.Command {
	var sets settings
	var asJSON bool
	c := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Say what a recording holds",
		Long: "Read a whole recording, in any format that replay takes, and say what it holds and what is wrong with it.\n" +
			"Give what the file cannot say with --set. A FILE of - is standard input.",
		Example: "  pipeline inspect scan.vdif --set input.sample_rate_hz=32e6",
		Args:    cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			path := args[0]
			if path == "-" {
				path = "/dev/stdin"
			}
			cfg, err := config.FromFiles([]string{path}, sets)
			if err != nil {
				return err
			}
			summary, err := recording.Inspect(c.Context(), path, cfg.Input)
			if unset, ok := errors.AsType[*format.Unset](err); ok {
				return cfg.Errorf(unset.Key, "%w", err)
			}
			if err != nil && path == args[0] && config.IsConfig(path) {
				return fmt.Errorf("%w\nFor a config, use pipeline check", err)
			}
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(c.OutOrStdout(), summary)
			}
			return summary.WriteText(c.OutOrStdout())
		},
	}
	c.Flags().Var(setting{&sets, "", "key=value"}, "set", "set a config key, such as input.sample_rate_hz=32e6; repeatable")
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
