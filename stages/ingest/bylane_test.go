package ingest_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

func TestALaneGoesOnWhileTheOthersAreHeld(t *testing.T) {
	s := plain(1)
	s.lanes = 3
	path := save(t, stream(base, 10000))
	o := s.options([]string{path, path, path})
	o.Depth, o.ByLane = 1, true
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := ingest.Open(ctx, o, make([]byte, ingest.RingBytes(o)))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	out, result := make(chan *stages.Block, 100), make(chan error)
	go func() { result <- r.Run(ctx, out, nil) }()
	frames := func(b *stages.Block) []byte { return slices.Concat(b.Work.Inputs[0].Frames[:]...) }
	var held []*stages.Block
	var copies [][]byte
	for number := range int64(20) {
		if len(held) == s.lanes {
			if !bytes.Equal(frames(held[0]), copies[0]) {
				t.Fatalf("block %d was overwritten while it was held", held[0].Work.Number)
			}
			held[0].Release()
			held, copies = held[1:], copies[1:]
		}
		b := <-out
		if held, copies = append(held, b), append(copies, frames(b)); b.Work.Number != number {
			t.Fatalf("block %d comes in place of %d", b.Work.Number, number)
		}
	}
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) || <-out != nil || r.Held() != s.lanes {
		t.Errorf("%v, with %d held", err, r.Held())
	}
}
