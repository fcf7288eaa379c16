package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
)

const ctlHelp = `Ask or steer the live run in DIR.

  status                                  how it is doing
  stop [--at TIME]                        drain, close every file and end
  point RA DEC [--at TIME]                or --ra and --dec, or --azimuth and --elevation; --pointing NAME picks one
  gains FILE [--at TIME]                  apply complex gains from CSV
  flag|unflag STATION... [--at TIME]      leave stations out, or take them back
  dump [--seconds N]                      save the last voltages as a recording`

type ctlFlags struct {
	request     control.Request
	at, seconds string
	timeout     time.Duration
	asJSON      bool
}

func ctlCommand() *cobra.Command {
	var f ctlFlags
	c := &cobra.Command{
		Use:                "ctl DIR status|stop|point|gains|flag|unflag|dump",
		Short:              "Ask or steer a live run",
		Long:               ctlHelp,
		Example:            "  pipeline ctl night1 status\n  pipeline ctl night1 point 05h34m32s +22d00m52s --at 2026-03-01T22:00:00Z",
		DisableFlagParsing: true, // it would take a southern declination for a flag
		RunE: func(c *cobra.Command, args []string) error {
			args, err := f.parse(c, args)
			if help, _ := c.Flags().GetBool("help"); help {
				return c.Help()
			}
			if err == nil {
				err = f.complete(args)
			}
			if err != nil {
				return usagef("%v\nSee '%s --help'.", err, c.CommandPath())
			}
			return f.ask(c, args[0])
		},
	}
	flags := c.Flags()
	flags.StringVar(&f.at, "at", "", "data `time` of the change, such as 2026-03-01T22:00:00Z (default the next block)")
	flags.StringVar(&f.request.RA, "ra", "", "ICRS right ascension, an `angle` such as 08h13m36s")
	flags.StringVar(&f.request.Dec, "dec", "", "ICRS declination, an `angle` such as -30d15m")
	flags.StringVar(&f.request.Azimuth, "azimuth", "", "`angle` from north through east")
	flags.StringVar(&f.request.Elevation, "elevation", "", "`angle` above the horizon")
	flags.StringVar(&f.request.Pointing, "pointing", "", "`name` of the pointing to move, where there are several")
	flags.StringVar(&f.seconds, "seconds", "", "`length` of a dump (default all that is held)")
	flags.Var(duration{&f.timeout}, "timeout", "time to wait for the reply (default 10s, and 5m for a dump)")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	return c
}

var negativeNumber = regexp.MustCompile(`^-[0-9.]`)

// parse hides negative numbers from the flag parser behind a NUL, which no real argument holds.
func (f *ctlFlags) parse(c *cobra.Command, args []string) ([]string, error) {
	hidden := make([]string, len(args))
	for i, arg := range args {
		hidden[i] = negativeNumber.ReplaceAllString(arg, "\x00$0")
	}
	err := c.Flags().Parse(hidden)
	r, rest := &f.request, c.Flags().Args()
	texts := []*string{&f.at, &f.seconds, &r.RA, &r.Dec, &r.Azimuth, &r.Elevation, &r.Pointing}
	for i := range rest {
		texts = append(texts, &rest[i])
	}
	for _, text := range texts {
		*text = strings.TrimPrefix(*text, "\x00")
	}
	if err == nil && c.Flags().Changed("at") && f.at == "" {
		err = errors.New("--at is empty; leave it out to act now") // as an unset variable in a script leaves it
	}
	return rest, err
}

// complete fills the request from DIR, the command and its arguments.
func (f *ctlFlags) complete(args []string) (err error) {
	if len(args) < 2 {
		return errors.New("give a run's folder and a command, as in: pipeline ctl DIR status")
	}
	r, rest := &f.request, args[2:]
	switch r.Command = args[1]; {
	case r.Command == "flag", r.Command == "unflag":
		r.Stations, rest = rest, nil
	case r.Command == "point" && len(rest) == 2 && r.RA+r.Dec == "":
		r.RA, r.Dec, rest = rest[0], rest[1], nil
	case r.Command == "gains" && len(rest) > 0:
		if r.Gains, err = config.ReadText(rest[0], control.MaxGainsBytes); err != nil {
			return fmt.Errorf("cannot read the gains: %w", err)
		}
		rest = rest[1:]
	}
	if f.at != "" {
		if r.At, err = config.ParseTime(f.at); err != nil {
			return fmt.Errorf("--at: %w", err)
		}
	}
	if f.seconds != "" {
		var length config.Seconds
		if length.UnmarshalText([]byte(f.seconds)) != nil || length <= 0 {
			return fmt.Errorf("--seconds: %s is not a length above 0, such as 2 or 500ms", strconv.Quote(f.seconds))
		}
		r.Seconds = float64(length)
	}
	if err := r.Check(); err != nil {
		return err
	}
	if len(rest) > 0 {
		return fmt.Errorf("%s does not take %q", r.Command, rest[0])
	}
	return nil
}

func (f *ctlFlags) ask(c *cobra.Command, dir string) error {
	command, timeout := f.request.Command, 10*time.Second
	if command == "dump" {
		timeout = 5 * time.Minute
	}
	ctx, cancel := context.WithTimeout(c.Context(), cmp.Or(f.timeout, timeout))
	defer cancel()
	answer, err := control.Ask(ctx, dir, f.request)
	if err != nil {
		return errors.New(plain(err.Error()))
	}
	if f.asJSON {
		var value any = answer
		if len(answer.Status) > 0 {
			value = answer.Status
		}
		err = writeJSON(c.OutOrStdout(), value)
	} else if answer.Error == "" {
		err = printReply(c.OutOrStdout(), command, answer.Reply)
	}
	if answer.Error != "" {
		return fmt.Errorf("the run refuses %s: %s", command, plain(answer.Error))
	}
	return err
}
