package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
)

// explainArguments makes a command answer a wrong number of arguments with what it takes.
func explainArguments(c *cobra.Command) {
	valid := c.Args
	if valid == nil {
		return
	}
	c.Args = func(c *cobra.Command, args []string) error {
		if valid(c, args) == nil {
			return nil
		}
		problem := errors.New("an argument is missing")
		if len(args) > 0 {
			extra := args[0]
			if valid(c, args[:1]) == nil {
				extra = args[1]
			}
			problem = fmt.Errorf("%q is one argument too many", extra)
		}
		return fmt.Errorf("%w\nUsage: %s", problem, c.UseLine())
	}
}

// addBuiltins adds cobra's help and completion. Left alone, they answer a word that they do not know with exit code 0.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, c := range root.Commands() {
		switch c.Name() {
		case "help":
			c.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			c.RunE = func(c *cobra.Command, _ []string) error { return c.Help() } // only then are its arguments checked
		}
	}
}

// duration is a flag that reads a length of time as a config does.
type duration struct{ value *time.Duration }

func (d duration) Type() string { return "duration" }

func (d duration) String() string {
	if *d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d duration) Set(text string) (err error) {
	if *d.value, err = time.ParseDuration(text); err != nil {
		*d.value, err = config.ParseDuration(text)
	}
	return err
}

// durations is a list of them, with commas or by repeating the flag.
type durations []time.Duration

func (d *durations) Type() string   { return "duration" }
func (d *durations) String() string { return "" }

func (d *durations) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		var value time.Duration
		if err := (duration{&value}).Set(text); err != nil {
			return err
		}
		*d = append(*d, value)
	}
	return nil
}
