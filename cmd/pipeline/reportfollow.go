package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging/report"
)

const (
	followEvery  = 500 * time.Millisecond
	silenceLimit = 5 * time.Second // a run writes its ledger every second while data comes
)

// followRun returns when the run has closed its ledger or is gone, or at a signal.
func followRun(ctx context.Context, dir string, filter report.Filter, news io.Writer) error {
	follower, err := report.Follow(dir, filter)
	if err != nil {
		return err
	}
	for first, grew := true, time.Now(); ; first = false {
		began := time.Now()
		progress, err := follower.Update(news)
		switch {
		case err != nil:
			return err
		case progress.Closed && !held(dir): // a shared replay has closed ledgers while it still goes
			if !first {
				fmt.Fprintln(news)
			}
			return nil
		case progress.Grew:
			grew = time.Now()
		case !progress.Begun && first:
			fmt.Fprintf(news, "Waiting for a run in %s\n", dir)
		case progress.Begun && time.Since(grew) > silenceLimit && abandoned(dir):
			fmt.Fprint(news, "The ledger has stopped growing, and no run on this host holds its folder.\n\n")
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(followEvery, min(4*time.Since(began), time.Minute))): // it may share a host with the run
		}
	}
}

// abandoned wants a run's log, as a ledger that another program writes has no lock to tell by.
func abandoned(dir string) bool {
	if filepath.Base(dir) == "ledger" {
		dir = filepath.Join(dir, "..")
	}
	_, err := os.Stat(filepath.Join(dir, "pipeline.log"))
	return err == nil && !held(dir)
}

// held tries the lock that a run keeps on its folder.
func held(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	return errors.Is(unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}
