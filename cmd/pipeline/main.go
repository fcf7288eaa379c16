// Command pipeline is Skyledger: a correlator and beamformer that accounts for every sample.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/release"
	"github.com/skyledger/skyledger/internal/worker"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	if worker.Invoked() {
		os.Exit(exitCode(worker.Serve(backends.Opener(cuda.Open)), os.Stderr))
	}
	os.Exit(run(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// untilSignal returns a context that the first SIGINT or SIGTERM cancels. A second one kills the process.
func untilSignal() context.Context {
	ignored := signal.Ignored(syscall.SIGINT) // as in whatever a script starts with &
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		if !ignored {
			stop()
			return
		}
		second := make(chan os.Signal, 1) // stop alone would have SIGINT ignored again
		signal.Notify(second, syscall.SIGINT)
		stop()
		<-second
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	})
	return ctx
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "pipeline",
		Short: "Skyledger: a correlator and beamformer that survives its GPU and accounts for every sample",
		Long: "Skyledger: a correlator and beamformer that survives its GPU and accounts for every sample.\n\n" +
			"Start with demo. Then replay processes recordings, run observes live, and report says what either lost.\n" +
			"Results go to standard output and logs to standard error. The exit code is 0 for work that finished, even\n" +
			"with flagged data, 1 for a failure, and 2 for a wrong command line or config.",
		Version:       release.This().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(demoCommand(), replayCommand(), runCommand(), checkCommand(), simulateCommand(),
		reportCommand(), exportCommand(), inspectCommand(), sendCommand(), benchCommand(), doctorCommand(),
		qualifyCommand(), versionCommand(), ctlCommand(), workerCommand())
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever goes wrong before a command has begun is a mistake on the command line.
	begun := false
	for _, command := range root.Commands() {
		explainArguments(command)
		action := command.RunE
		command.RunE = func(c *cobra.Command, args []string) error {
			begun = true
			return action(c, args)
		}
	}
	addBuiltins(root)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !begun {
		err = usagef("%v\nSee '%s --help'.", err, command.CommandPath())
	}
	return exitCode(err, stderr)
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitCode prints an error, if there is one.
func exitCode(err error, stderr io.Writer) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "pipeline:", err)
	if errors.As(err, new(usageError)) || errors.As(err, new(*config.Error)) || errors.Is(err, engine.ErrHoldsRun) ||
		errors.Is(err, engine.ErrCannotResume) {
		return exitUsage
	}
	return exitFailed
}
