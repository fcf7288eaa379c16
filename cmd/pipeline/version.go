package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bundle"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/arrowbeam"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/format/taskfile"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/internal/qualify"
	"github.com/skyledger/skyledger/internal/release"
	"github.com/skyledger/skyledger/internal/steering"
)

// formatVersions are those that this build writes.
func formatVersions() map[string]json.Number {
	number := func(version int) json.Number { return json.Number(strconv.Itoa(version)) }
	return map[string]json.Number{
		"beam_arrow":         arrowbeam.Version,
		"beam_mask":          beam.MaskVersion,
		"beam_scale":         sigproc.ScaleVersion,
		"bundle":             number(bundle.Version),
		"changes":            number(steering.Version),
		"config":             number(config.Version),
		"geometry":           number(geometry.Version),
		"ledger":             number(flagging.Version),
		"qualification":      number(qualify.ReportVersion),
		"task":               number(taskfile.Version),
		"visibilities_arrow": arrowvis.Version,
		"visibilities_uvh5":  number(uvh5.Version),
	}
}

func versionCommand() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "version",
		Short: "Print the commit, and the version of each stored format",
		Args:  cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			build, formats := release.This(), formatVersions()
			if asJSON {
				return writeJSON(c.OutOrStdout(), struct {
					release.Build
					Formats map[string]json.Number `json:"formats"`
				}{build, formats})
			}
			table := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintf(table, "%s\nCommit\t%s\nBuilt\twith %s for %s\n\nFormat\tVersion\n", build,
				cmp.Or(build.Commit, "not recorded: build in a clone, with -buildvcs=true"), build.Go, build.Platform)
			for _, name := range slices.Sorted(maps.Keys(formats)) {
				fmt.Fprintf(table, "%s\t%s\n", name, formats[name])
			}
			return table.Flush()
		},
	}
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}
