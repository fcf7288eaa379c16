package bundle

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
)

// Bounds that are years of data and more, and that keep arithmetic on sample counts from overflowing.
const (
	maxSpectrum   = 1 << 46
	maxSample     = 1 << 60
	maxBlockBytes = 1 << 42
)

// Is tells a bundle by its content. It opens only regular files, so it never consumes a pipe.
func Is(path string) bool {
	if stat, err := os.Stat(path); err != nil || !stat.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == magic
}

// ReadHeader reads up to the frames. The plan that it returns is valid.
func ReadHeader(r io.Reader) (*Header, error) {
	prefix := make([]byte, prefixBytes)
	if _, err := io.ReadFull(r, prefix); err != nil {
		return nil, fmt.Errorf("it is cut short before its header: %w", err)
	}
	got, size := binary.LittleEndian.Uint32(prefix[len(magic):]), binary.LittleEndian.Uint32(prefix[len(magic)+4:])
	switch {
	case string(prefix[:len(magic)]) != magic:
		return nil, errors.New("it is not a bundle")
	case got != Version:
		return nil, fmt.Errorf("it has format version %d, and this program reads %d: use the one that wrote it", got, Version)
	case size > maxHeaderBytes:
		return nil, fmt.Errorf("it is damaged: its header claims %d bytes, and the limit is %d", size, maxHeaderBytes)
	}
	start := bytes.NewBuffer(prefix)
	if _, err := io.CopyN(start, r, int64(size)+crc32.Size); err != nil {
		return nil, fmt.Errorf("it is cut short in its header, at byte %d: %w", start.Len(), err)
	}
	covered := start.Next(start.Len() - crc32.Size)
	if crc32.ChecksumIEEE(covered) != binary.LittleEndian.Uint32(start.Bytes()) {
		return nil, errors.New("it is damaged: its header fails its checksum")
	}

	// To ignore a field of the plan or the block would be to run another block.
	decoder, h := json.NewDecoder(bytes.NewReader(covered[prefixBytes:])), &Header{}
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(h); err != nil {
		return nil, fmt.Errorf("this program cannot read its header, so use the one that wrote it: %w", err)
	}
	if err := h.check(); err != nil {
		return nil, fmt.Errorf("it describes an impossible block: %w", err)
	}
	return h, nil
}

func (h *Header) check() error {
	if h.Plan == nil {
		return errors.New("there is no plan")
	}
	if err := h.Plan.Validate(); err != nil {
		return err
	}
	p, b := h.Plan, &h.Block
	spectra := p.Correlator.MaxSpectra
	if p.Beamformer != nil {
		spectra = max(spectra, p.Beamformer.Bank.MaxSpectra)
	}
	switch _, size := p.Work(); {
	case size <= 0 || size > maxBlockBytes || spectra > kernels.MaxStationBytes || p.MaxCells > kernels.MaxStationBytes:
		return fmt.Errorf("blocks of %d spectra and %d cells in %d subbands", spectra, p.MaxCells, p.MaxSubbands())
	case len(h.Runs) != p.Stations || len(b.Inputs) != p.Stations:
		return fmt.Errorf("its inputs are not those of %d stations", p.Stations)
	case b.Number < 0 || b.Lane < 0 || b.Lane >= len(p.Lanes):
		return fmt.Errorf("block %d, in lane %d of %d", b.Number, b.Lane, len(p.Lanes))
	case beyond(maxSpectrum, b.Correlate.First, b.Beamform.First) || !p.Correlates() && b.Correlate.Count != 0:
		return errors.New("its spectra are out of range")
	}
	for station, runs := range h.Runs {
		first := b.Inputs[station].First
		if min(runs[0], runs[1]) < 0 || max(runs[0], runs[1]) > kernels.MaxStationBytes || beyond(maxSample, first) {
			return fmt.Errorf("station %d brings %d and %d bytes from sample %d", station, runs[0], runs[1], first)
		}
	}
	for i, cell := range b.Delays {
		if beyond(maxSample, cell.From, cell.To) ||
			slices.ContainsFunc(cell.Stations, func(d kernels.Delay) bool { return beyond(maxSample, d.Shift) }) {
			return fmt.Errorf("cell %d of its delays is out of range", i)
		}
	}
	return nil
}

func beyond(limit int64, values ...int64) bool {
	return slices.Min(values) < -limit || slices.Max(values) > limit
}

// Place returns the block, with its frames laid out in order in FrameBytes of memory, if it fits the plan. results
// has room for those of any block of the plan. Place touches neither, so an absurd block costs no memory.
func (h *Header) Place(memory []byte, results []float32) (kernels.Block, error) {
	block := h.Block
	block.Inputs, block.Visibilities, block.Beams = slices.Clone(block.Inputs), nil, nil
	for station, runs := range h.Runs {
		for i, size := range runs {
			block.Inputs[station].Frames[i], memory = memory[:size:size], memory[size:]
		}
	}
	// A wrong count of spectra gives a length that does not fit, and Check names the cause.
	if sums, beams := h.Plan.ResultLengths(&block); beams >= 0 && beams <= len(results)-sums {
		block.Visibilities, block.Beams = results[:sums], results[sums:][:beams]
		room := shm.Bytes(results[sums+beams:])
		if first, second := h.Plan.FlagLengths(&block); first+second > 0 && first+second <= len(room) {
			block.Flags = room[:first+second]
		}
	}
	return block, h.Plan.Check(&block)
}

// ReadFrames reads what follows the header into the memory that Place was given.
func ReadFrames(r io.Reader, memory []byte) error {
	z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
	if err != nil {
		return err
	}
	defer z.Close()
	if n, err := io.ReadFull(z, memory); err != nil {
		return fmt.Errorf("it is damaged or cut short, after %d of %d bytes of frames: %w", n, len(memory), err)
	}
	// Only reading to the end makes sure of the checksum.
	switch _, err := io.ReadFull(z, make([]byte, 1)); {
	case err == nil:
		return errors.New("it is damaged: it has more frames than its header says")
	case !errors.Is(err, io.EOF):
		return fmt.Errorf("it is damaged or cut short at the end of its frames: %w", err)
	}
	return nil
}
