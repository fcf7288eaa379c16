package kernels_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
)

// observe packs a 16-bit signal of one subband into a block whose spectra, from spectrum 0, are all valid.
func observe(
	t *testing.T, stations, pols int, bank kernels.FilterBank, signal func(station, pol int, n int64) complex128,
) (*kernels.Plan, *kernels.Block) {
	t.Helper()
	p := &kernels.Plan{
		Stations: stations, Format: kernels.Format{Bits: 16, Pols: pols, FrameSamples: 4}, Correlator: bank,
		Lanes:     []kernels.Lane{{FrameSlots: 1, Slots: slices.Repeat([][]int{{0}}, stations)}},
		MaxFrames: ((bank.MaxSpectra+bank.Taps-1)*bank.Channels + 3) / 4,
	}
	b := &kernels.Block{
		Correlate: kernels.Spectra{Count: bank.MaxSpectra}, Visibilities: make([]float32, p.VisibilityFloats()),
	}
	for station := range stations {
		in := kernels.Input{First: bank.WindowStart(0)}
		for n := range int64(4 * p.MaxFrames) {
			for pol := range pols {
				x := signal(station, pol, in.First+n)
				for _, part := range []float64{real(x), imag(x)} {
					in.Frames[0] = binary.LittleEndian.AppendUint16(in.Frames[0], uint16(int16(math.Round(part))))
				}
			}
		}
		valid := kernels.NewMask(bank.MaxSpectra)
		valid.Set(0, bank.MaxSpectra)
		b.Inputs, b.Correlate.Valid = append(b.Inputs, in), append(b.Correlate.Valid, valid)
	}
	return p, b
}

func reference(t *testing.T, p *kernels.Plan, b *kernels.Block) []complex128 {
	t.Helper()
	if err := p.Validate(); err != nil {
		t.Fatal(err)
	}
	if err := p.Check(b); err != nil {
		t.Fatal(err)
	}
	return kernels.Reference(p, b)
}

// noise is a repeatable sample with whole components from -100 to 100.
func noise(station, pol int, n int64) complex128 {
	random := rand.New(rand.NewPCG(uint64(2*station+pol), uint64(n)))
	return complex(float64(random.IntN(201)-100), float64(random.IntN(201)-100))
}

func TestWhiteNoiseKeepsItsPowerInEveryChannel(t *testing.T) {
	const spectra, power = 4000, 2 * (201*201 - 1) / 12.0
	for _, bank := range []kernels.FilterBank{
		{Channels: 1, Taps: 1}, {Channels: 8, Taps: 1}, {Channels: 16, Taps: 16},
	} {
		bank.MaxSpectra = spectra
		p, b := observe(t, 1, 1, bank, noise)
		for c, sum := range reference(t, p, b) {
			// The mean of 4000 powers scatters by 1.6%; this is five times that.
			if ratio := real(sum) / spectra / power; math.Abs(ratio-1) > 0.08 {
				t.Errorf("%+v: channel %d has %.3f of the input's power", bank, c, ratio)
			}
		}
	}
}

func TestAToneLandsInItsChannel(t *testing.T) {
	const channels = 16
	for _, taps := range []int{1, 16} {
		for want := range channels {
			p, b := observe(t, 1, 1, kernels.FilterBank{Channels: channels, Taps: taps, MaxSpectra: 2},
				func(_, _ int, n int64) complex128 {
					return cmplx.Rect(30000, 2*math.Pi*float64(want-channels/2)/channels*float64(n))
				})
			sums := reference(t, p, b)
			for c, sum := range sums {
				// The filter's stop band is designed for 91 dB, and rounding the tone to 16 bits leaves less.
				if c != want && !(real(sum) < 1e-9*real(sums[want])) {
					t.Errorf("%d taps: channel %d has %g of a tone with %g in channel %d",
						taps, c, sum, sums[want], want)
				}
			}
		}
	}
}

func TestTheLowerStationIsConjugatedAndNamedFirst(t *testing.T) {
	x := [][]complex128{{1, 2i}, {3i, 5}, {7, -11i}}
	p, b := observe(t, 3, 2, kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: 1},
		func(station, pol int, _ int64) complex128 { return x[station][pol] })
	want := []complex128{
		1, 2i, -2i, 4, // 0-0: XX, XY, YX, YY
		3i, 5, 6, -10i, // 0-1
		9, -15i, 15i, 25, // 1-1
		7, -11i, -14i, -22, // 0-2
		-21i, -33, 35, -55i, // 1-2
		49, -77i, 77i, 121, // 2-2
	}
	if got := reference(t, p, b); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestReferenceIsADirectDFTOverSpectraValidAtBothStations(t *testing.T) {
	const channels, taps, spectra = 8, 5, 6
	bank := kernels.FilterBank{Channels: channels, Taps: taps, MaxSpectra: spectra}
	p, b := observe(t, 2, 1, bank, noise)
	b.Correlate.Valid[0].Clear(1, 2)
	b.Correlate.Valid[1].Clear(4, 6)
	dft := func(station, m, c int) (x complex128) {
		for j, h := range bank.Prototype() {
			n := int64(m*channels - (taps-1)*channels/2 + j)
			x += noise(station, 0, n) * cmplx.Rect(h, -2*math.Pi*float64((c-channels/2)*j)/channels)
		}
		return x
	}
	got := reference(t, p, b)
	for baseline, pair := range []struct {
		a, b  int
		valid []int
	}{{0, 0, []int{0, 2, 3, 4, 5}}, {0, 1, []int{0, 2, 3}}, {1, 1, []int{0, 1, 2, 3}}} {
		for c := range channels {
			var want complex128
			for _, m := range pair.valid {
				want += cmplx.Conj(dft(pair.a, m, c)) * dft(pair.b, m, c)
			}
			// Both are float64, and differ in the order of their sums.
			if v := got[baseline*channels+c]; !(cmplx.Abs(v-want) < 1e-12*cmplx.Abs(want)) {
				t.Errorf("baseline %d, channel %d: got %v, want %v", baseline, c, v, want)
			}
		}
	}
}

