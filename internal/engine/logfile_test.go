package engine

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
)

func TestAStalledLogHoldsUpNobodyAndKeepsWholeLinesInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, stalled := io.Pipe()
		log, line := lateFile{file: newQueuedFile(stalled)}, append(bytes.Repeat([]byte{'x'}, 1023), '\n')
		for range 3 * logBacklogBytes / len(line) {
			if n, err := log.Write(line); n != len(line) || err != nil {
				t.Fatal(n, err)
			}
		}
		if log.file.Close() == nil {
			t.Error("closing does not tell of the stall")
		}
		kept, err := io.ReadAll(disk)
		if err != nil || len(kept) < logBacklogBytes || len(kept) > 2*logBacklogBytes || len(kept)%len(line) != 0 {
			t.Errorf("%d bytes were kept: %v", len(kept), err)
		}
	})
}
