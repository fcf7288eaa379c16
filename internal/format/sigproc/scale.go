package sigproc

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// ScaleVersion is that of a scale file's format.
const ScaleVersion = "1"

const (
	scaleMagic   = "# skyledger.beam-scale " + ScaleVersion + " value = offset + scale * code"
	scaleColumns = "stokes,channel,frequency_hz,offset,scale"
	stokes       = "IQUV"

	maxScaleRowBytes = 80

	// codesPerSigma adds 0.2% to the noise's variance, and leaves Stokes I room from -10 to +31 sigma.
	codesPerSigma = 6
	// The codes of the first level: pulses in I only go up.
	intensityCode, signedCode = 64, 128
)

// ScalePath names the file that restores the values of an 8-bit filterbank.
func ScalePath(path string) string { return beam.Beside(path, ".scale.csv") }

// quantiser turns rows into bytes. Its arrays are in the order of a row.
type quantiser struct {
	path    string
	grid    beam.Grid
	widthHz float64
	level   []float32 // the writer's first level
	squares []float64 // deviations from the mean, summed over the warm-up
	scale   []float32 // 0 until it is fixed
	codes   []byte
	// scratch holds the float32 rows of the warm-up, at their own places in a sparse, nameless file.
	// In memory they would cost megabytes for each of a thousand beams.
	scratch *os.File
}

func newQuantiser(path string, h beam.Header, g beam.Grid, level []float32, block int) *quantiser {
	return &quantiser{
		path: path, grid: g, widthHz: h.ChannelWidthHz, level: level,
		squares: make([]float64, len(level)), scale: make([]float32, len(level)), codes: make([]byte, block),
	}
}

func (q *quantiser) centre(at int) float32 {
	if at < q.grid.Channels {
		return intensityCode
	}
	return signedCode
}

func (q *quantiser) fix(at int, sigma float64) {
	// Data without noise shows no range, so its level must stand for one.
	q.scale[at] = cmp.Or(float32(sigma/codesPerSigma), float32(math.Abs(float64(q.level[at])))/intensityCode, 1)
}

func (q *quantiser) code(at int, value float32) byte {
	if q.scale[at] == 0 || math.IsNaN(float64(value)) {
		return byte(q.centre(at))
	}
	return byte(min(max((value-q.level[at])/q.scale[at]+q.centre(at)+0.5, 0), 255))
}

func (q *quantiser) encode(rows []float32) []byte {
	for base := 0; base < len(rows); base += len(q.scale) {
		for at := range q.scale {
			q.codes[base+at] = q.code(at, rows[base+at])
		}
	}
	return q.codes[:len(rows)]
}

// keep stores float32 rows until their scale is known.
func (q *quantiser) keep(raw []byte, first int64) (err error) {
	if q.scratch == nil {
		if q.scratch, err = os.CreateTemp(filepath.Dir(q.path), ".warm-*"); err != nil {
			return err
		}
		if err := os.Remove(q.scratch.Name()); err != nil {
			return err
		}
	}
	_, err = q.scratch.WriteAt(raw, 4*first*int64(len(q.scale)))
	return err
}

func (q *quantiser) release() {
	if q.scratch != nil {
		_ = q.scratch.Close() // nothing in it is wanted
		q.scratch = nil
	}
}

// save replaces the scale file in one step, so that a kill never leaves half of one. On a full disk it writes over
// the old one, which keeps room for that: the samples that are already stored mean nothing without it.
func (q *quantiser) save() error {
	path := ScalePath(q.path)
	err := q.saveAs(path+".tmp", os.O_CREATE)
	if err == nil {
		err = os.Rename(path+".tmp", path)
	}
	if err != nil {
		_ = os.Remove(path + ".tmp") // it may never have been made
		if q.saveAs(path, 0) == nil {
			return nil
		}
	}
	return err
}

func (q *quantiser) saveAs(path string, flag int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flag, 0o666) //nolint:gosec // the umask decides, as for every product
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	fmt.Fprintf(out, "%s\n%s\n", scaleMagic, scaleColumns)
	for at, scale := range q.scale {
		channel := at % q.grid.Channels
		fmt.Fprintf(out, "%c,%d,%.6f,%g,%g\n", stokes[at/q.grid.Channels], channel,
			q.grid.HighHz-float64(channel)*q.widthHz,
			float64(q.level[at])-float64(scale)*float64(q.centre(at)), float64(scale))
	}
	flushErr := out.Flush()
	size, err := file.Seek(0, io.SeekCurrent)
	if err = cmp.Or(flushErr, err); err == nil {
		err = file.Truncate(size)
	}
	if err == nil && slices.Contains(q.scale, 0) {
		room := int64(maxScaleRowBytes * (len(q.scale) + 2))
		// Any other error is that of a file system that cannot keep room.
		e := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, room)
		if flag != 0 && errors.Is(e, unix.ENOSPC) {
			err = e
		}
	}
	return cmp.Or(err, file.Close())
}

// Scale restores one column of an 8-bit file: value = Offset + Step × code. Step is 0 where there was no data.
type Scale struct{ Offset, Step float64 }

func readScales(path string, h Header) ([]Scale, error) {
	file, err := os.Open(ScalePath(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	lines := bufio.NewReader(file)
	for _, want := range []string{scaleMagic, scaleColumns} {
		if line, _, _ := lines.ReadLine(); string(line) != want {
			return nil, fmt.Errorf("%s does not begin like a scale file of version 1", file.Name())
		}
	}
	table := csv.NewReader(lines)
	table.FieldsPerRecord = 5
	var scales []Scale
	for at := range h.Channels * h.Components {
		name, channel := string(stokes[at/h.Channels]), strconv.Itoa(at%h.Channels)
		if row, err := table.Read(); err == nil && row[0] == name && row[1] == channel {
			offset, err0 := strconv.ParseFloat(row[3], 64)
			step, err1 := strconv.ParseFloat(row[4], 64)
			if err0 == nil && err1 == nil && math.Abs(offset)+math.Abs(step) <= math.MaxFloat64 {
				scales = append(scales, Scale{offset, step})
				continue
			}
		}
		return nil, fmt.Errorf("%s line %d is not the scale of %s in channel %s", file.Name(), at+3, name, channel)
	}
	if _, err := table.Read(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s has more rows than its filterbank has channels", file.Name())
	}
	return scales, nil
}
