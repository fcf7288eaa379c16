package timeguard_test

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

func run(from, to int64) (numbers []int64) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func TestStampsAreJudgedByTheirFollowers(t *testing.T) {
	const maxGap, far = 1000, 1 << 30 // in packets
	type (
		parts = [][]int64
		odd   = map[int]string // by position in the stream
	)
	for name, c := range map[string]struct {
		window int64
		stream parts
		want   odd
	}{
		"one packet":            {4, parts{{7}}, odd{}},
		"wild first":            {4, parts{{far}, run(0, 50)}, odd{0: "wild"}},
		"early first":           {4, parts{{-far}, run(0, 50)}, odd{0: "wild"}},
		"wild second":           {4, parts{{0, far, 2}}, odd{1: "wild"}},
		"wild last":             {4, parts{run(0, 50), {far}}, odd{50: "wild"}},
		"burst last":            {4, parts{run(0, 50), run(far, far+3)}, odd{50: "wild", 51: "wild", 52: "wild"}},
		"burst behind":          {4, parts{run(0, 9), {-far, 1 - far}, run(11, 60)}, odd{9: "wild", 10: "wild"}},
		"burst within max gap":  {4, parts{run(0, 9), {500, 501}, run(11, 60)}, odd{9: "wild", 10: "wild"}},
		"ahead, within max gap": {4, parts{run(0, 9), {500}, run(10, 60)}, odd{9: "wild"}},
		"just past the window":  {100, parts{run(0, 9), {112}, run(10, 200)}, odd{9: "wild"}},
		"in another's place":    {0, parts{run(0, 9), {12}, run(10, 60)}, odd{9: "wild"}},
		"swap, with no window":  {0, parts{run(0, 9), {10, 9}, run(11, 60)}, odd{10: "late"}},
		"loss, with no window":  {0, parts{{0, 2, 4, 9}}, odd{}},
		"the window's edge":     {4, parts{run(2, 7), {2, 1}, run(7, 50)}, odd{5: "reordered", 6: "late"}},
		"stragglers at a gap":   {4, parts{run(0, 9), {500, 9, 10}, run(501, 560)}, odd{10: "late", 11: "late"}},
		"swap after a gap":      {4, parts{run(0, 9), {502, 500}, run(503, 560)}, odd{10: "reordered"}},
		"jump":                  {4, parts{run(0, 50), run(far, far+8)}, odd{50: "jump"}},
		"jump back": {4, parts{run(0, 50), run(-far, 8-far)}, odd{
			50: "latejump", 51: "late", 52: "late", 53: "late", 54: "late", 55: "late", 56: "late", 57: "late",
		}},
	} {
		guard := timeguard.New(timeguard.Limits{Packet: 16, Window: c.window * 16, MaxGap: maxGap * 16})
		stream, got, position := slices.Concat(c.stream...), odd{}, 0
		drain := func() {
			for v, ok := guard.Pop(); ok; v, ok = guard.Pop() {
				if binary.LittleEndian.Uint64(v.Payload) != uint64(position) {
					t.Errorf("%s: packet %d lost its payload while it waited", name, position)
				}
				word := []string{"", "reordered", "late", "wild"}[v.Ruling]
				if v.Jump != 0 {
					word += "jump"
				}
				if word != "" {
					got[position] = word
				}
				position++
			}
		}
		payload := make([]byte, 8)
		for i, number := range stream {
			binary.LittleEndian.PutUint64(payload, uint64(i))
			guard.Push(format.Packet{Index: (2*far + number) * 16, Payload: payload})
			drain()
		}
		guard.End()
		drain()
		if position != len(stream) || !maps.Equal(got, c.want) {
			t.Errorf("%s: %d verdicts of %d: %v, want %v", name, position, len(stream), got, c.want)
		}
	}
}
