package main

import (
	"context"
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
		case progress.Closed:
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
		case <-time.After(max(followEvery, min(10*time.Since(began), silenceLimit))): // it may share a host with the run
		}
	}
}

// abandoned tries the lock that a run keeps on its folder. Without a run's log, there may never have been one.
func abandoned(dir string) bool {
	if _, err := os.Stat(filepath.Join(dir, "pipeline.log")); err != nil {
		return filepath.Base(dir) == "ledger" && abandoned(filepath.Dir(filepath.Clean(dir)))
	}
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	return unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
}
