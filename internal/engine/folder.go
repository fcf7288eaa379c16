package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
)

// What a run writes in its folder.
const (
	configFile   = "config.resolved.yaml"
	logFile      = "pipeline.log"
	ledgerFolder = "ledger"
	bundleFolder = "bundles"
	beamFolder   = "beams"
	changesFile  = "changes.jsonl"
	rawFolder    = "raw"
	dumpFolder   = "dumps"
	replayFile   = "replay.yaml"
)

// runFile matches the files that a run writes, by their paths within its folder.
var runFile = regexp.MustCompile(`^(config\.resolved\.yaml|pipeline\.log|part\.json|replay-inputs\.json(\.tmp)?|` +
	`control\.(json|key)|geometry\.json(\.tmp)?|` +
	`visibilities(-[0-9]+)?\.arrows|visibilities(-[^/]+|\.[0-9]{4,})?\.uvh5(\.partial)?|` +
	`beams/(.+\.(fil|dada|arrows|mask\.csv|scale\.csv(\.tmp)?)|\.warm-[0-9]+)|` +
	`changes\.jsonl|(raw(/jump[0-9]+)?|dumps/[0-9]+)/(replay\.yaml(\.tmp)?|station[0-9]{3,}-lane[0-9]+\.raw\.zst)|` +
	`bundles/block-[0-9]+\.bundle(\.partial)?|ledger/[0-9]{6,}\.arrows)$`)

// productFile matches those of a run's files that hold its products.
var productFile = regexp.MustCompile(`^(visibilities|geometry|beams/)`)

// ErrHoldsRun is wrapped by the refusal to write over an earlier run, or over files named like a run's.
var ErrHoldsRun = errors.New("already holds a run")

// earlierRun lists the files that an earlier run left in a folder, or refuses it. The ledger's come last and its
// first segment last of all, so that a deletion which fails midway can be tried again.
func earlierRun(dir string, overwrite bool) (paths []string, err error) {
	if parts, _ := fs.Glob(os.DirFS(dir), partsFolder+"/*/"+leaseFile); len(parts) > 0 {
		return nil, fmt.Errorf("%q %w that nodes shared, which even --overwrite leaves: choose another folder", dir, ErrHoldsRun)
	}
	var first string
	for _, folder := range slices.Concat([]string{"."}, subfolders(dir), []string{ledgerFolder}) {
		entries, err := os.ReadDir(filepath.Join(dir, folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot use the output folder: %w", err)
		}
		for _, entry := range slices.Backward(entries) {
			name := filepath.Join(folder, entry.Name())
			if !runFile.MatchString(name) {
				continue
			}
			if entry.IsDir() {
				return nil, fmt.Errorf("cannot use the output folder %q: %q is a folder, so move it away", dir, name)
			}
			first, paths = cmp.Or(first, name), append(paths, filepath.Join(dir, name))
		}
	}
	switch {
	case len(paths) > 0 && !hasLedger(dir) && !killedAtOnce(paths):
		return nil, fmt.Errorf("%q %w, or other files with a run's names: %q is in the way. Without a ledger of "+
			"Skyledger's there, even --overwrite deletes nothing: choose another folder, or move such files away",
			dir, ErrHoldsRun, first)
	case len(paths) > 0 && !overwrite && exists(filepath.Join(dir, jobFile)):
		return nil, fmt.Errorf("%q %w, which has not finished: add --resume or --overwrite, or choose another folder", dir,
			ErrHoldsRun)
	case len(paths) > 0 && !overwrite:
		return nil, fmt.Errorf("%q %w (%q): choose another folder, or add --overwrite", dir, ErrHoldsRun, first)
	}
	return paths, nil
}

// subfolders lists those that may hold a run's files, other than the ledger's.
func subfolders(dir string) []string {
	folders := []string{beamFolder, bundleFolder}
	for _, parent := range []string{rawFolder, dumpFolder} {
		entries, err := os.ReadDir(filepath.Join(dir, parent))
		if err != nil { // most runs have neither
			continue
		}
		for _, entry := range entries {
			if name := filepath.Join(parent, entry.Name()); entry.IsDir() && runFile.MatchString(name+"/"+replayFile) {
				folders = append(folders, name)
			}
		}
		folders = append(folders, parent)
	}
	return folders
}

// hasLedger is the proof that a folder is a run's.
func hasLedger(dir string) bool {
	for record, err := range flagging.Read(filepath.Join(dir, ledgerFolder)) {
		if err != nil || record.Run != nil {
			return err == nil
		}
	}
	return false
}

// killedAtOnce reports whether all that is there is a ledger's first segment, still empty.
func killedAtOnce(paths []string) bool {
	info, err := os.Lstat(paths[0])
	return len(paths) == 1 && err == nil && info.Size() == 0 && strings.HasSuffix(paths[0], ledgerFolder+"/000000.arrows")
}

// productsIn lists those of an earlier run's files that hold products. A folder that is not a run's has none.
func productsIn(dir string) []string {
	paths, _ := earlierRun(dir, true)
	return slices.DeleteFunc(paths, func(path string) bool {
		name, _ := filepath.Rel(dir, path)
		return !productFile.MatchString(name)
	})
}

// lockFolder makes a folder, and locks it against other runs until the file is closed.
func lockFolder(dir string) (*os.File, error) {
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
	return lock, nil
}

// claim locks a folder, and makes it ready for a run.
func claim(dir string, overwrite bool) (*os.File, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	paths, err := earlierRun(dir, overwrite)
	if err == nil {
		err = os.RemoveAll(filepath.Join(dir, resumeFolder))
	}
	for i := 0; i < len(paths) && err == nil; i++ {
		err = os.Remove(paths[i])
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	if len(paths) > 0 {
		for _, folder := range subfolders(dir) {
			_ = unix.Rmdir(filepath.Join(dir, folder)) // it stays if it is a link, or holds a user's files
		}
	}
	return lock, nil
}

// discard closes a run that could not start and removes its files, so that the same command can be tried again.
func (r *pipeline) discard() {
	r.close()
	if r.ledger.file == nil { // the folder never became ours
		return
	}
	_ = os.RemoveAll(filepath.Join(r.options.Out, resumeFolder))
	paths, _ := earlierRun(r.options.Out, true)
	for _, path := range paths {
		_ = os.Remove(path)
	}
	for _, folder := range []string{rawFolder, beamFolder, ledgerFolder} {
		_ = unix.Rmdir(filepath.Join(r.options.Out, folder)) // only if it is empty
	}
}
