package hdf5

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"
)

// Limits on what a damaged file can make a reader do.
const (
	maxObjects     = 1024
	maxHeaderBytes = 1 << 16
	maxHeight      = 10
)

// ErrForeign marks a file that may be good HDF5, but is not of the kind that Writer makes.
var ErrForeign = errors.New("not an HDF5 file as Skyledger writes them")

// Dataset is an array in a file. It is not for concurrent use.
type Dataset struct {
	Type  Type
	Shape []int

	file    *reader
	path    string
	address uint64 // of the data, or of the root of their index
	chunk   []int  // nil if contiguous
	edge    map[uint64]*treeNode
	recent  [maxHeight]*treeNode
}

type reader struct {
	io.ReaderAt
	end      uint64
	objects  int
	datasets map[string]*Dataset
}

type treeNode struct {
	address  uint64
	height   int
	keys     [][2]uint64 // where each child starts on the first two axes
	children []uint64
}

// Open lists the datasets of a file by path, such as "/Data/flags", as of its last checkpoint.
// It reads all that later checkpoints replace, except counts, so the file may go on growing.
func Open(file io.ReaderAt, size int64) (map[string]*Dataset, error) {
	r := &reader{ReaderAt: file, end: uint64(size), datasets: map[string]*Dataset{}}
	b, err := r.read(0, superblockSize)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(b, []byte(superblockStart)) {
		return nil, ErrForeign
	}
	// A file that is being written may have grown since its size was taken.
	r.end = le.Uint64(b[endAt:])
	if r.end < superblockSize || r.end > math.MaxInt64 || r.readInto(make([]byte, 1), r.end-1) != nil {
		return nil, fmt.Errorf("the file is cut short: it has %d bytes of %d", size, r.end)
	}
	if err := r.object("", le.Uint64(b[rootAt:])); err != nil {
		return nil, err
	}
	return r.datasets, nil
}

func (r *reader) check(address uint64, size int) error {
	if size < 0 || address > r.end || uint64(size) > r.end-address {
		return fmt.Errorf("%d bytes at offset %d lie outside the file", size, address)
	}
	return nil
}

func (r *reader) readInto(b []byte, address uint64) error {
	if err := r.check(address, len(b)); err != nil {
		return err
	}
	if n, err := r.ReadAt(b, int64(address)); n < len(b) {
		return fmt.Errorf("at offset %d: %w", address, err)
	}
	return nil
}

func (r *reader) read(address uint64, size int) ([]byte, error) {
	if err := r.check(address, size); err != nil {
		return nil, err
	}
	b := make([]byte, size)
	return b, r.readInto(b, address)
}

func (r *reader) object(path string, address uint64) error {
	damaged := fmt.Errorf("the header of %q at offset %d is damaged, or %w", path+"/", address, ErrForeign)
	b, err := r.read(address, 16)
	if err != nil {
		return err
	}
	size := le.Uint32(b[8:])
	if r.objects++; r.objects > maxObjects || b[0] != 1 || size > maxHeaderBytes {
		return damaged
	}
	if b, err = r.read(address+16, int(size)); err != nil {
		return err
	}
	bodies := map[uint16][]byte{}
	for len(b) >= 8 {
		kind, end := le.Uint16(b), 8+int(le.Uint16(b[2:]))
		if end > len(b) {
			return damaged
		}
		body := b[8:end]
		b = b[end:]
		switch kind {
		case linkMessage:
			if len(body) < 3 || body[0] != 1 || body[1] != 0 || len(body) < 11+int(body[2]) {
				return damaged
			}
			nameEnd := 3 + int(body[2])
			if err := r.object(path+"/"+string(body[3:nameEnd]), le.Uint64(body[nameEnd:])); err != nil {
				return err
			}
		case dataspaceMessage, linkInfoMessage, datatypeMessage, fillMessage, layoutMessage, groupInfoMessage:
			bodies[kind] = body
		default:
			return damaged
		}
	}
	if bodies[linkInfoMessage] != nil {
		return nil
	}
	d := &Dataset{file: r, path: path}
	if !d.parseType(bodies[datatypeMessage]) || !d.parseShape(bodies[dataspaceMessage]) ||
		!d.parseLayout(bodies[layoutMessage]) {
		return damaged
	}
	r.datasets[path] = d
	return d.readEdge()
}

func (d *Dataset) parseType(b []byte) bool {
	if len(b) < 8 {
		return false
	}
	for _, t := range []Type{Int32, Int64, Float32, Float64, Bool, Complex64, text(int(le.Uint32(b[4:])))} {
		if bytes.HasPrefix(b, []byte(t)) {
			d.Type = t
			return t.Size() > 0
		}
	}
	return false
}

// parseShape accepts no more data than the file has room for, which bounds what callers allocate.
func (d *Dataset) parseShape(b []byte) bool {
	if len(b) < 8 || b[0] != 1 || b[1] > maxRank || len(b) < 8+8*int(b[1]) {
		return false
	}
	for i := range int(b[1]) {
		d.Shape = append(d.Shape, int(le.Uint64(b[8+8*i:])))
	}
	return d.file.check(0, product(d.Type.Size(), d.Shape...)) == nil
}

