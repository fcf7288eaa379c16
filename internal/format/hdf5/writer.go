package hdf5

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	chunkTarget = 1 << 20 // the size of the HDF5 library's chunk cache
	chunkLimit  = 1<<32 - 1
)

// Writer writes a file that grows in steps, each of which lengthens every Series.
//
// Whatever changes has two places in the file. A checkpoint fills the one that is not in use, and then turns to it
// with one write of the superblock. So, once there is a checkpoint, the file is valid between any two writes, and
// checkpoints take no space. After an error nothing more is written, and the last checkpoint stands.
type Writer struct {
	file    io.WriterAt
	root    Group
	series  []*Series
	steps   int
	end     uint64
	homes   [2]uint64 // of the headers of groups, series and counts
	turn    int
	scratch []byte
	headers []byte
	err     error
}

// NewWriter starts a file, and takes over the tree.
func NewWriter(file io.WriterAt, root Group) (*Writer, error) {
	w := &Writer{file: file, root: root, end: superblockSize}
	if err := w.prepare(root); err != nil {
		return nil, err
	}
	w.encode(root) // only for its size, which never changes
	w.homes = [2]uint64{w.add(w.headers), w.add(w.headers)}
	return w, w.err
}

// prepare checks a group and writes its arrays.
func (w *Writer) prepare(g Group) error {
	for _, name := range slices.Sorted(maps.Keys(g)) {
		if name == "" || len(name) > 255 || strings.ContainsAny(name, "/\x00") {
			return fmt.Errorf("%q cannot name an HDF5 object", name)
		}
		switch n := g[name].(type) {
		case Group:
			if err := w.prepare(n); err != nil {
				return err
			}
		case *Array:
			if len(n.Shape) > maxRank || len(n.Data) == 0 || product(n.Type.Size(), n.Shape...) != len(n.Data) {
				return fmt.Errorf("array %s has %d bytes, which do not fill the shape %v", name, len(n.Data), n.Shape)
			}
			n.header = w.add(appendObjectHeader(nil, arrayMessages(n, w.add(n.Data))))
			n.Data = nil
		case *Series:
			if !n.chooseChunk() {
				return fmt.Errorf("series %s cannot have %d rows of shape %v in %d columns",
					name, n.Rows, n.Shape, n.Columns)
			}
			w.series = append(w.series, n)
		}
	}
	return nil
}

// chooseChunk takes a number of rows that divides a step, so that no chunk is shared by two steps.
func (s *Series) chooseChunk() bool {
	s.Columns = max(s.Columns, 1)
	s.chunk = append([]int{s.Rows}, s.Shape...)
	if len(s.chunk) > maxRank || product(s.Type.Size(), s.chunk...) <= 0 {
		return false
	}
	if s.Columns > 1 {
		if len(s.Shape) == 0 || s.Shape[0]%s.Columns != 0 {
			return false
		}
		s.chunk[1] /= s.Columns
	}
	rows := max(1, min(s.Rows, chunkTarget/s.rowBytes()))
	for s.Rows%rows != 0 {
		rows--
	}
	s.chunk[0] = rows
	return s.rowBytes() <= chunkLimit
}

// rowBytes is the size of one column of one row.
func (s *Series) rowBytes() int { return product(s.Type.Size(), s.chunk[1:]...) }

// Step lengthens every series. The caller must write all the new rows before the next checkpoint.
func (w *Writer) Step() error {
	w.steps++
	for _, s := range w.series {
		rowBytes := s.rowBytes()
		s.step = w.reserve(s.Columns * s.Rows * rowBytes)
		for row := 0; row < s.Rows; row += s.chunk[0] {
			for column := range s.Columns {
				w.addChunk(s, s.step+uint64((column*s.Rows+row)*rowBytes))
			}
		}
	}
	return w.err
}

// WriteRows stores whole rows of one column, counting rows from the start of the newest step.
func (w *Writer) WriteRows(s *Series, column, row int, data []byte) error {
	rowBytes := s.rowBytes()
	if w.err == nil && (w.steps == 0 || column < 0 || column >= s.Columns || row < 0 ||
		len(data)%rowBytes != 0 || row+len(data)/rowBytes > s.Rows) {
		w.err = fmt.Errorf("%d bytes at row %d of column %d are not whole rows of a step", len(data), row, column)
	}
	w.write(data, s.step+uint64((column*s.Rows+row)*rowBytes))
	return w.err
}

// Checkpoint makes all steps so far visible to readers. It does not wait for the disk.
func (w *Writer) Checkpoint() error {
	w.headers = w.headers[:0]
	root := w.encode(w.root)
	w.write(w.headers, w.homes[w.turn])
	w.write(superblock(root, w.end), 0)
	w.turn ^= 1
	return w.err
}

// Bytes is the size of the file, once the newest step is written.
func (w *Writer) Bytes() int64 { return int64(w.end) }

// encode adds what can change of a node to w.headers, and returns the address of its header.
func (w *Writer) encode(node Node) uint64 {
	here := func() uint64 { return w.homes[w.turn] + uint64(len(w.headers)) }
	var messages []message
	switch n := node.(type) {
	case *Array:
		return n.header
	case Count:
		value := Int(int(n) * w.steps)
		messages = arrayMessages(value, here())
		w.headers = append(w.headers, value.Data...)
	case *Series:
		messages = seriesMessages(n, w.steps, w.writeEdge(n))
	case Group:
		messages = groupMessages()
		for _, name := range slices.Sorted(maps.Keys(n)) {
			messages = append(messages, link(name, w.encode(n[name])))
		}
	}
	address := here()
	w.headers = appendObjectHeader(w.headers, messages)
	return address
}

func (w *Writer) reserve(bytes int) uint64 {
	w.end += uint64(bytes)
	return w.end - uint64(bytes)
}

func (w *Writer) add(data []byte) uint64 {
	address := w.reserve(len(data))
	w.write(data, address)
	return address
}

func (w *Writer) write(data []byte, address uint64) {
	if w.err == nil {
		_, w.err = w.file.WriteAt(data, int64(address))
	}
}
