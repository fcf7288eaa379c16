package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

// Store is a run's folder of bundles, which it makes when it first needs it. It is safe for concurrent use.
type Store struct {
	Dir        string
	LimitBytes int64 // of all bundles together
	Plan       *kernels.Plan

	mutex sync.Mutex
	used  int64
}

// Save stores a block if it can, and returns the event that tells the ledger.
func (s *Store) Save(block *kernels.Block, info kernels.Info, fault flagging.Fault) flagging.Event {
	h := &Header{Program: programVersion(), Go: runtime.Version(), Info: info, Fault: fault, Plan: s.Plan}
	if info.Backend == "cuda" {
		text, _ := os.ReadFile("/proc/driver/nvidia/version") // some containers hide it
		h.Driver, _, _ = strings.Cut(string(text), "\n")
	}
	name := fmt.Sprintf("block-%d.bundle", block.Number)
	kind, fate := "bundle_saved", "is saved as "+filepath.Join(filepath.Base(s.Dir), name)
	if err := s.save(name, h, block); err != nil {
		kind, fate = "bundle_not_saved", "is not saved: "+err.Error()
	}
	return flagging.Event{Time: time.Now(), Kind: kind, Station: -1, Lane: block.Lane,
		Message: fmt.Sprintf("block %d failed twice, and %s", block.Number, fate)}
}

func (s *Store) save(name string, h *Header, block *kernels.Block) error {
	start, err := h.encode(block)
	if err != nil {
		return err
	}
	// Noise hardly compresses, and zstd adds a few bytes for each 64 KiB that does not.
	most := int64(len(start)) + h.FrameBytes() + h.FrameBytes()>>12 + 64
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.used+most > s.LimitBytes {
		return fmt.Errorf("its bundle takes up to %.1f MB, and bundle_limit_mb leaves %.1f MB",
			float64(most)/1e6, float64(s.LimitBytes-s.used)/1e6)
	}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return err
	}
	path := filepath.Join(s.Dir, name)
	_ = os.Remove(path + ".partial")                                                    // a killed run's, or a link that must not be followed
	file, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // the umask decides
	if err != nil {
		return err
	}
	err = cmp.Or(write(file, start, block), file.Sync())
	stat, statErr := file.Stat()
	if err = cmp.Or(err, statErr, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	s.used += stat.Size()
	return nil
}

func programVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return build.Main.Version // with the commit, if built from a checkout
	}
	return "unknown"
}
