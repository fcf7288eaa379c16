package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/engine"
)

// jobFlags are those of a replay that is resumed or distributed.
type jobFlags struct {
	resume, distribute bool
	distribution       engine.Distribution
}

func (j *jobFlags) register(c *cobra.Command, sets *settings) {
	f, d := c.Flags(), &j.distribution
	f.BoolVar(&j.resume, "resume", false, "finish the interrupted replay that the folder holds, or else start it")
	f.BoolVar(&j.distribute, "distribute", false, "leave the work to the processes of pipeline worker")
	f.Var(setting{sets, "control.nats", "URL"}, "nats", "the workers' broker (default an embedded one)")
	f.Var(setting{sets, "control.listen", "HOST:PORT"}, "nats-listen",
		"address of the embedded broker (default a free port on loopback)")
	f.Var(duration{&d.TaskDuration}, "task-duration", "data time in a task (default 0.5s to 30s, by the observation's length)")
	d.Timeout = 15 * time.Second
	f.Var(duration{&d.Timeout}, "task-timeout", "a worker's silence after which its task goes to another")
}

// apply completes a replay's options.
func (j *jobFlags) apply(c *cobra.Command, o *engine.Options) error {
	if o.Resume = j.resume; o.Resume && o.Overwrite {
		return usagef("give --resume or --overwrite, not both")
	}
	for _, name := range []string{"nats", "nats-listen", "task-duration", "task-timeout"} {
		if c.Flags().Changed(name) && !j.distribute {
			return usagef("--%s is for a replay with --distribute", name)
		}
	}
	if !j.distribute {
		return nil
	}
	if d := j.distribution; d.TaskDuration < 0 || d.Timeout < time.Second {
		return usagef("--task-duration cannot be negative, and --task-timeout must be at least 1s")
	}
	if err := control.Check(o.Config.Control); err != nil {
		return usageError{err}
	}
	j.distribution.Token, o.Distribute = os.Getenv("SKYLEDGER_NATS_TOKEN"), &j.distribution
	return nil
}
