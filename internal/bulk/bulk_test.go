package bulk

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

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
	const payload, packet, packets = 7808, 7824, 1 << 14
	threads := runtime.GOMAXPROCS(0)
	src := Make[byte](threads * packets * packet)
	for _, pages := range []string{"huge", "small"} {
		arena, parts, err := shm.New(int64(threads) * packets * payload)
		if err != nil {
			b.Fatal(err)
		}
		ring, began := parts[0], time.Now()
		if pages == "huge" {
			Touch(ring)
		}
		run := func(move func(dst, src []byte)) {
			var group sync.WaitGroup
			for thread := range threads {
				group.Go(func() {
					for i := thread * packets; i < (thread+1)*packets; i++ {
						move(ring[i*payload:][:payload], src[i*packet+packet-payload:][:payload])
					}
					Fence()
				})
			}
			group.Wait()
		}
		run(Stream)
		rollup, _ := os.ReadFile("/proc/self/smaps_rollup")
		fmt.Printf("%s: touched %d bytes in %v; %q\n", pages, len(ring), time.Since(began),
			regexp.MustCompile(`(AnonHuge|ShmemPmd).*`).FindAll(rollup, -1))
		for _, name := range strings.Fields(`plain stream movsb movsb+kick@4 movsb+kick@4+dst nt nt+x2 nt+x4 nt+dst
			nt+kick@1 nt+kick@4 nt+kick@16 nt+kick@4+dst nt+x2+kick@4 nt+x4+kick@4 nt+t0@512 nt+t0@2048 nt+t1@1024
			nt+t1@4096+dst nt+t1@16384 nt+t2@2048 nt+t2@7824 nt+x2+t1@7824 nt+x4+t1@7824 nt+x4+t0@256 mov mov+x2 mov+x4
			mov+kick@4+dst mov+t0@1024 mov+t1@2048 mov+t1@7824 mov+x2+t1@7824`) {
			move, err := Method(name)
			switch {
			case name == "plain":
				move = func(dst, src []byte) { copy(dst, src) }
			case name == "stream":
				move = Stream
			case err != nil:
				continue
			}
			b.Run(pages+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(ring)))
				clear(ring[:payload])
				copy(src, randomBytes(packet, 1))
				for b.Loop() {
					run(move)
				}
				if !bytes.Equal(ring[:payload], src[packet-payload:packet]) {
					b.Error("the copy differs")
				}
			})
		}
		_ = arena.Close()
	}
}
