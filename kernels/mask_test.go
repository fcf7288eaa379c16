package kernels_test

import (
	"math/rand/v2"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

func TestMaskBehavesAsAListOfBooleans(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 63, 64, 65, 128, 300} {
		masks := [2]kernels.Mask{kernels.NewMask(n), kernels.NewMask(n)}
		models := [2][]bool{make([]bool, n), make([]bool, n)}
		for step := range 400 {
			mask, model := masks[step%2], models[step%2]
			from, to, set := random.IntN(n+1), random.IntN(n+1), random.IntN(2) == 0
			if set {
				mask.Set(from, to)
			} else {
				mask.Clear(from, to)
			}
			count, both := 0, 0
			for i := range model {
				if from <= i && i < to {
					model[i] = set
				}
				if mask.Has(i) != model[i] {
					t.Fatalf("%d bits: bit %d is wrong after making [%d, %d) %v", n, i, from, to, set)
				}
				if model[i] {
					count++
				}
				if models[0][i] && models[1][i] {
					both++
				}
			}
			if mask.Count() != count || masks[0].CountBoth(masks[1]) != both {
				t.Fatalf("%d bits: counts %d and %d, want %d and %d",
					n, mask.Count(), masks[0].CountBoth(masks[1]), count, both)
			}
		}
	}
}
