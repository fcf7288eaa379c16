package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/kernels"
)

// runFlags are those that replay and run share.
type runFlags struct {
	sets    settings
	options engine.Options
}

func (f *runFlags) register(c *cobra.Command) {
	o := &f.options
	o.Drills = drills{}
	f.sets.register(c)
	drills(o.Drills).register(c)
	c.Flags().StringVarP(&o.Out, "out", "o", "", "the output folder")
	c.Flags().BoolVar(&o.Overwrite, "overwrite", false, "replace a run that the folder holds")
}

// load completes the options with a config.
func (f *runFlags) load(read func() (*config.Config, error)) (o engine.Options, err error) {
	if o = f.options; o.Out == "" {
		return o, usagef("name the output folder with --out DIR")
	}
	o.Config, err = read()
	return o, err
}

// settings collects the flags that change a config, as key=value in the order given.
type settings []string

// setting is a flag that stands for one config key, or with no key for --set.
type setting struct {
	list      *settings
	key, kind string
}

func (s setting) String() string { return "" }
func (s setting) Type() string   { return s.kind }

func (s setting) Set(value string) error {
	if s.key != "" {
		value = s.key + "=" + value
	}
	*s.list = append(*s.list, value)
	return nil
}

// register adds the flags with some names, or all.
func (s *settings) register(c *cobra.Command, only ...string) {
	for _, f := range []struct{ name, key, kind, help string }{
		{"backend", "backend", "name", "auto, cuda or cpu (default auto)"},
		{"device", "device", "int", "the driver's number for the card (default 0)"},
		{"channels", "channels", "int", "channels in each subband, a power of two up to 4096 (default 64)"},
		{"taps", "taps", "int", "taps of the filter bank; 1 is a plain FFT (default 16)"},
		{"integration", "correlator.integration", "duration", "length of an integration (default 1s)"},
		{"duration", "duration", "duration", "data time to process (default all)"},
		{"retries", "retries", "int", "times that a block runs again after a fault (default 2)"},
		{"set", "", "key=value", "set any config key, such as input.nyquist_zone=2; repeatable"},
	} {
		if len(only) == 0 || slices.Contains(only, f.name) {
			c.Flags().Var(setting{s, f.key, f.kind}, f.name, f.help)
		}
	}
}

// load makes a config from one YAML file, or from recordings.
func (s settings) load(paths []string) (*config.Config, error) {
	return s.loadWith(config.FromFiles, paths)
}

func (s settings) loadWith(bare func(paths, sets []string) (*config.Config, error), paths []string) (*config.Config, error) {
	i := slices.IndexFunc(paths, config.IsConfig)
	switch {
	case i < 0:
		return bare(paths, s)
	case len(paths) > 1:
		return nil, usagef("%q is a config or other text, not a recording: give one config, or only recordings", paths[i])
	default:
		return config.Load(paths[0], s)
	}
}

// drills is the flag --inject.
type drills map[int64][]kernels.Drill

const drillKinds = "oom, invalid-handle, illegal-address, trap, hang, crash"

func (d drills) String() string { return "" }
func (d drills) Type() string   { return "KIND@BLOCK" }

func (d drills) Set(value string) error {
	for item := range strings.SplitSeq(value, ",") {
		kind, number, _ := strings.Cut(strings.ToLower(strings.TrimSpace(item)), "@")
		if !slices.Contains(strings.Split(drillKinds, ", "), kind) {
			return usagef("the kinds of fault are %s", drillKinds)
		}
		block, err := strconv.ParseInt(number, 10, 64)
		if err != nil || block < 0 {
			return usagef("give a block's number, counted from 0, as in %s@3", kind)
		}
		d[block] = append(d[block], kernels.Drill(kind))
	}
	return nil
}

func (d drills) register(c *cobra.Command) {
	c.Flags().Var(d, "inject", "cause a fault in a block, as a drill; repeatable. KIND is one of "+drillKinds)
}
