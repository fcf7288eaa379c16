package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/doctor"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	c := &cobra.Command{
		Use:   "doctor",
		Short: "Test the driver, the cards and the CPU backend",
		Long: "Test the driver, each card's kernels and the CPU backend, and give the remedy for each failure.\n" +
			"The exit code is 1 if a card or the CPU backend is unusable, and 0 on a machine with no GPU.",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			r, err := examine(c.Context())
			switch {
			case err != nil:
			case asJSON:
				err = writeJSON(c.OutOrStdout(), r)
			default:
				err = r.WriteText(c.OutOrStdout())
			}
			if err == nil && !r.OK {
				return errors.New("something on this machine is unusable; the report gives the remedy")
			}
			return err
		},
	}
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

// examine keeps a deadline, since a sick card may never answer and a call to the driver cannot be interrupted.
func examine(ctx context.Context) (*doctor.Report, error) {
	done := make(chan *doctor.Report, 1)
	go func() { done <- doctor.Examine(cuda.Open) }()
	select {
	case r := <-done:
		return r, nil
	case <-time.After(2 * time.Minute):
		return nil, errors.New("the driver did not answer in two minutes: look for Xid lines in the kernel's log (dmesg)")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
