package engine_test

import (
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/worker"
)

// TestMain lets the test binary act as the worker, and fails if a run leaves a goroutine behind.
func TestMain(m *testing.M) {
	if !worker.Invoked() {
		goleak.VerifyTestMain(m)
	} else if err := worker.Serve(backends.Opener(cuda.Open)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
