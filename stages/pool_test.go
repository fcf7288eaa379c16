package stages_test

import (
	"bytes"
	"testing"

	"github.com/skyledger/skyledger/stages"
)

func TestPoolLendsSeparateBuffersAndCountsThem(t *testing.T) {
	memory := make([]byte, 7)
	pool := stages.NewPool(memory, 3)
	var lent [][]byte
	for i := range byte(3) {
		buffer := <-pool.Free()
		if len(buffer) != 2 || cap(buffer) != 2 {
			t.Fatalf("a buffer of length %d and capacity %d can reach its neighbour", len(buffer), cap(buffer))
		}
		buffer[0], buffer[1] = i+1, i+1
		lent = append(lent, buffer)
	}
	if !bytes.Equal(memory, []byte{1, 1, 2, 2, 3, 3, 0}) || pool.Held() != 3 || len(pool.Free()) != 0 {
		t.Fatalf("memory %v, with %d held", memory, pool.Held())
	}
	for _, buffer := range lent {
		pool.Put(buffer)
	}
	if pool.Held() != 0 {
		t.Errorf("%d held after all came back", pool.Held())
	}
}
