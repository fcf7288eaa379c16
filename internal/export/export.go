// Package export converts what a run wrote to the formats of astronomers' tools. docs/export.md describes it.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Folder is where exports go in a run's folder, apart from the files that the run wrote.
const Folder = "export"

// Options say what to export, and where.
type Options struct {
	Dir       string // the run's folder
	Format    string // uvfits, uvh5, psrfits or ms
	Out       string // a file or a folder; "": Folder in Dir
	Beam      string // "": all
	Pointing  string // "": all
	Python    string // for ms; "": python3
	Overwrite bool

	Wrote func(path string)    // called for each output, once it is in place
	Warn  func(message string) // called for data that is left out
}

// UsageError is a refusal that other options would avoid.
type UsageError struct{ error }

func usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// job makes one output.
type job struct {
	name   string // the default name of its file
	inputs []string
	write  func(path string) error // path is in a private folder, which it may use for scratch files
}

// Run exports a run, which may have been killed. It refuses before writing anything if an output is in the way.
func Run(ctx context.Context, o Options) error {
	plan, err := o.planner()
	if err != nil {
		return err
	}
	if _, err := os.ReadDir(o.Dir); err != nil {
		return usagef("%w: name the folder that a run wrote", err)
	}
	jobs, err := plan(ctx, o)
	if err != nil {
		return err
	}
	paths, err := o.destinations(jobs)
	if err != nil {
		return err
	}
	for i, j := range jobs {
		if err := o.produce(ctx, j, paths[i]); err != nil {
			return err
		}
		o.Wrote(paths[i])
	}
	return nil
}

func (o Options) planner() (func(context.Context, Options) ([]job, error), error) {
	switch o.Format {
	case "psrfits":
		if o.Pointing != "" {
			return nil, usagef("--pointing chooses visibilities; choose what goes to PSRFITS with --beam")
		}
		return beamJobs, nil
	case "uvfits", "uvh5", "ms":
		if o.Beam != "" {
			return nil, usagef("--beam is for --format psrfits; choose visibilities with --pointing")
		}
		return visibilityJobs, nil
	}
	return nil, usagef("--format is %q: give uvfits, uvh5, psrfits or ms", o.Format)
}

// isFolder is false for a Measurement Set, which users think of as one file.
func isFolder(path string) bool {
	info, err := os.Stat(path)
	_, tableErr := os.Stat(filepath.Join(path, "table.dat"))
	return err == nil && info.IsDir() && tableErr != nil
}

func (o Options) destinations(jobs []job) (paths []string, err error) {
	folder := o.Out == "" || isFolder(o.Out)
	if _, err := os.Stat(o.Out); err != nil && strings.HasSuffix(o.Out, "/") {
		folder = true
	}
	if !folder && len(jobs) > 1 {
		return nil, usagef("--out %q names one file, and there are %d to write: end it with / to name a folder, "+
			"or choose one with --pointing or --beam", o.Out, len(jobs))
	}
	var inputs []string
	for _, j := range jobs {
		inputs = append(inputs, j.inputs...)
	}
	for _, j := range jobs {
		path := filepath.Clean(o.Out)
		if folder {
			path = filepath.Join(cmp.Or(o.Out, filepath.Join(o.Dir, Folder)), j.name)
		}
		if err := o.vacant(path, inputs); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// vacant refuses a path that may not be written.
func (o Options) vacant(path string, inputs []string) error {
	there, err := os.Lstat(path)
	isThere := func(input string) bool {
		info, err := os.Stat(input)
		return err == nil && os.SameFile(info, there)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot write the export: %w", err)
	case slices.ContainsFunc(inputs, isThere):
		return usagef("%q is what the export reads: choose another --out", path)
	case isFolder(path) || !there.Mode().IsRegular() && !there.IsDir():
		return usagef("%q is in the way, and is neither a plain file nor a Measurement Set: choose another --out", path)
	case !o.Overwrite:
		return usagef("%q exists: choose another --out, or add --overwrite", path)
	}
	return nil
}

// produce writes beside path, so that what is there stays until its replacement is whole.
func (o Options) produce(ctx context.Context, j job, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return fmt.Errorf("cannot make a folder for %q: %w; choose another --out", path, err)
	}
	stage, err := os.MkdirTemp(filepath.Dir(path), ".export-")
	if err != nil {
		return fmt.Errorf("cannot write %q: %w; choose another --out", path, err)
	}
	defer os.RemoveAll(stage)
	whole := filepath.Join(stage, "output")
	if err := cmp.Or(j.write(whole), ctx.Err()); err != nil {
		return fmt.Errorf("%q was not written: %w", path, err)
	}
	if err := o.vacant(path, nil); err != nil { // again, since writing takes a while
		return err
	}
	// A rename replaces only a file by a file.
	old := filepath.Join(stage, "old")
	if there, err := os.Lstat(path); err != nil || !there.IsDir() && o.Format != "ms" {
		return os.Rename(whole, path)
	}
	if err := os.Rename(path, old); err != nil {
		return err
	}
	if err := os.Rename(whole, path); err != nil {
		return errors.Join(err, os.Rename(old, path))
	}
	return nil
}

// filesIn lists a folder's files by name. Unlike a glob, it takes no character of the folder's name as a pattern.
func filesIn(dir, prefix, suffix string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) && name[0] != '.' {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths, nil
}
