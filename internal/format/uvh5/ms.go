package uvh5

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed to_ms.py
var toMSScript string

const (
	missingModuleExit = 3 // as in to_ms.py
	howToInstall      = "a Measurement Set needs Python with pyuvdata and python-casacore: install them with " +
		"`conda install -c conda-forge pyuvdata python-casacore` or `pip install pyuvdata python-casacore`"
)

// ToMS joins UVH5 files of one pointing into a Measurement Set at out, which must not exist and appears only when
// complete. python names an interpreter; "" means python3. pyuvdata holds all the data in memory.
func ToMS(ctx context.Context, python string, paths []string, out string) error {
	if len(paths) == 0 {
		return errors.New("there is no UVH5 file to make a Measurement Set from")
	}
	out = filepath.Clean(out)
	if _, err := os.Lstat(out); err == nil {
		return fmt.Errorf("%s: %w: remove it, or choose another name", out, fs.ErrExist)
	}
	python, err := exec.LookPath(cmp.Or(python, "python3"))
	if err != nil {
		return fmt.Errorf("%w; %s", err, howToInstall)
	}
	dir, err := os.MkdirTemp(filepath.Dir(out), ".ms-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	partial := filepath.Join(dir, "partial.ms")
	cmd := exec.CommandContext(ctx, python, append([]string{"-c", toMSScript, partial}, paths...)...)
	output, err := cmd.CombinedOutput()
	output = bytes.TrimSpace(output)
	switch {
	case err == nil:
		return os.Rename(partial, out)
	case ctx.Err() != nil:
		return ctx.Err()
	case cmd.ProcessState.ExitCode() == missingModuleExit:
		return fmt.Errorf("%s: %s; %s", python, output, howToInstall)
	}
	return fmt.Errorf("pyuvdata could not make %s: %w: %s", out, err, output)
}
