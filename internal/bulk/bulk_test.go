package bulk

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/skyledger/skyledger/internal/shm"
)

func randomBytes(n int, seed byte) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func TestStreamIsCopyAtAnyAlignmentAndLength(t *testing.T) {
	src := randomBytes(400, 1)
	for offset := range 65 {
		for _, n := range []int{0, 1, 63, 64, 65, 128, 200, 400} {
			got, want := randomBytes(512, 2), randomBytes(512, 2)
			Stream(got[offset:][:300], src[:n][min(offset%7, n):])
			Fence()
			if copy(want[offset:][:300], src[:n][min(offset%7, n):]); !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at offset %d differ", n, offset)
			}
		}
	}
}

func TestSumsHaveTheBitsOfPlainLoops(t *testing.T) {
	const room, by = 40, 1.0 / 3051
	random := rand.New(rand.NewPCG(1, 2))
	for n := range room {
		narrow, wide := make([]float32, room), make([]float64, room)
		for i := range room {
			narrow[i], wide[i] = float32(random.NormFloat64()*1e6), random.NormFloat64()*1e7
		}
		got32, got64, gotSum := make([]float32, room), make([]float32, room), slices.Clone(wide)
		want32, want64, wantSum := make([]float32, room), make([]float32, room), slices.Clone(wide)
		Scale(got32[:n], narrow, by)
		Scale(got64[:n], wide, by)
		Add(gotSum[:n], narrow)
		for i := range n {
			want32[i], want64[i] = float32(float64(narrow[i])*by), float32(wide[i]*by)
			wantSum[i] += float64(narrow[i])
		}
		if !slices.Equal(got32, want32) || !slices.Equal(got64, want64) || !slices.Equal(gotSum, wantSum) {
			t.Fatalf("%d values differ", n)
		}
	}
}

func TestTouchChangesNothing(t *testing.T) {
	got := randomBytes(17<<20, 3)
	want := bytes.Clone(got)
	if Touch(got[5:]); !bytes.Equal(got, want) {
		t.Error("the memory changed")
	}
}

// BenchmarkPayloads copies LOFAR's payloads into shared memory on all cores: the ceiling of a replay.
func BenchmarkPayloads(b *testing.B) {
	const payload, packet, packets = 7808, 7824, 1 << 15
	threads := runtime.GOMAXPROCS(0)
	arena, parts, err := shm.New(int64(threads) * packets * payload)
	if err != nil {
		b.Fatal(err)
	}
	defer arena.Close()
	ring, src := parts[0], Make[byte](threads*packets*packet)
	Touch(ring)
	for _, way := range []struct {
		name string
		move func(dst, src []byte)
	}{{"plain", func(dst, src []byte) { copy(dst, src) }}, {"stream", Stream}} {
		b.Run(way.name, func(b *testing.B) {
			b.SetBytes(int64(len(ring)))
			for b.Loop() {
				var group sync.WaitGroup
				for thread := range threads {
					group.Go(func() {
						for i := thread * packets; i < (thread+1)*packets; i++ {
							way.move(ring[i*payload:][:payload], src[i*packet+packet-payload:][:payload])
						}
						Fence()
					})
				}
				group.Wait()
			}
		})
	}
}
