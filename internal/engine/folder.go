package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"
)

// What a run writes in its folder.
const (
	configFile       = "config.resolved.yaml"
	logFile          = "pipeline.log"
	ledgerFolder     = "ledger"
	bundleFolder     = "bundles"
	visibilitiesFile = "visibilities.arrows"
)

var runEntry = regexp.MustCompile(`^(config\.resolved\.yaml|pipeline\.log|ledger|bundles|beams|` +
	`visibilities(-[0-9]+)?\.(arrows|uvh5))$`)

// ErrHoldsRun is wrapped by the refusal to write over an earlier run.
var ErrHoldsRun = errors.New("already holds a run")

// earlierRun lists what an earlier run left in a folder, or refuses it.
func earlierRun(dir string, overwrite bool) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot use the output folder: %w", err)
	}
	for _, entry := range entries {
		if runEntry.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if len(paths) > 0 && !overwrite {
		return nil, fmt.Errorf("%q %w (%s): choose another folder, or add --overwrite",
			dir, ErrHoldsRun, filepath.Base(paths[0]))
	}
	return paths, nil
}

// claim makes a folder ready for a run, and locks it against others until the file is closed.
func claim(dir string, overwrite bool) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the output folder: %w", err)
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot use the output folder: %w", err)
	}
	// Some network file systems have no locks, and a run must work there too.
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		_ = lock.Close()
		return nil, fmt.Errorf("%q %w that is still going: choose another folder", dir, ErrHoldsRun)
	}
	paths, err := earlierRun(dir, overwrite)
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

// lateFile keeps the log until the run has a folder, so that a run which cannot start leaves nothing behind.
// It reports no write errors: a full disk is for the ledger and the products to tell of.
type lateFile struct {
	mutex sync.Mutex
	early bytes.Buffer
	file  *os.File
}

func (l *lateFile) Write(line []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.file == nil {
		return l.early.Write(line)
	}
	_, _ = l.file.Write(line)
	return len(line), nil
}

func (l *lateFile) create(path string) (err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.file, err = os.Create(path); err != nil {
		return err
	}
	_, err = l.early.WriteTo(l.file)
	return err
}
