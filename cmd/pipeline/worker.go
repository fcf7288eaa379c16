package main

import (
	"cmp"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/engine"
)

func workerCommand() *cobra.Command {
	var sets settings
	var read, write []string
	var o cluster.WorkerOptions
	c := &cobra.Command{
		Use:   "worker --nats URL --read DIR --write DIR",
		Short: "Do the tasks of distributed replays",
		Long: "Take tasks from `pipeline replay --distribute`, until a signal or --idle-exit.\n" +
			"The login is in the URL, in files, or in SKYLEDGER_NATS_TOKEN, or SKYLEDGER_NATS_USER and _PASSWORD.\n" +
			"A job is refused unless all that it names is under the folders given; with none, the working directory.",
		Example: "  pipeline worker --nats nats://head:4222 --read /data/raw --write /data/products",
		Args:    cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			own, err := workerConfig(sets)
			if err != nil {
				return err
			}
			folders, err := workerFolders(read, write)
			if err != nil {
				return usageError{err}
			}
			o.Control, o.Log = own.Control, (&console{out: c.ErrOrStderr()}).logger()
			o.Log.Info(folders.String())
			if own.Threads > 0 && own.Backend == "cpu" { // reading counts too
				runtime.GOMAXPROCS(min(own.Threads, runtime.GOMAXPROCS(0)))
			}
			o.Open = func(job cluster.Job) (cluster.Runner, error) {
				return engine.OpenRunner(job, engine.RunnerOptions{Folders: folders, Log: o.Log, Adjust: adoptBackend(own)})
			}
			return cluster.Work(c.Context(), o)
		},
	}
	f := c.Flags()
	f.Var(setting{&sets, "control.nats", "URL"}, "nats", "the broker; separate a cluster's servers with commas")
	f.Var(setting{&sets, "control.token_file", "FILE"}, "token-file", "holds the broker's token")
	f.StringArrayVar(&read, "read", nil, "a `DIR` that jobs may read under; repeatable")
	f.StringArrayVar(&write, "write", nil, "a `DIR` that jobs may read and write under; repeatable")
	f.Var(setting{&sets, "backend", "name"}, "backend", "auto, cuda or cpu (default the job's)")
	f.Var(setting{&sets, "device", "int"}, "device", "the driver's number for the card (default the job's)")
	f.Var(setting{&sets, "threads", "int"}, "threads", "threads of the CPU backend (default the job's)")
	f.Var(setting{&sets, "", "key=value"}, "set", "set devices, or a key under control; repeatable")
	f.Var(duration{&o.Idle}, "idle-exit", "exit after this long without a job (default never)")
	return c
}

// workerConfig checks a worker's settings as those of a config whose one station is never used.
func workerConfig(sets settings) (*config.Config, error) {
	own, err := config.FromFiles([]string{"/unused"}, sets)
	plain, plainErr := config.FromFiles([]string{"/unused"}, nil)
	if err = cmp.Or(err, plainErr); err != nil {
		return nil, err
	}
	if own.Difference(plain, "backend", "device", "devices", "threads", "control") != "" {
		return nil, usagef("a worker can set only backend, device, devices, threads and control: all else is the job's")
	}
	if own.Control.NATS == "" {
		return nil, usagef("name the broker with --nats URL")
	}
	if err := control.Check(own.Control); err != nil {
		return nil, usageError{err}
	}
	return own, nil
}

func workerFolders(read, write []string) (cluster.Folders, error) {
	if len(read)+len(write) == 0 {
		if here, _ := os.Getwd(); cmp.Or(here, "/") != "/" { // a service starts in /
			write = []string{here}
		}
	}
	if len(write) == 0 {
		return cluster.Folders{}, usagef("name the folder that holds the jobs' --out with --write DIR")
	}
	return cluster.NewFolders(read, write)
}

// adoptBackend gives a job what a worker was told of its own hardware.
func adoptBackend(own *config.Config) func(*config.Config) {
	return func(job *config.Config) {
		if own.Given("backend") {
			job.Backend = own.Backend
		}
		if own.Given("threads") {
			job.Threads = own.Threads
		}
		if own.Given("device") || own.Given("devices") {
			job.Device, job.Devices = own.Device, own.Devices
		}
	}
}
