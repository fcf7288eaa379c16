package engine

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/kernels"
)

// What a replay keeps in its folder so that it can be resumed. All but the list of inputs goes when it has finished.
const (
	inputsFile     = "replay-inputs.json"
	resumeFolder   = ".resume"
	jobFile        = resumeFolder + "/job.json"
	checkpointFile = resumeFolder + "/checkpoint"
	oldLedger      = resumeFolder + "/ledger"
	tokenFile      = resumeFolder + "/nats.token"
	brokerFolder   = resumeFolder + "/nats"

	jobVersion = 1
)

// ErrCannotResume is wrapped by the refusal to go on with a run that is not the one asked for.
var ErrCannotResume = errors.New("cannot be resumed")

// job is what the first run of a replay settled, and every later one and every worker must keep to.
type job struct {
	Version     int    `json:"version"`
	ID          string `json:"id"`
	Origin      int64  `json:"origin"`
	StepSpectra int64  `json:"step_spectra"`
	TaskSteps   int64  `json:"task_steps"`

	Drills map[int64][]kernels.Drill `json:"drills,omitempty"`
}

// tasksFolder holds results. Only a coordinator makes it, so a worker that comes too late has nowhere to write.
func (j *job) tasksFolder() string { return filepath.Join(resumeFolder, "tasks-"+j.ID) }

// input tells whether a file has changed, without reading all of it.
type input struct {
	Path     string    `json:"path"`
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
	Ends     string    `json:"ends_sha256"` // of its first and last endBytes; empty for a pipe
}

const endBytes = 64 << 10

type inputs struct {
	Version int     `json:"version"`
	Files   []input `json:"files"`
}

func describeInput(path string) (input, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return input{Path: path}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return input{}, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, io.MultiReader(io.NewSectionReader(file, 0, endBytes),
		io.NewSectionReader(file, max(info.Size()-endBytes, 0), endBytes)))
	return input{path, info.Size(), info.ModTime().UTC(), hex.EncodeToString(hash.Sum(nil))}, err
}

// describeInputs leaves what it cannot read without a checksum: the run has opened all that it uses.
func describeInputs(cfg *config.Config) inputs {
	list := inputs{Version: jobVersion}
	for _, path := range cfg.Inputs() {
		in, err := describeInput(path)
		if err != nil {
			in = input{Path: path}
		}
		list.Files = append(list.Files, in)
	}
	return list
}

// stream is an input that cannot be read twice, if there is one.
func (list inputs) stream() string {
	if i := slices.IndexFunc(list.Files, func(in input) bool { return in.Ends == "" }); i >= 0 {
		return list.Files[i].Path
	}
	return ""
}

// unchanged compares the files' ends only if asked to be thorough.
func (list inputs) unchanged(thorough bool) error {
	if path := list.stream(); path != "" {
		return fmt.Errorf("%q is not a plain file, so it cannot be read again", path)
	}
	for _, then := range list.Files {
		info, err := os.Stat(then.Path)
		now := then
		if err == nil && thorough {
			now, err = describeInput(then.Path)
		}
		switch {
		case err != nil:
			return err
		case info.Size() != then.Bytes:
			return fmt.Errorf("the input %q has changed: it had %d bytes, and has %d", then.Path, then.Bytes, info.Size())
		case now.Ends != then.Ends || !info.ModTime().Equal(then.Modified):
			return fmt.Errorf("the input %q has changed: it was last modified at %s, and the run's at %s", then.Path,
				stamp(info.ModTime()), stamp(then.Modified))
		}
	}
	return nil
}

// loadJSON reads a file of ours that has a version.
func loadJSON(path string, value any) error {
	text, err := config.ReadText(path, 64<<20)
	if err != nil {
		return err
	}
	var head struct{ Version int }
	if json.Unmarshal([]byte(text), &head) == nil && head.Version != jobVersion {
		return fmt.Errorf("%q is of version %d, and this program reads version %d", path, head.Version, jobVersion)
	}
	if json.Unmarshal([]byte(text), value) != nil {
		return fmt.Errorf("%q is damaged", path)
	}
	return nil
}

func storeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", " ")
	return cmp.Or(err, replaceFile(path, append(text, '\n'), 0o666))
}

// replaceFile leaves the old file or the new one, whenever the process or the machine dies.
func replaceFile(path string, data []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, bytes.NewReader(data))
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}
