// Package bundle stores one block with all that is needed to run it again. docs/bundles.md gives the format.
package bundle

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

// Version is that of the file's format.
const Version = 1

const (
	magic = "SKYLEDGER BUNDLE"

	prefixBytes    = len(magic) + 8 // with the version and the header's size
	maxHeaderBytes = 32 << 20       // the masks of the largest block take 22 MB
	windowBytes    = 1 << 20        // of zstd
)

// Header is all of a bundle but its frames.
type Header struct {
	Program string // the versions of what wrote it
	Go      string
	Driver  string

	Info  kernels.Info // where the block failed
	Fault flagging.Fault

	Plan  *kernels.Plan
	Block kernels.Block // without frames or results
	Runs  [][2]int      // [station]: the bytes in each run of frames
}

// FrameBytes is the size of all frames, uncompressed.
func (h *Header) FrameBytes() (bytes int64) {
	for _, runs := range h.Runs {
		bytes += int64(runs[0] + runs[1])
	}
	return bytes
}

// encode completes a header with a block, and returns the file up to its frames.
func (h *Header) encode(block *kernels.Block) ([]byte, error) {
	h.Block, h.Runs = *block, nil
	h.Block.Inputs, h.Block.Visibilities, h.Block.Beams, h.Block.Flags = slices.Clone(block.Inputs), nil, nil, nil
	for i, in := range block.Inputs {
		h.Block.Inputs[i].Frames = [2][]byte{}
		h.Runs = append(h.Runs, [2]int{len(in.Frames[0]), len(in.Frames[1])})
	}
	text, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	if len(text) > maxHeaderBytes {
		return nil, fmt.Errorf("its header takes %d bytes, and the limit is %d", len(text), maxHeaderBytes)
	}
	return wrap(text), nil
}

func wrap(header []byte) []byte {
	start := binary.LittleEndian.AppendUint32([]byte(magic), Version)
	start = append(binary.LittleEndian.AppendUint32(start, uint32(len(header))), header...)
	return binary.LittleEndian.AppendUint32(start, crc32.ChecksumIEEE(start))
}

// write writes a bundle, given what encode returned.
func write(w io.Writer, start []byte, block *kernels.Block) error {
	if _, err := w.Write(start); err != nil {
		return err
	}
	// One fast thread, since an observation is going on.
	z, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(windowBytes), zstd.WithEncoderCRC(true))
	if err != nil {
		return err
	}
	for _, in := range block.Inputs {
		for _, run := range in.Frames {
			if _, err := z.Write(run); err != nil {
				return errors.Join(err, z.Close())
			}
		}
	}
	return z.Close()
}
