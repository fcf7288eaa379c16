// Package shm is the memory that the main process shares with its workers.
package shm

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Arena is one mapping of a memfd, which has no name and so cannot outlive its last user.
type Arena struct {
	file   *os.File
	memory []byte
	room   []byte // the addresses around it
}

// Extent is a part of an arena, in a form that means the same in every process.
type Extent struct{ Offset, Bytes int }

// New makes an arena with one page-aligned part of each size.
func New(sizes ...int64) (*Arena, [][]byte, error) {
	page := int64(os.Getpagesize())
	offsets, total := make([]int64, len(sizes)), int64(0)
	for i, size := range sizes {
		offsets[i], total = total, total+(size+page-1)/page*page
	}
	fd, err := unix.MemfdCreate("skyledger", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, fmt.Errorf("creating shared memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	if err := file.Truncate(total); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("sizing %d bytes of shared memory: %w", total, err), file.Close())
	}
	arena, err := Map(file)
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	parts := make([][]byte, len(sizes))
	for i, size := range sizes {
		parts[i] = arena.memory[offsets[i] : offsets[i]+size : offsets[i]+size]
	}
	return arena, parts, nil
}

// Map maps an arena that another process made, and takes over the file.
func Map(file *os.File) (*Arena, error) {
	stat, err := file.Stat()
	if err != nil {
		return nil, err
	}
	memory, room, err := mapAligned(file, int(stat.Size()))
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of shared memory: %w", stat.Size(), err)
	}
	return &Arena{file, memory, room}, nil
}

// mapAligned maps a file where it can have huge pages, within some room that is what to unmap.
func mapAligned(file *os.File, size int) (memory, room []byte, err error) {
	const hugePageBytes = 2 << 20
	if room, err = unix.Mmap(-1, 0, size+hugePageBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON); err != nil {
		return nil, nil, err
	}
	skip := int(-uintptr(unsafe.Pointer(&room[0])) % hugePageBytes)
	if _, err := unix.MmapPtr(int(file.Fd()), 0, unsafe.Pointer(&room[skip]), uintptr(size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
		return nil, nil, errors.Join(err, unix.Munmap(room))
	}
	return room[skip : skip+size : skip+size], room, nil
}

// File is what to pass to a child.
func (a *Arena) File() *os.File { return a.file }

// Memory is the whole arena.
func (a *Arena) Memory() []byte { return a.memory }

// Extent locates a slice of the arena. It panics for any other memory, which no worker could see.
func (a *Arena) Extent(part []byte) Extent {
	if len(part) == 0 {
		return Extent{}
	}
	offset := int(uintptr(unsafe.Pointer(&part[0])) - uintptr(unsafe.Pointer(&a.memory[0])))
	if offset < 0 || offset+len(part) > len(a.memory) {
		panic("shm: the slice is not in the arena")
	}
	return Extent{offset, len(part)}
}

// Slice is the memory of an extent.
func (a *Arena) Slice(e Extent) []byte { return a.memory[e.Offset : e.Offset+e.Bytes] }

// Close unmaps the arena. No slice of it may be used afterwards.
func (a *Arena) Close() error { return errors.Join(unix.Munmap(a.room), a.file.Close()) }

// Floats views memory as float32 values.
func Floats(memory []byte) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/4)
}

// Bytes views float32 values as memory.
func Bytes(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}
