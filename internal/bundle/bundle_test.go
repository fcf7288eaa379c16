package bundle

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/quick"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

func example(t testing.TB, seed uint64) (*kernels.Plan, *kernels.Block) {
	t.Helper()
	shape := randomblock.Shape{Stations: 3, Channels: 2, Taps: 2, Spectra: 9, Bits: 4, Subbands: []int{1, 2}}
	plan, err := randomblock.Plan(shape, seed)
	if err != nil {
		t.Fatal(err)
	}
	o := randomblock.Options{Seed: seed, Number: int64(seed), Lane: int(seed % 2), Flagged: true, Dead: []int{1}}
	return plan, randomblock.Block(plan, o, randomblock.Heap)
}

// encoded is a bundle whose header has passed through edit, and has the right checksum.
func encoded(t testing.TB, plan *kernels.Plan, block *kernels.Block, edit *strings.Replacer) []byte {
	t.Helper()
	start, err := (&Header{Plan: plan}).encode(block)
	var file bytes.Buffer
	if err == nil {
		err = write(&file, wrap([]byte(edit.Replace(string(start[prefixBytes:len(start)-4])))), block)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(file []byte) (*Header, *kernels.Block, error) {
	r := bytes.NewReader(file)
	h, err := ReadHeader(r)
	if err != nil {
		return nil, nil, err
	}
	if h.FrameBytes() > 1<<20 || h.Plan.ResultFloats() > 1<<20 {
		return nil, nil, os.ErrInvalid // as the engine refuses more than it has
	}
	memory := make([]byte, h.FrameBytes())
	block, err := h.Place(memory, make([]float32, h.Plan.ResultFloats()))
	if err != nil {
		return nil, nil, err
	}
	return h, &block, ReadFrames(r, memory)
}

func TestASavedBlockGivesTheSameSums(t *testing.T) {
	for seed := range uint64(10) {
		plan, block := example(t, seed)
		store := &Store{Dir: filepath.Join(t.TempDir(), "bundles"), LimitBytes: 1e6, Plan: plan}
		event := store.Save(block, kernels.Info{Device: "card"}, flagging.Fault{Code: 719})
		name := fmt.Sprintf("block-%d.bundle", seed)
		file, err := os.ReadFile(filepath.Join(store.Dir, name))
		if err != nil || !Is(filepath.Join(store.Dir, name)) || !strings.Contains(event.Message, "bundles/"+name) {
			t.Fatalf("%v; %+v", err, event)
		}
		h, got, err := read(file)
		if err != nil {
			t.Fatal(err)
		}
		if h.Fault.Code != 719 || h.Info.Device != "card" ||
			!slices.Equal(kernels.Reference(h.Plan, got), kernels.Reference(plan, block)) {
			t.Errorf("seed %d: read another block: %+v", seed, h)
		}
	}
}

// The file was written before plans had packings or flagging.
func TestTheFirstReleasesBundleOpensAndIsWrittenAlike(t *testing.T) {
	file, err := os.ReadFile("testdata/first-release.bundle")
	if err != nil {
		t.Fatal(err)
	}
	h, got, err := read(file)
	if err != nil {
		t.Fatal(err)
	}
	const want = 0.0004540144194153288 // as that release computed it
	if sums := kernels.Reference(h.Plan, got); math.Abs(real(sums[len(sums)-1])/want-1) > 1e-12 {
		t.Errorf("its last sum is %v, want %v", sums[len(sums)-1], want)
	}
	if start, err := h.encode(got); err != nil || !bytes.HasPrefix(file, start) {
		t.Errorf("its header changed, so that release would refuse it: %v\n%s", err, start)
	}
}

// This fails if a plan or a block gains a field that JSON cannot carry, such as a complex or an unexported one.
func TestEveryFieldOfAPlanAndABlockIsCarried(t *testing.T) {
	var visit func(path string, kind reflect.Type)
	visit = func(path string, kind reflect.Type) {
		switch kind.Kind() {
		case reflect.Struct:
			for field := range kind.Fields() {
				if !field.IsExported() || field.Tag.Get("json") == "-" {
					t.Errorf("%s.%s is left out", path, field.Name)
				}
				visit(path+"."+field.Name, field.Type)
			}
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			visit(path, kind.Elem())
		case reflect.Complex64, reflect.Complex128, reflect.Interface, reflect.Func, reflect.Chan:
			t.Errorf("JSON cannot carry %s, a %v", path, kind)
		default:
		}
	}
	visit("Plan", reflect.TypeFor[kernels.Plan]())
	visit("Block", reflect.TypeFor[kernels.Block]())
}

func TestDelaysKeepEveryBit(t *testing.T) {
	plan, block := example(t, 1)
	plan.MaxCells, plan.SampleRateHz = 1, 1
	plan.Lanes[0].CentresHz, plan.Lanes[1].CentresHz = []float64{1}, []float64{1, 2}
	err := quick.Check(func(seconds [3]float64) bool {
		block.Delays = []kernels.DelayCell{{To: 1000, Stations: []kernels.Delay{{Seconds: seconds}, {}, {}}}}
		_, got, err := read(encoded(t, plan, block, strings.NewReplacer()))
		return err == nil && reflect.DeepEqual(got.Delays, block.Delays)
	}, &quick.Config{MaxCount: 20, Rand: rand.New(rand.NewSource(1))})
	if err != nil {
		t.Error(err)
	}
}

func TestBundlesStayWithinTheirLimit(t *testing.T) {
	plan, block := example(t, 1)
	store := &Store{Dir: t.TempDir(), LimitBytes: 5000, Plan: plan}
	var last flagging.Event
	for block.Number = range 10 {
		last = store.Save(block, kernels.Info{}, flagging.Fault{})
	}
	entries, _ := os.ReadDir(store.Dir)
	total := int64(0)
	for _, entry := range entries {
		stat, err := entry.Info()
		if err != nil {
			t.Fatal(err)
		}
		total += stat.Size()
	}
	if total == 0 || total > store.LimitBytes || last.Kind != "bundle_not_saved" || !strings.Contains(last.Message, "MB") {
		t.Errorf("%d bytes in %v; %+v", total, entries, last)
	}
}

func TestDamageNeverPassesForAnotherBlock(t *testing.T) {
	plan, block := example(t, 1)
	file := encoded(t, plan, block, strings.NewReplacer())
	_, want, err := read(file)
	if err != nil {
		t.Fatal(err)
	}
	for i := range file {
		if _, _, err := read(file[:i]); err == nil {
			t.Errorf("took the first %d of %d bytes", i, len(file))
		}
		damaged := slices.Clone(file)
		damaged[i] ^= 1 << (i % 8)
		// A few bits of a zstd frame mean nothing.
		if _, got, err := read(damaged); err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("a flipped bit in byte %d changed the block", i)
		}
	}
	if _, _, err := read(append(file, 0)); err == nil {
		t.Error("took a byte past the end")
	}
}

func TestAnAbsurdHeaderIsRefusedWithItsCause(t *testing.T) {
	plan, block := example(t, 1)
	for _, c := range [][3]string{
		{`"Stations":3`, `"Stations":99999`, "99999 stations"},
		{`"MaxSpectra":9`, fmt.Sprint(`"MaxSpectra":`, math.MaxInt64), "spectra"},
		{`"Lane":1`, `"Lane":7`, "lane 7"},
		{`"Count":9`, `"Count":-4`, "-4 spectra"},
		{`"Runs":[[`, `"Runs":[[-`, "station 0 brings -"},
		{`"Runs":[`, `"Runs":[[1,1],`, "3 stations"},
		{`"Lane":1`, `"Lane":1,"Novelty":1`, "Novelty"},
	} {
		_, _, err := read(encoded(t, plan, block, strings.NewReplacer(c[0], c[1])))
		if !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%s: got %v, want %q", c[1], err, c[2])
		}
	}
}

// The header is given its checksum, which a fuzzer could not find.
func FuzzRead(f *testing.F) {
	plan, block := example(f, 1)
	file := encoded(f, plan, block, strings.NewReplacer())
	end := prefixBytes + int(binary.LittleEndian.Uint32(file[prefixBytes-4:]))
	f.Add(file[prefixBytes:end], file[end+4:])
	f.Fuzz(func(t *testing.T, header, frames []byte) {
		_, _ = ReadHeader(bytes.NewReader(slices.Concat([]byte(magic), frames)))
		h, block, err := read(append(wrap(header), frames...))
		if err != nil {
			return
		}
		if _, _, err := read(encoded(t, h.Plan, block, strings.NewReplacer())); err != nil {
			t.Errorf("what was read cannot be saved and read again: %v", err)
		}
	})
}
