package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/export"
)

func exportCommand() *cobra.Command {
	var o export.Options
	c := &cobra.Command{
		Use:   "export DIR --format uvfits|uvh5|psrfits|ms",
		Short: "Convert a run's visibilities or beams for other tools, and print the paths written",
		Args:  cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			o.Dir, o.Format = args[0], strings.ToLower(o.Format)
			o.Python = cmp.Or(o.Python, os.Getenv("SKYLEDGER_PYTHON"))
			o.Wrote = func(path string) { fmt.Fprintln(c.OutOrStdout(), path) }
			o.Warn = func(message string) { fmt.Fprintln(c.ErrOrStderr(), "pipeline: warning:", message) }
			err := export.Run(c.Context(), o)
			if errors.As(err, new(export.UsageError)) {
				return usageError{err}
			}
			return err
		},
	}
	f := c.Flags()
	f.StringVar(&o.Format, "format", "", "uvfits, uvh5 or ms for visibilities; psrfits for beams")
	f.StringVar(&o.Out, "out", "", "the file to write, or a folder if it is one or ends with / (default DIR/export/)")
	f.StringVar(&o.Beam, "beam", "", "export only this beam")
	f.StringVar(&o.Pointing, "pointing", "", "export only this pointing")
	f.StringVar(&o.Python, "python", "", "a Python with pyuvdata, for ms (default $SKYLEDGER_PYTHON, or else python3)")
	f.BoolVar(&o.Overwrite, "overwrite", false, "replace an earlier export")
	return c
}
