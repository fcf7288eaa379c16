package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/export"
)

func exportCommand() *cobra.Command {
	var o export.Options
	c := &cobra.Command{
		Use:   "export DIR --format uvfits|uvh5|psrfits|ms",
		Short: "Convert a run's visibilities or beams for other tools, and print the paths written",
		Example: "  pipeline export night1 --format uvfits\n  pipeline export night1 --out field.ms\n" +
			"  pipeline export night1 --format psrfits --beam pulsar",
		Args: cobra.ExactArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			o.Dir, o.Format = args[0], strings.ToLower(cmp.Or(o.Format, formatOf(o.Out)))
			if o.Format == "" {
				return usagef("name the format with --format: uvfits, uvh5 or ms for visibilities, or psrfits for beams")
			}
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
	f.StringVar(&o.Format, "format", "", "uvfits, uvh5 or ms for visibilities; psrfits for beams (default the ending of --out)")
	f.StringVarP(&o.Out, "out", "o", "", "the file to write, or a folder if it is one or ends with / (default DIR/export/)")
	f.StringVar(&o.Beam, "beam", "", "export only this beam")
	f.StringVar(&o.Pointing, "pointing", "", "export only this pointing")
	f.StringVar(&o.Python, "python", "", "a Python with pyuvdata, for ms (default $SKYLEDGER_PYTHON, or else python3)")
	f.BoolVar(&o.Overwrite, "overwrite", false, "replace an earlier export")
	return c
}

// formatOf is the format that a file's ending names, if any. An ending of .fits could be either kind.
func formatOf(path string) string {
	switch ending := strings.ToLower(filepath.Ext(path)); ending {
	case ".uvfits", ".uvh5", ".ms", ".psrfits":
		return ending[1:]
	}
	return ""
}
