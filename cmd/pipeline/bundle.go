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
	sayf(w, "Block", "%d, lane %d: %d stations, %d subbands", b.Block.Number, b.Block.Lane,
		h.Plan.Stations, h.Plan.Lanes[b.Block.Lane].Subbands())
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
	hash := sha256.New()
	hash.Write(shm.Bytes(b.Block.Visibilities))
	hash.Write(shm.Bytes(b.Block.Beams))
	hash.Write(b.Block.Flags)
	sayf(w, "SHA-256", "%x", hash.Sum(nil))
	if o.Out != "" {
		if err := saveResults(w, o, h.Plan, &b.Block); err != nil {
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
	if len(block.Visibilities) == 0 {
		sayf(w, "Reference", "not compared: the block has no visibilities")
		return nil
	}
	plan.Beamformer, block.Beamform, block.Beams = nil, kernels.Spectra{}, nil
	lane := plan.Lanes[block.Lane]
	operations, _ := plan.Work()
	count := int(min(float64(lane.Subbands()), affordable/operations*float64(plan.MaxSubbands())))
	if count == 0 {
		sayf(w, "Reference", "not compared: even one subband would take too long in float64")
		return nil
	}
	plan.Lanes = slices.Clone(plan.Lanes)
	plan.Lanes[block.Lane] = firstSubbands(&plan, lane, count)
	flags, _ := plan.FlagLengths(&block)
	block.Visibilities, block.Flags = block.Visibilities[:count*plan.VisibilityFloats()], block.Flags[:flags]
	tolerance := backends.CPUTolerance
	if info.Backend == "cuda" {
		tolerance = backends.CUDATolerance
	}
	worst, err := randomblock.Verify(&plan, &block, tolerance)
	if err != nil {
		return fmt.Errorf("the result differs from the float64 reference: %w", err)
	}
	sayf(w, "Reference", "visibilities within %.1e of float64 in %d of %d subbands (limit %.0e)",
		worst, count, lane.Subbands(), tolerance)
	return nil
}

// firstSubbands cuts the tables that count a lane's subbands. The others may stay longer.
func firstSubbands(plan *kernels.Plan, lane kernels.Lane, count int) kernels.Lane {
	if plan.Format.Packing != nil {
		lane.CentresHz = lane.CentresHz[:count]
	}
	lane.Slots = slices.Clone(lane.Slots)
	for station, slots := range lane.Slots {
		lane.Slots[station] = slots[:count]
	}
	return lane
}

func saveResults(w io.Writer, o engine.Options, plan *kernels.Plan, block *kernels.Block) error {
	for _, array := range []struct {
		suffix, kind, shape string
		values              []byte
	}{
		{"", "<c8", fmt.Sprintf("%d, %d, %d, %d", plan.Lanes[block.Lane].Subbands(), plan.Baselines(),
			plan.Correlator.Channels, plan.Format.Pols*plan.Format.Pols), shm.Bytes(block.Visibilities)},
		// Flat, since subbands may differ in their number of beams.
		{"-beams", "<f4", fmt.Sprintf("%d,", len(block.Beams)), shm.Bytes(block.Beams)},
		{"-flags", "|u1", fmt.Sprintf("%d,", len(block.Flags)), block.Flags},
	} {
		if len(array.values) == 0 {
			continue
		}
		path := filepath.Join(o.Out, fmt.Sprintf("block-%d%s.npy", block.Number, array.suffix))
		if err := saveArray(path, o.Overwrite, array.kind, array.shape, array.values); err != nil {
			return err
		}
		sayf(w, "Wrote", "%s", path)
	}
	return nil
}

// saveArray writes version 1.0 of NumPy's format.
func saveArray(path string, overwrite bool, kind, shape string, values []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return fmt.Errorf("cannot make the output folder: %w", err)
	}
	mode := os.O_EXCL
	if overwrite {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%q exists: choose another folder, or add --overwrite", path)
	} else if err != nil {
		return err
	}
	const textBytes = 118 // so that the data starts at a multiple of 64
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s)}", kind, shape)
	header := binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), textBytes)
	if _, err = file.Write(fmt.Appendf(header, "%-*s\n", textBytes-1, text)); err == nil {
		_, err = file.Write(values)
	}
	return errors.Join(err, file.Close())
}
