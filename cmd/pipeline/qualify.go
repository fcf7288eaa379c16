package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/qualify"
	"github.com/skyledger/skyledger/internal/release"
)

const (
	qualifyFolder = "skyledger-qualification"
	qualifyFile   = "qualification"
)

func qualifyCommand() *cobra.Command {
	var sets settings
	var out string
	var overwrite, asJSON bool
	c := &cobra.Command{
		Use:   "qualify",
		Short: "Measure the whole pipeline against its requirements",
		Long: "Replay simulated signals and injected faults, and compare what comes out with each requirement's limit.\n" +
			"The report is printed, and kept as " + qualifyFile + ".txt, .json and .html. The exit code is 1 if a\n" +
			"requirement is not met.",
		Example: "  pipeline qualify\n  pipeline qualify --backend cuda --channels 256 --out tonight",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			cfg, err := config.FromFiles([]string{qualifyFile}, sets)
			if err != nil {
				return err
			}
			if cfg.Channels < qualify.MinChannels {
				return usagef("the test signals need --channels %d or more", qualify.MinChannels)
			}
			dir, err := makeFolder(out, qualifyFolder, overwrite, qualifyFile+".txt", qualifyFile+".json", qualifyFile+".html")
			if err != nil {
				return err
			}
			r, err := qualify.Run(c.Context(), qualify.Options{Backend: cfg.Backend, Device: cfg.Device,
				Channels: cfg.Channels, Taps: cfg.Taps, Progress: func(check qualify.Check) {
					fmt.Fprintf(c.ErrOrStderr(), "%s: %s\n", check.Title, qualify.Result(check.Passed))
				}})
			if err != nil {
				if out == "" {
					_ = os.Remove(dir) // only if it is empty
				}
				return err
			}
			r.Program = release.This().String()
			return writeQualification(c, r, dir, asJSON)
		},
	}
	sets.register(c, "backend", "device", "channels", "taps")
	c.Flags().StringVarP(&out, "out", "o", "", "the report's folder (default "+qualifyFolder+", or the next free number)")
	c.Flags().BoolVar(&overwrite, "overwrite", false, "replace a report that the folder holds")
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

func writeQualification(c *cobra.Command, r *qualify.Report, dir string, asJSON bool) error {
	writers := map[string]func(io.Writer) error{
		".txt": r.WriteText, ".html": r.WriteHTML, ".json": func(w io.Writer) error { return writeJSON(w, r) },
	}
	shown, path := ".txt", filepath.Join(dir, qualifyFile)
	if asJSON {
		shown = ".json"
	}
	err := writers[shown](c.OutOrStdout())
	for ending, write := range writers {
		var content bytes.Buffer
		err = errors.Join(err, write(&content), os.WriteFile(path+ending, content.Bytes(), 0o666))
	}
	switch {
	case err != nil:
		return err
	case !r.Passed:
		return fmt.Errorf("not qualified: %s.html has the plots", path)
	}
	fmt.Fprintf(c.ErrOrStderr(), "%s.html has the plots\n", path)
	return nil
}
