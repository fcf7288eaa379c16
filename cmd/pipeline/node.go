package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/engine"
)

// nodeFlags are those of run for one of several nodes.
type nodeFlags struct {
	name  string
	share int
}

func (f *nodeFlags) register(c *cobra.Command) {
	c.Flags().StringVar(&f.name, "node", "", "with nodes.shares, this node's `name` (default the host's)")
	c.Flags().IntVar(&f.share, "share", 0, "with nodes.shares, the only share to take, counted from 0 (default any that is free)")
}

func (f *nodeFlags) given(c *cobra.Command) bool {
	return c.Flags().Changed("node") || c.Flags().Changed("share")
}

// observe takes part in an observation. Other nodes may still be writing when it ends, so it prints no report.
func (f *nodeFlags) observe(c *cobra.Command, o engine.Options, dated bool) error {
	if o.Overwrite {
		return usagef("--overwrite could delete another node's work: choose another folder, or use --dated")
	}
	options := engine.NodeOptions{Options: o, Name: f.name}
	if c.Flags().Changed("share") {
		options.Share = &f.share
	}
	if dated {
		options.Dated = func(founded time.Time) string { return filepath.Join(o.Out, founded.UTC().Format(datedLayout)) }
	}
	node, err := engine.OpenNode(c.Context(), options)
	if err != nil {
		return err
	}
	if dated {
		if err := linkLatest(node.Out); err != nil {
			o.Log.Warn(err.Error())
		}
	}
	notifyReady(c.Context())
	if err := node.Run(c.Context()); err != nil {
		return err
	}
	good := false
	for _, part := range node.Parts {
		summary, err := report.Load(part)
		if err != nil {
			return err
		}
		good = good || anyGood(summary.Products)
		fmt.Fprintf(c.OutOrStdout(), "Observed into %s\n", part)
	}
	if len(node.Parts) == 0 {
		fmt.Fprintln(c.OutOrStdout(), "This node was a spare throughout.")
	} else if !good {
		return errors.New("nothing good came out of this node: no spectrum was whole and processed; its log says why")
	}
	fmt.Fprintf(c.OutOrStdout(), "For all nodes, see: pipeline report %s\n", node.Out)
	return nil
}

// nodeLines lists each share, for a status.
func nodeLines(s *engine.NodesStatus, row func(label, format string, args ...any)) {
	if s.Error != "" {
		row("problem", "%s", s.Error)
		return
	}
	for _, p := range s.Shares {
		state := "has no node"
		switch {
		case p.Vacant && p.Node != "" && !p.Left():
			state = fmt.Sprintf("%s has been silent for %.0f s", p.Node, p.SilentSeconds)
		case !p.Vacant && p.Verdict == "":
			state = p.Node + " is starting"
		case !p.Vacant:
			state = p.Node + ", " + p.Verdict
		}
		row(fmt.Sprint("share ", p.Share), "lanes %d to %d: %s", p.Lanes[0], p.Lanes[len(p.Lanes)-1], state)
		for _, reason := range p.Reasons {
			if !p.Vacant && p.Node != s.Node {
				row("", "%s", reason)
			}
		}
	}
	row("spares", "%d %v", len(s.Spares), s.Spares)
	row("node", "%s answers, and the rest is of its lanes", s.Node)
}