func (d *Dataset) parseLayout(b []byte) bool {
	if bytes.HasPrefix(b, []byte(contiguousLayout)) && len(b) >= 18 {
		d.address = le.Uint64(b[2:])
		return true
	}
	rank := len(d.Shape)
	if !bytes.HasPrefix(b, []byte(chunkedLayout)) || rank == 0 || len(b) < 11+4*rank || int(b[2]) != rank+1 {
		return false
	}
	d.address = le.Uint64(b[3:])
	for i, extent := range d.Shape {
		n := int(le.Uint32(b[11+4*i:]))
		if n == 0 || extent%n != 0 || i > 1 && n != extent {
			return false
		}
		d.chunk = append(d.chunk, n)
	}
	return product(d.Type.Size(), d.chunk...) > 0
}

// readEdge keeps the last node of every level: the only ones that a writer changes.
func (d *Dataset) readEdge() error {
	if d.chunk == nil || d.Shape[0] == 0 {
		return nil
	}
	d.edge = map[uint64]*treeNode{}
	for address, above := d.address, maxHeight; above > 0; {
		n, err := d.node(address, above)
		if err != nil {
			return err
		}
		d.edge[address] = n
		address, above = n.children[len(n.children)-1], n.height
	}
	return nil
}

// node reads an index node, which must be lower than its parent so that every descent ends.
func (d *Dataset) node(address uint64, above int) (*treeNode, error) {
	if n := d.edge[address]; n != nil && n.height < above {
		return n, nil
	}
	if n := d.recent[above-1]; n != nil && n.address == address {
		return n, nil
	}
	rank := len(d.Shape)
	b, err := d.file.read(address, nodeSize(rank))
	if err != nil {
		return nil, fmt.Errorf("the index of %q: %w", d.path, err)
	}
	n, count := &treeNode{address: address, height: int(b[5])}, int(le.Uint16(b[6:]))
	if !bytes.HasPrefix(b, []byte(nodeStart)) || n.height >= above || count == 0 || count > nodeEntries {
		return nil, fmt.Errorf("the index of %q is damaged at offset %d", d.path, address)
	}
	for i := range count {
		key := b[nodeHeaderSize+i*(keySize(rank)+8):]
		n.keys = append(n.keys, [2]uint64{le.Uint64(key[8:]), le.Uint64(key[16:])})
		n.children = append(n.children, le.Uint64(key[keySize(rank):]))
	}
	d.recent[above-1] = n
	return n, nil
}

func (d *Dataset) findChunk(key [2]uint64) (uint64, error) {
	address := d.address
	for above := maxHeight; above > 0; {
		n, err := d.node(address, above)
		if err != nil {
			return 0, err
		}
		i := sort.Search(len(n.keys), func(i int) bool { return slices.Compare(n.keys[i][:], key[:]) > 0 }) - 1
		if i < 0 || n.height == 0 && n.keys[i] != key {
			return 0, fmt.Errorf("the index of %q lacks the chunk at %v (offset %d)", d.path, key, address)
		}
		address, above = n.children[i], n.height
	}
	return address, nil
}

// Bytes reads all of a dataset that was written as an Array or a Count.
func (d *Dataset) Bytes() ([]byte, error) {
	if d.chunk != nil {
		return nil, fmt.Errorf("%q is chunked, where a plain array was expected", d.path)
	}
	return d.file.read(d.address, product(d.Type.Size(), d.Shape...))
}

// Columns is the number of columns of a dataset that was written as a Series, and otherwise 0.
func (d *Dataset) Columns() int {
	if len(d.chunk) < 2 {
		return len(d.chunk)
	}
	return d.Shape[1] / d.chunk[1]
}

// ReadRows fills data with whole rows of one column of a series, counting rows from the start of the file.
func (d *Dataset) ReadRows(column, row int, data []byte) error {
	if column < 0 || column >= d.Columns() {
		return fmt.Errorf("%q has no column %d", d.path, column)
	}
	rowBytes := product(d.Type.Size(), d.chunk[1:]...)
	if row < 0 || len(data)%rowBytes != 0 || len(data)/rowBytes > d.Shape[0]-row {
		return fmt.Errorf("%d bytes at row %d are not whole rows of %q", len(data), row, d.path)
	}
	var key [2]uint64
	if column > 0 {
		key[1] = uint64(column * d.chunk[1])
	}
	for len(data) > 0 {
		skip := row % d.chunk[0]
		key[0] = uint64(row - skip)
		address, err := d.findChunk(key)
		if err != nil {
			return err
		}
		rows := min(d.chunk[0]-skip, len(data)/rowBytes)
		if err := d.file.readInto(data[:rows*rowBytes], address+uint64(skip*rowBytes)); err != nil {
			return fmt.Errorf("%q: %w", d.path, err)
		}
		row, data = row+rows, data[rows*rowBytes:]
	}
	return nil
}
