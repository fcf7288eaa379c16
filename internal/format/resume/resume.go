// Package resume holds what the writers of all formats need to go on with a file that an interrupted run left.
package resume

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"io"
	"os"
)

// Writer can say where it stands, between two writes.
type Writer interface {
	// State is all that it takes, beside the files, to go on from here. It is nil while that cannot be done.
	State() []byte
}

// Encode makes a state of a struct of plain, exported fields.
func Encode(value any) []byte {
	var state bytes.Buffer
	if gob.NewEncoder(&state).Encode(value) != nil {
		return nil
	}
	return state.Bytes()
}

// Decode is the reverse of Encode.
func Decode(state []byte, value any) error {
	if err := gob.NewDecoder(bytes.NewReader(state)).Decode(value); err != nil {
		return fmt.Errorf("the stored state of a writer is damaged: %w", err)
	}
	return nil
}

// Open opens a file to write at an earlier end, and cuts off what came later.
func Open(path string, size int64) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Size() < size {
		err = fmt.Errorf("%s has %d bytes, where the run had written %d", path, info.Size(), size)
	}
	if err == nil {
		_, err = file.Seek(size, io.SeekStart)
	}
	if err == nil {
		err = file.Truncate(size)
	}
	if err != nil {
		return nil, cmp.Or(err, file.Close())
	}
	return file, nil
}
