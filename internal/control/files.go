package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/config"
)

// What a run keeps in its folder while it can be controlled.
const (
	addressFile  = "control.json"
	keyFile      = "control.key"
	storeFolder  = ".nats"
	ledgerFolder = "ledger"
)

// address says where a run is. It holds no secret.
type address struct {
	Version int    `json:"version"`
	Servers string `json:"servers"`
	Control string `json:"control_subject"`
	Stream  string `json:"stream"`
	Ledger  string `json:"ledger_subjects"`
	Run     string `json:"run"`
	Node    string `json:"node"`
	PID     int    `json:"pid"`
	Locked  bool   `json:"locked"` // the run holds a lock on this file for as long as it lives
}

// key is what only the run's owner may read.
type key struct {
	Version int    `json:"version"`
	Secret  string `json:"secret"`
	login
}

func nodeName() string {
	host, _ := os.Hostname()
	return token(host)
}

// writeFiles returns the address file, to be kept open until removeFiles.
func writeFiles(dir string, a address, k key) (*os.File, error) {
	// A killed run's files go first: a file that is written over keeps its permissions.
	if err := removeFiles(dir); err != nil {
		return nil, err
	}
	const fresh = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	private, err := os.OpenFile(filepath.Join(dir, keyFile), fresh, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(json.NewEncoder(private).Encode(k), private.Close()); err != nil {
		return nil, err
	}
	public, err := os.OpenFile(filepath.Join(dir, addressFile), fresh, 0o644)
	if err != nil {
		return nil, err
	}
	a.Locked = unix.Flock(int(public.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
	if err := json.NewEncoder(public).Encode(a); err != nil {
		return nil, errors.Join(err, public.Close())
	}
	return public, nil
}

func removeFiles(dir string) (err error) {
	for _, name := range []string{addressFile, keyFile} {
		if e := os.Remove(filepath.Join(dir, name)); !errors.Is(e, fs.ErrNotExist) {
			err = errors.Join(err, e)
		}
	}
	return err
}

// readFiles finds the run in dir, or says what became of it.
func readFiles(dir string) (a address, k key, err error) {
	err = readJSON(filepath.Join(dir, addressFile), &a)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(dir, ledgerFolder)); err != nil {
			return a, k, fmt.Errorf("there is no run in %q; give the --out folder of `pipeline run`", dir)
		}
		return a, k, fmt.Errorf("the run in %q has ended, or is not a live one; see `pipeline report`", dir)
	}
	switch {
	case err != nil:
		return a, k, err
	case a.Version != version:
		return a, k, fmt.Errorf("the run in %q speaks version %d, and this program version %d; use the run's program",
			dir, a.Version, version)
	case a.Locked && a.Node == nodeName() && unlocked(filepath.Join(dir, addressFile)):
		return a, k, fmt.Errorf("the run in %q is not running: its process (%d) was killed; see `pipeline report`",
			dir, a.PID)
	}
	if err = readJSON(filepath.Join(dir, keyFile), &k); err != nil {
		err = fmt.Errorf("control needs the run's credential, which only its owner can read: %w", err)
	}
	return a, k, err
}

func readJSON(path string, value any) error {
	text, err := config.ReadText(path, 4<<20)
	if err == nil && json.Unmarshal([]byte(text), value) != nil { // its error may quote a secret
		err = fmt.Errorf("%q is damaged, or still being written", path)
	}
	return err
}

func unlocked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return unix.Flock(int(f.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
}
