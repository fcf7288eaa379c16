package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/demo"
	"github.com/skyledger/skyledger/internal/engine"
)

const (
	demoFolder  = "skyledger-demo"
	demoConfig  = "demo.yaml"
	demoPicture = "demo.png"
)

func demoCommand() *cobra.Command {
	var sets settings
	var o engine.Options
	c := &cobra.Command{
		Use:   "demo",
		Short: "Simulate an array, survive a fault, and draw the sky, a pulsar and the flags",
		Long: "Simulate an array that sees three sources and a pulsar and loses some packets, replay it with one\n" +
			"injected fault, print the report, and draw " + demoPicture + " from the files that the run wrote.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) (err error) {
			if _, err := config.FromFiles([]string{demoConfig}, sets); err != nil {
				return err // before there is a folder to leave behind
			}
			if o.Out, err = makeDemoFolder(o.Out, o.Overwrite); err != nil {
				return err
			}
			return runDemo(c, o, sets)
		},
	}
	sets.register(c, "backend", "device")
	c.Flags().StringVarP(&o.Out, "out", "o", "", "the output folder (default "+demoFolder+", or the next free number)")
	c.Flags().BoolVar(&o.Overwrite, "overwrite", false, "replace a run that the folder holds")
	return c
}

func makeDemoFolder(dir string, overwrite bool) (string, error) {
	return makeFolder(dir, demoFolder, overwrite, "ledger", demoConfig, demoPicture)
}

// makeFolder makes dir, or without one the first free number of the usual name. It refuses to replace its files.
func makeFolder(dir, usual string, overwrite bool, files ...string) (string, error) {
	if dir == "" && !overwrite {
		dir = usual
		for n := 2; ; n++ {
			if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
				return dir, err
			}
			dir = fmt.Sprintf("%s-%d", usual, n)
		}
	}
	dir = cmp.Or(dir, usual)
	for _, name := range files {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil && !overwrite {
			return "", fmt.Errorf("%q %w (%s): choose another folder, or add --overwrite", dir, engine.ErrHoldsRun, name)
		}
	}
	return dir, os.MkdirAll(dir, 0o777)
}

func runDemo(c *cobra.Command, o engine.Options, sets settings) (err error) {
	path := filepath.Join(o.Out, demoConfig)
	if err := os.WriteFile(path, []byte(demo.Config), 0o666); err != nil {
		return err
	}
	if o.Config, err = config.Load(path, sets); err != nil {
		return err
	}
	if err := simulate(c, o.Config, o.Overwrite); err != nil {
		return err
	}
	fmt.Fprintln(c.OutOrStdout())
	o.Drills = drills{demo.FaultBlock: {"illegal-address"}}
	if err := replay(c, o); err != nil {
		return err
	}
	results, err := demo.Analyse(o.Config, o.Out)
	if err != nil {
		return err
	}
	picture, err := os.Create(filepath.Join(o.Out, demoPicture))
	if err != nil {
		return err
	}
	if err := errors.Join(results.WritePNG(picture), picture.Close()); err != nil {
		return err
	}
	at, power := results.Sky.Peak()
	truth := results.Sky.Sources[0]
	_, snr := results.Pulse.Peak()
	_, err = fmt.Fprintf(c.OutOrStdout(), "\nBrightest source  power %.3f at %.1f' east, %.1f' north "+
		"(simulated: %.3f at %.1f', %.1f')\nPulsar            signal-to-noise %.0f at DM %g\nPicture           %s\n",
		power, at.East, at.North, o.Config.Simulate.Sources[0].Power, truth.East, truth.North, snr, results.Pulse.DM,
		picture.Name())
	return err
}
