package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/config"
)

type reportFlags struct {
	json, csv, follow      bool
	html, table, failAbove string
	block                  int64
	subbands, causes       []string

	filter report.Filter
	limit  float64 // percent
}

func reportCommand() *cobra.Command {
	var f reportFlags
	c := &cobra.Command{
		Use:   "report DIR...",
		Short: "Say what a run lost and why, during or after it",
		Long:  "Say what a run lost and why, during or after it. Several runs are shown side by side.",
		Example: `  pipeline report night --station CS002 --from 22:10 --to 23:00
  pipeline report night --html night.html
  pipeline report monday tuesday --fail-above 1`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(c *cobra.Command, args []string) error {
			err := f.check(c, args)
			if err == nil {
				err = f.run(c, args)
			}
			if errors.Is(err, report.ErrNotInRun) {
				return usageError{err}
			}
			return err
		},
	}
	flags := c.Flags()
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.csv, "csv", false, "print a table as CSV")
	flags.StringVar(&f.table, "table", "stations", "the table for --csv: stations, subbands, products or incidents")
	flags.StringVar(&f.html, "html", "", "write a self-contained page to `FILE`, or with - to standard output")
	flags.StringArrayVar(&f.filter.Stations, "station", nil, "only these stations: `NAMES` or patterns such as 'CS*'")
	flags.StringArrayVar(&f.subbands, "subband", nil, "only these subbands: a `LIST` of positions from 0, such as 3,10..19")
	flags.StringSliceVar(&f.causes, "cause", nil,
		"only these `CAUSES`: missing, invalid, overrun, gpu, rfi, operator, unknown or output")
	flags.StringVar(&f.filter.From, "from", "", "only data from this `TIME`: 2024-03-01T22:10:00Z, 22:10, or 90s after the start")
	flags.StringVar(&f.filter.To, "to", "", "only data before this `TIME`")
	flags.Int64Var(&f.block, "block", 0, "tell the whole story of block `N`")
	flags.BoolVar(&f.follow, "follow", false, "tell incidents as they happen, and report when the run ends")
	flags.StringVar(&f.failAbove, "fail-above", "", "exit with 1 if more than this `PERCENT` was lost")
	c.MarkFlagsMutuallyExclusive("json", "csv")
	for _, other := range []string{"csv", "html", "station", "subband", "cause", "from", "to", "follow", "fail-above"} {
		c.MarkFlagsMutuallyExclusive("block", other)
	}
	return c
}

func (f *reportFlags) check(c *cobra.Command, dirs []string) (err error) {
	given := c.Flags().Changed
	switch table := report.Runs(nil).WriteCSV(io.Discard, report.Table(f.table)); {
	case table != nil:
		return usagef("--table: %v", table)
	case given("table") && !f.csv:
		return usagef("--table chooses what --csv prints, so add --csv")
	case len(dirs) > 1 && (f.follow || given("block")):
		return usagef("--follow and --block take one folder")
	case given("html") && f.html == "", f.html == "-" && (f.json || f.csv):
		return usagef("--html needs the name of a file")
	}
	if f.limit = math.Inf(1); given("fail-above") {
		f.limit, err = strconv.ParseFloat(strings.TrimSuffix(f.failAbove, "%"), 64)
		if inRange := f.limit >= 0 && f.limit <= 100; err != nil || !inRange {
			return usagef("--fail-above takes a percentage from 0 to 100, such as 0.5, and not %q", f.failAbove)
		}
	}
	dash := regexp.MustCompile(`(\d)-(\d)`) // 10-19 is taken for 10..19
	for _, text := range f.subbands {
		var list config.IntList
		if err := list.UnmarshalText([]byte(dash.ReplaceAllString(text, "$1..$2"))); err != nil {
			return usagef("--subband: %v", err)
		}
		f.filter.Subbands = append(f.filter.Subbands, list...)
	}
	for _, cause := range f.causes {
		f.filter.Causes = append(f.filter.Causes, flagging.Cause(strings.ToLower(strings.TrimSpace(cause))))
	}
	return checkPagePath(f.html)
}

// checkPagePath lets a page replace only a page, so that a slip of the arguments costs no data.
func checkPagePath(path string) error {
	info, err := os.Stat(path)
	lower := strings.ToLower(path)
	switch {
	case err != nil || path == "-":
		return nil
	case info.IsDir():
		return usagef("--html needs the name of a file, and %q is a folder", path)
	case !info.Mode().IsRegular(), info.Size() == 0, strings.HasSuffix(lower, ".html"), strings.HasSuffix(lower, ".htm"):
		return nil
	}
	return usagef("--html: %q exists and is not named .html, so it is not replaced; choose another name", path)
}

func (f *reportFlags) run(c *cobra.Command, dirs []string) error {
	out := c.OutOrStdout()
	if c.Flags().Changed("block") {
		story, err := report.LoadBlock(dirs[0], f.block)
		if err != nil {
			return err
		}
		return f.print(out, story)
	}
	if f.follow {
		news := out
		if f.json || f.csv || f.html == "-" {
			news = c.ErrOrStderr()
		}
		if err := followRun(c.Context(), dirs[0], f.filter, news); err != nil {
			return err
		}
	}
	var runs report.Runs
	for _, dir := range dirs {
		r, err := report.LoadPart(dir, f.filter)
		if err != nil {
			return err
		}
		runs = append(runs, r)
	}
	if err := f.write(out, runs); err != nil {
		return err
	}
	return f.judge(runs)
}

type printer interface {
	WriteText(io.Writer) error
	WriteJSON(io.Writer) error
}

func (f *reportFlags) print(out io.Writer, p printer) error {
	if f.json {
		return p.WriteJSON(out)
	}
	return p.WriteText(out)
}

func (f *reportFlags) write(out io.Writer, runs report.Runs) error {
	if f.html == "-" {
		return runs.WriteHTML(out)
	}
	if f.html != "" {
		var page bytes.Buffer
		if err := runs.WriteHTML(&page); err != nil {
			return err
		}
		if err := os.WriteFile(f.html, page.Bytes(), 0o666); err != nil {
			return fmt.Errorf("cannot write the page: %w", err)
		}
	}
	switch {
	case f.csv:
		return runs.WriteCSV(out, report.Table(f.table))
	case f.html != "" && !f.json:
		_, err := fmt.Fprintf(out, "Wrote %s\n", f.html)
		return err
	case len(runs) == 1:
		return f.print(out, runs[0])
	}
	return f.print(out, runs)
}

// judge applies --fail-above. A run with no data cannot be said to have passed.
func (f *reportFlags) judge(runs report.Runs) error {
	var errs []error
	for _, r := range runs {
		if r.Verdict.LostPercent > f.limit || r.Verdict.Grade == report.NoData && f.failAbove != "" {
			errs = append(errs, fmt.Errorf("%s is over the limit of %v%%. %s", r.Folder, f.limit, r.Verdict.Text))
		}
	}
	return errors.Join(errs...)
}
