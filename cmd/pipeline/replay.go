package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/bundle"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
)

func replayCommand() *cobra.Command {
	var f runFlags
	var j jobFlags
	c := &cobra.Command{
		Use:   "replay CONFIG|FILE... --out DIR",
		Short: "Process recordings",
		Long: "Process the recordings that a config names, or bare recordings, each as one station.\n" +
			"Given a bundle, run its one block again; --out is then optional.",
		Example: "  pipeline replay observation.yaml --out night1\n" +
			"  pipeline replay CS002.raw.zst RS106.raw.zst --channels 256 --out test",
		Args: cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, paths []string) error {
			if slices.ContainsFunc(paths, bundle.Is) {
				if j.resume || j.distribute {
					return usagef("a bundle is one block: replay it without --resume and --distribute")
				}
				return replayBundle(c, paths, f.sets, f.options)
			}
			o, err := f.load(func() (*config.Config, error) { return f.sets.loadWith(config.FromRecordings, paths) })
			if err == nil {
				err = j.apply(c, &o)
			}
			if err != nil {
				return err
			}
			return replay(c, o)
		},
	}
	f.register(c)
	j.register(c, &f.sets)
	return c
}

// replay runs a replay and prints its report.
func replay(c *cobra.Command, o engine.Options) error {
	console := &console{out: c.ErrOrStderr()}
	o.Log = console.logger()
	r, err := engine.OpenReplay(c.Context(), o)
	if errors.Is(err, engine.ErrFinished) {
		o.Log.Info(err.Error())
		return conclude(c, o.Out, nil, "")
	}
	if err != nil {
		return err
	}
	means, began := "by workers", time.Now()
	if o.Distribute == nil {
		info := r.Status().Info
		means = fmt.Sprintf("with the %s backend (%s)", info.Backend, info.Device)
	}
	stop := console.showProgress(r.Progress)
	err = r.Run(c.Context())
	stop()
	read, _ := r.Progress()
	return conclude(c, o.Out, err, fmt.Sprintf("\nReplayed %.1f MB in %.2f s %s into %s\n",
		float64(read)/1e6, time.Since(began).Seconds(), means, o.Out))
}

// conclude prints a replay's report, and then its last words unless it failed.
func conclude(c *cobra.Command, out string, runErr error, words string) error {
	summary, err := report.Load(out)
	if err == nil {
		err = summary.WriteText(c.OutOrStdout())
	}
	if err := cmp.Or(runErr, err); err != nil {
		return err
	}
	fmt.Fprint(c.OutOrStdout(), words)
	if !anyGood(summary.Products) {
		return errors.New("nothing good came out: no spectrum was whole and processed. If the report shows good " +
			"samples, no run of them is as long as channels x taps")
	}
	return nil
}

// anyGood reports whether any product got some weight.
func anyGood(products []report.Product) bool {
	return slices.ContainsFunc(products, func(p report.Product) bool { return p.Lost < p.Expected })
}
