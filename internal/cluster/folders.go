package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Folders are those that a worker was given.
type Folders struct{ readable, writable []string }

// NewFolders resolves folders that must exist. What may be written may be read too.
func NewFolders(read, write []string) (f Folders, err error) {
	for i, dir := range slices.Concat(write, read) {
		resolved, err := filepath.EvalSymlinks(dir)
		if err == nil && !filepath.IsAbs(resolved) {
			var here string
			if here, err = os.Getwd(); err == nil {
				resolved, err = filepath.EvalSymlinks(here + "/" + resolved)
			}
		}
		if err != nil {
			return f, fmt.Errorf("cannot use the folder %q: %w", dir, err)
		}
		if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
			return f, fmt.Errorf("%q is not a folder", dir)
		}
		if f.readable = append(f.readable, resolved); i < len(write) {
			f.writable = append(f.writable, resolved)
		}
	}
	return f, nil
}

func (f Folders) String() string {
	return fmt.Sprintf("reading under %q, and writing under %q", f.readable, f.writable)
}

// Readable refuses a path that leads anywhere else, by whatever links.
func (f Folders) Readable(path string) error { return under(path, f.readable, "--read") }

// Writable is like Readable. The path's last name need not exist yet.
func (f Folders) Writable(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		path, _ = filepath.Split(path)
	}
	return under(path, f.writable, "--write")
}

// under gives one answer for all that is out of bounds, so that it tells nobody which files exist there.
func under(path string, roots []string, flag string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil && slices.ContainsFunc(roots, func(root string) bool {
		return resolved == root || strings.HasPrefix(resolved, strings.TrimSuffix(root, "/")+"/")
	}) {
		return nil
	}
	return fmt.Errorf("%q is absent, or outside the folders that the worker was given with %s", path, flag)
}