func TestSamplesDecodeToPlainIntegers(t *testing.T) {
	for _, c := range []struct {
		bits int
		wire []byte
		x, y complex128
	}{
		{4, []byte{0x87, 0x2f}, 7 - 8i, -1 + 2i},
		{8, []byte{0x7f, 0x80, 0xff, 2}, 127 - 128i, -1 + 2i},
		{16, []byte{0xff, 0x7f, 0, 0x80, 0xff, 0xff, 2, 1}, 32767 - 32768i, -1 + 258i},
	} {
		p, b := observe(t, 1, 2, kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: 1}, noise)
		p.Format.Bits, p.MaxFrames = c.bits, 2
		p.Lanes[0] = kernels.Lane{FrameSlots: 2, Slots: [][]int{{1}}}
		// Sample 0 is the third of slot 1, in the frame that starts the second run.
		size := p.FrameBytes(0)
		b.Inputs[0] = kernels.Input{First: -6, Frames: [2][]byte{make([]byte, size), make([]byte, size)}}
		copy(b.Inputs[0].Frames[1][(4+2)*len(c.wire):], c.wire)
		want := []complex128{cmplx.Conj(c.x) * c.x, cmplx.Conj(c.x) * c.y, cmplx.Conj(c.y) * c.x, cmplx.Conj(c.y) * c.y}
		if got := reference(t, p, b); !slices.Equal(got, want) {
			t.Errorf("%d bits: got %v, want %v", c.bits, got, want)
		}
	}
}

func TestReferenceMatchesNumpyOnARealRecording(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile(testenv.Shared(t, "data/lofar/IE613_udp_16130."+name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var expected struct {
		Channels, Taps int
		Spectra        int                        `json:"valid_spectra"`
		Beamlets       map[string][][4][2]float64 // [channel][product][re, im]
	}
	if err := json.Unmarshal(read("expected.json"), &expected); err != nil || len(expected.Beamlets) == 0 {
		t.Fatalf("no expected beamlets: %v", err)
	}
	const headerBytes, packetBytes, beamlets, packets = 16, 7824, 122, 256
	var in kernels.Input
	for packet := range slices.Chunk(read("2022-06-29T013000.raw"), packetBytes) {
		in.Frames[0] = append(in.Frames[0], packet[headerBytes:]...)
	}
	bank := kernels.FilterBank{
		Channels: expected.Channels, Taps: expected.Taps, MaxSpectra: packets * 16 / expected.Channels,
	}
	valid := kernels.NewMask(bank.MaxSpectra)
	for m := range bank.MaxSpectra {
		if start := int(bank.WindowStart(int64(m))); start >= 0 && start+bank.Window() <= packets*16 {
			valid.Set(m, m+1)
		}
	}
	if valid.Count() != expected.Spectra {
		t.Fatalf("%d valid spectra, want %d", valid.Count(), expected.Spectra)
	}
	for name, want := range expected.Beamlets {
		slot, err := strconv.Atoi(name)
		if err != nil {
			t.Fatal(err)
		}
		p := &kernels.Plan{
			Stations: 1, Format: kernels.Format{Bits: 8, Pols: 2, FrameSamples: 16}, Correlator: bank,
			Lanes: []kernels.Lane{{FrameSlots: beamlets, Slots: [][]int{{slot}}}}, MaxFrames: packets,
		}
		for i, sum := range reference(t, p, &kernels.Block{
			Inputs: []kernels.Input{in}, Visibilities: make([]float32, p.VisibilityFloats()),
			Correlate: kernels.Spectra{Count: bank.MaxSpectra, Valid: []kernels.Mask{valid}},
		}) {
			got, w := sum/complex(float64(expected.Spectra), 0), complex(want[i/4][i%4][0], want[i/4][i%4][1])
			// The file has seven significant digits.
			if !(cmplx.Abs(got-w) <= 1e-6*cmplx.Abs(w)) {
				t.Fatalf("beamlet %d, channel %d, product %d: got %v, want %v", slot, i/4, i%4, got, w)
			}
		}
	}
}
