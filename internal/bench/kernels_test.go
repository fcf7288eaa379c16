package bench

import (
	"errors"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

func TestSpotCheckPassesTheReferenceAndCatchesAWrongSign(t *testing.T) {
	for _, stations := range []int{2, 7} {
		shape := randomblock.Shape{Stations: stations, Channels: 4, Spectra: 20, Subbands: []int{3}}
		plan, err := randomblock.Plan(shape, 1)
		if err != nil {
			t.Fatal(err)
		}
		block := randomblock.Block(plan, randomblock.Options{Seed: 1}, randomblock.Heap)
		for _, sign := range []float64{1, -1} {
			for i, sum := range kernels.Reference(plan, block) {
				block.Visibilities[2*i], block.Visibilities[2*i+1] = float32(real(sum)), float32(sign*imag(sum))
			}
			if _, err := spotCheck(plan, block, backends.CPUTolerance); (err == nil) != (sign > 0) {
				t.Errorf("%d stations, imaginary parts times %v: got %v", stations, sign, err)
			}
		}
	}
}

func TestSpotCheckPassesTheReferenceAndCatchesBeamsOrDelaysOfTheWrongSign(t *testing.T) {
	plan, err := Shape{Stations: 5, Subbands: 2, Channels: 4, Bits: 8, Beams: 6, Average: 4, Delays: true}.plan(20)
	if err != nil {
		t.Fatal(err)
	}
	block := randomblock.Block(plan, randomblock.Options{Seed: 1}, randomblock.Heap)
	for i, sum := range kernels.Reference(plan, block) {
		block.Visibilities[2*i], block.Visibilities[2*i+1] = float32(real(sum)), float32(imag(sum))
	}
	for i, power := range kernels.ReferenceBeams(plan, block) {
		block.Beams[i] = float32(power)
	}
	if _, err := spotCheck(plan, block, backends.CPUTolerance); err != nil {
		t.Fatal(err)
	}
	cell := block.Delays[0]
	for want, delay := range map[string]*float64{"beam 2": &cell.Beams[0][5*5+1], "baseline": &cell.Stations[4].Seconds[0]} {
		*delay = -*delay
		if _, err := spotCheck(plan, block, backends.CPUTolerance); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
		*delay = -*delay
	}
}

func TestWithoutADriverOnlyAutoFallsBackOnTheCPU(t *testing.T) {
	none := func() (*cuda.Driver, error) { return nil, cuda.ErrNoDriver }
	o := Options{Backend: "auto", Stations: []int{1}, Channels: 1, Bits: 4, Kernels: true, Spectra: 9, Repeats: 1}
	r, err := Run(t.Context(), o, none)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil || !strings.Contains(text.String(), "Backend cpu") {
		t.Errorf("%v in %s", err, &text)
	}
	o.Backend = "cuda"
	if _, err := Run(t.Context(), o, none); !errors.As(err, new(*kernels.Fault)) {
		t.Errorf("got %v, want a fault", err)
	}
}
