// Package hdf5 writes, and reads back, the small part of HDF5 that a growing file of visibilities needs:
// a version 0 superblock, version 1 object headers, groups that list their links in their header, contiguous arrays,
// and uncompressed chunked arrays that grow along their first axis, indexed by version 1 B-trees.
package hdf5

import (
	"encoding/binary"
	"math"
)

var le = binary.LittleEndian

// Type is the type of an array's elements, held as its datatype message. Numbers are little-endian.
type Type string

// A message is class and version, three bytes of flags, the size, and then what the class needs.
const (
	int8Type Type = "\x10\x08\x00\x00\x01\x00\x00\x00" + "\x00\x00\x08\x00"
	Int32    Type = "\x10\x08\x00\x00\x04\x00\x00\x00" + "\x00\x00\x20\x00"
	Int64    Type = "\x10\x08\x00\x00\x08\x00\x00\x00" + "\x00\x00\x40\x00"
	Float32  Type = "\x11\x20\x1f\x00\x04\x00\x00\x00" + "\x00\x00\x20\x00\x17\x08\x00\x17\x7f\x00\x00\x00"
	Float64  Type = "\x11\x20\x3f\x00\x08\x00\x00\x00" + "\x00\x00\x40\x00\x34\x0b\x00\x34\xff\x03\x00\x00"

	// Bool and Complex64 are the enumeration and the compound that h5py takes for numpy's types.
	Bool Type = "\x18\x02\x00\x00\x01\x00\x00\x00" + int8Type +
		"FALSE\x00\x00\x00" + "TRUE\x00\x00\x00\x00" + "\x00\x01"
	Complex64 Type = "\x16\x02\x00\x00\x08\x00\x00\x00" +
		"r\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00" + scalarMember + Float32 +
		"i\x00\x00\x00\x00\x00\x00\x00" + "\x04\x00\x00\x00" + scalarMember + Float32

	scalarMember = zeros7 + zeros7 + zeros7 + zeros7
	zeros7       = "\x00\x00\x00\x00\x00\x00\x00"
)

// text is UTF-8, padded with NULs to a fixed size.
func text(size int) Type { return Type(le.AppendUint32([]byte{0x13, 0x11, 0, 0}, uint32(size))) }

// Size is the bytes in one element.
func (t Type) Size() int { return int(le.Uint32([]byte(t[4:8]))) }

// Node is a Group, an *Array, a *Series or a Count.
type Node interface{ node() }

// Group holds nodes by name. A name has 1 to 255 bytes and no slash.
type Group map[string]Node

// Array is a dataset that never changes. One without a shape is a scalar.
type Array struct {
	Type  Type
	Shape []int
	Data  []byte

	header uint64
}

// Count is a scalar Int64 that holds its value times the number of steps in the file.
type Count int64

// Series is a dataset that gains Rows along its first axis with every step.
type Series struct {
	Type  Type
	Rows  int
	Shape []int // of a row

	// Columns cuts the second axis into equal parts that are stored, written and read apart. 0 means 1.
	Columns int

	chunk []int  // a chunk's extent on each axis
	step  uint64 // where the newest step's data begin
	index index
}

func (Group) node()   {}
func (*Array) node()  {}
func (Count) node()   {}
func (*Series) node() {}

// Ints makes an Int64 array, of the given shape.
func Ints(values []int, shape ...int) *Array {
	a := &Array{Type: Int64, Shape: shape}
	for _, v := range values {
		a.Data = le.AppendUint64(a.Data, uint64(v))
	}
	return a
}

// Floats makes a Float64 array, of the given shape.
func Floats(values []float64, shape ...int) *Array {
	a := &Array{Type: Float64, Shape: shape}
	for _, v := range values {
		a.Data = le.AppendUint64(a.Data, math.Float64bits(v))
	}
	return a
}

// Strings makes an array of text, of the given shape.
func Strings(values []string, shape ...int) *Array {
	size := 1
	for _, v := range values {
		size = max(size, len(v))
	}
	a := &Array{Type: text(size), Shape: shape, Data: make([]byte, size*len(values))}
	for i, v := range values {
		copy(a.Data[i*size:], v)
	}
	return a
}

// Int makes a scalar.
func Int(v int) *Array { return Ints([]int{v}) }

// Float makes a scalar.
func Float(v float64) *Array { return Floats([]float64{v}) }

// String makes a scalar.
func String(v string) *Array { return Strings([]string{v}) }

// product multiplies extents, and gives -1 if one is negative or the result overflows.
func product(first int, rest ...int) int {
	for _, n := range rest {
		if first < 0 || n < 0 || n > 0 && first > math.MaxInt/n {
			return -1
		}
		first *= n
	}
	return first
}
