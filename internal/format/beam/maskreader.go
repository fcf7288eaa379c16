package beam

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// maxMaskLineBytes bounds the comment, which holds users' names, and every other line.
const maxMaskLineBytes = 64 << 10

// Stretch is one row of a mask.
type Stretch struct {
	First, Samples int64
	LowHz, HighHz  float64 // the outer edges of its channels
	State          string  // Filled, Partial or Padded
}

// MaskReader streams a mask.
type MaskReader struct {
	Origin Origin

	file  *os.File
	lines *bufio.Reader
	line  int
	first int64
}

// OpenMask opens the mask of the beam file at a path.
func OpenMask(beamPath string) (*MaskReader, error) {
	file, err := os.Open(MaskPath(beamPath))
	if err != nil {
		return nil, err
	}
	r := &MaskReader{file: file, lines: bufio.NewReaderSize(file, maxMaskLineBytes)}
	comment, _ := r.readLine() // an unreadable line is empty, and refused below
	columns, _ := r.readLine()
	origin, ours := strings.CutPrefix(comment, maskMagic)
	if !ours || columns != maskColumns || json.Unmarshal([]byte(origin), &r.Origin) != nil {
		_ = file.Close()
		return nil, fmt.Errorf("%s does not begin like a beam mask of version 1: it is damaged, or newer "+
			"than this program", file.Name())
	}
	return r, nil
}

// readLine takes a last line without its end for one that a kill cut short.
func (r *MaskReader) readLine() (string, error) {
	r.line++
	line, err := r.lines.ReadSlice('\n')
	if err != nil {
		return "", err
	}
	return strings.TrimRight(string(line), "\r\n"), nil
}

// Next returns the stretches in order of their first sample, and then io.EOF.
func (r *MaskReader) Next() (s Stretch, err error) {
	line, err := r.readLine()
	for err == nil && line == "" {
		line, err = r.readLine()
	}
	if errors.Is(err, io.EOF) {
		return s, io.EOF
	}
	if err == nil {
		s, err = parseStretch(line)
	}
	if err == nil && s.First < r.first {
		err = errors.New("the rows are not in order of first_sample")
	}
	if err != nil {
		return s, fmt.Errorf("%s line %d: %w", r.file.Name(), r.line, err)
	}
	r.first = s.First
	return s, nil
}

func parseStretch(line string) (Stretch, error) {
	fields := strings.Split(line, ",")
	if len(fields) != 5 {
		return Stretch{}, csv.ErrFieldCount
	}
	first, err0 := strconv.ParseUint(fields[0], 10, 62)
	samples, err1 := strconv.ParseUint(fields[1], 10, 62)
	low, err2 := strconv.ParseFloat(fields[2], 64)
	high, err3 := strconv.ParseFloat(fields[3], 64)
	s := Stretch{int64(first), int64(samples), low, high, fields[4]}
	if errors.Join(err0, err1, err2, err3) != nil || !finite(high-low) || low >= high ||
		s.State != Filled && s.State != Partial && s.State != Padded {
		return Stretch{}, fmt.Errorf("%.100q is not %s", line, maskColumns)
	}
	return s, nil
}

// Close releases the file.
func (r *MaskReader) Close() error { return r.file.Close() }
