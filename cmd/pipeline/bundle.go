package main

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
)

// replayBundle runs a saved block again, and says how that went.
func replayBundle(c *cobra.Command, paths []string, sets settings, o engine.Options) (err error) {
	if len(paths) > 1 {
		return usagef("give a bundle on its own")
	}
	for _, set := range sets {
		key, _, _ := strings.Cut(set, "=")
		if !slices.Contains([]string{"backend", "device", "threads", "block_deadline"}, key) {
			return usagef("a bundle runs as it was saved, so %q cannot be set; backend, device, threads and "+
				"block_deadline can", key)
		}
	}
	if o.Config, err = config.FromFiles(paths, sets); err != nil {
		return err
	}
	b, err := engine.OpenBundle(paths[0])
	if err != nil {
		return err
	}
	defer b.Close()
	h, w := b.Header, c.OutOrStdout()
	for number := range o.Drills {
		if number != h.Block.Number {
			return usagef("--inject names block %d, and the bundle holds block %d", number, h.Block.Number)
		}
	}
	sayf(w, "Block", "%d, lane %d: %d stations, %d subbands, %d channels, %d spectra", b.Block.Number, b.Block.Lane,
		h.Plan.Stations, h.Plan.Lanes[b.Block.Lane].Subbands(), h.Plan.Correlator.Channels, b.Block.Correlate.Count)
	sayf(w, "Saved", "%s by %s, %s %s", h.Fault.Time.UTC().Format(time.RFC3339), h.Program, h.Go, h.Driver)
	sayOutcome(w, "Then", h.Info, &h.Fault)

	o.Log = (&console{out: c.ErrOrStderr()}).logger()
	info, fault, err := b.Run(c.Context(), o)
	if err != nil {
		return err
	}
	sayOutcome(w, "Now", info, fault)
	if fault != nil {
		return fmt.Errorf("block %d failed again", b.Block.Number)
	}
	sayf(w, "SHA-256", "%x", sha256.Sum256(shm.Bytes(b.Block.Visibilities)))
	if o.Out != "" {
		if err := saveSums(w, o, h.Plan, &b.Block); err != nil {
			return err
		}
	}
	return compareSums(w, info, *h.Plan, b.Block)
}

// sayf prints a labelled line. A bundle may come from anyone, so its text must not drive the terminal.
func sayf(w io.Writer, label, format string, args ...any) {
	fmt.Fprintf(w, "%-10s %s\n", label, strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))))
}

func sayOutcome(w io.Writer, label string, info kernels.Info, fault *flagging.Fault) {
	sayf(w, label, "on the %s backend (%s, %s kernels)", info.Backend, info.Device, info.Kernels)
	switch {
	case fault == nil:
		sayf(w, "", "no fault")
	case fault.Injected:
		sayf(w, "", "%s, injected: %s", fault.Name, fault.Message)
	default:
		sayf(w, "", "%s: %s", fault.Name, fault.Message)
	}
}

// compareSums checks as many subbands as the reference can do in about two seconds.
func compareSums(w io.Writer, info kernels.Info, plan kernels.Plan, block kernels.Block) error {
	const affordable = 1e9 // operations
	lane := plan.Lanes[block.Lane]
	operations, _ := plan.Work()
	count := min(lane.Subbands(), int(affordable/operations*float64(plan.MaxSubbands())))
	if count == 0 {
		sayf(w, "Reference", "not compared: even one subband would take too long in float64")
		return nil
	}
	first := kernels.Lane{FrameSlots: lane.FrameSlots}
	for _, slots := range lane.Slots {
		first.Slots = append(first.Slots, slots[:count])
	}
	plan.Lanes = slices.Clone(plan.Lanes)
	plan.Lanes[block.Lane], block.Visibilities = first, block.Visibilities[:count*plan.VisibilityFloats()]
	tolerance := backends.CPUTolerance
	if info.Backend == "cuda" {
		tolerance = backends.CUDATolerance
	}
	worst, err := randomblock.Verify(&plan, &block, tolerance)
	if err != nil {
		return fmt.Errorf("the result differs from the float64 reference: %w", err)
	}
	sayf(w, "Reference", "within %.1e of float64 in %d of %d subbands (limit %.0e)", worst, count, lane.Subbands(), tolerance)
	return nil
}

// saveSums writes a NumPy array, in version 1.0 of that format.
func saveSums(w io.Writer, o engine.Options, plan *kernels.Plan, block *kernels.Block) error {
	if err := os.MkdirAll(o.Out, 0o777); err != nil {
		return fmt.Errorf("cannot make the output folder: %w", err)
	}
	path, mode := filepath.Join(o.Out, fmt.Sprintf("block-%d.npy", block.Number)), os.O_EXCL
	if o.Overwrite {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%q exists: choose another folder, or add --overwrite", path)
	} else if err != nil {
		return err
	}
	const textBytes = 118 // so that the data starts at a multiple of 64
	text := fmt.Sprintf("{'descr': '<c8', 'fortran_order': False, 'shape': (%d, %d, %d, %d)}",
		plan.Lanes[block.Lane].Subbands(), plan.Baselines(), plan.Correlator.Channels, plan.Format.Pols*plan.Format.Pols)
	header := binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), textBytes)
	if _, err = file.Write(fmt.Appendf(header, "%-*s\n", textBytes-1, text)); err == nil {
		_, err = file.Write(shm.Bytes(block.Visibilities))
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	sayf(w, "Sums", "%s", path)
	return nil
}
