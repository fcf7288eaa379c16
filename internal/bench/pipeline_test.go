package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

// flawVariable tells a worker what to do wrong.
const flawVariable = "SKYLEDGER_TEST_FLAW"

// TestMain lets the test binary act as the worker.
func TestMain(m *testing.M) {
	if !worker.Invoked() {
		os.Exit(m.Run())
	}
	open := backends.Opener(cuda.Open)
	if err := worker.Serve(func(setup worker.Setup, memory []byte) (worker.Device, error) {
		d, err := open(setup, memory)
		return flawedDevice{d}, err
	}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type flawedDevice struct{ worker.Device }

func (d flawedDevice) Open(plan *kernels.Plan, maxBatch int) (kernels.Backend, error) {
	b, err := d.Device.Open(plan, maxBatch)
	return flawed{b, os.Getenv(flawVariable)}, err
}

type flawed struct {
	kernels.Backend
	flaw string
}

func (f flawed) Submit(b *kernels.Block) error {
	switch {
	case f.flaw == "idle":
		return nil
	case f.flaw == "late delays" && b.Number > 8:
		b.Delays[0].Stations[0].Seconds[0] += 1e-9
	case f.flaw == "beam delays":
		for _, cell := range b.Delays {
			clear(cell.Beams[0])
		}
	}
	return f.Backend.Submit(b)
}

func (f flawed) Wait() error {
	if f.flaw == "idle" {
		return nil
	}
	return f.Backend.Wait()
}

// twoLanes has 4 integrations of 2 steps.
func twoLanes() trial {
	return trial{duration: 40 * time.Millisecond,
		shape: Shape{Stations: 4, Subbands: 63, Channels: 8, Bits: 16, Beams: 3, Average: 4, Delays: true},
		Options: Options{Backend: "cpu", BeamStations: 3, Sets: []string{"correlator.integration=10ms",
			"block_duration=6ms", "stations.1.clock_offset=1ms", "stations.3.phase=1rad"}}}
}

func TestEveryWayOfRunningIsCheckedInEachLane(t *testing.T) {
	for name, change := range map[string]func(*trial){
		"memory": func(*trial) {},
		"rfi":    func(t *trial) { t.RFI, t.Sets = true, append(t.Sets, "rfi.false_alarm_rate=0.05") },
		"files":  func(t *trial) { t.Files = true },
	} {
		trial := twoLanes()
		change(&trial)
		run, err := trial.measure(t.Context())
		if c := run.Checked; err != nil || c.Visibilities != 2*2 || c.Beams != 2*2*3 || c.Error == 0 {
			t.Errorf("%s: %v, with %+v", name, err, c)
		}
		if want := int64(4 * 488 * (2*16 + 63*128)); run.InputBytes != want || len(run.Arrivals) != 4 {
			t.Errorf("%s: read %d bytes of %d, into %d integrations", name, run.InputBytes, want, len(run.Arrivals))
		}
	}
}

// Such an integration is one block, and large enough for the backend to divide it. The first and last lack spectra.
func TestMeansFromTheBackendAreChecked(t *testing.T) {
	trial := trial{duration: 90 * time.Millisecond,
		shape: Shape{Stations: 23, Subbands: 2, Channels: 128, Bits: 8, Beams: 1, Average: 4, Delays: true},
		Options: Options{Backend: "cpu", Files: true, Sets: []string{"correlator.integration=20ms"},
			Drills: map[int64][]kernels.Drill{2: {kernels.DrillCrash}}}}
	if run, err := trial.measure(t.Context()); err != nil || run.Checked.Visibilities != 3 || run.Checked.Beams < 3 {
		t.Errorf("%v, with %+v", err, run.Checked)
	}
}

func TestWrongProductsFailTheMeasurement(t *testing.T) {
	for flaw, want := range map[string]string{"idle": "is off by", "late delays": "is off by", "beam delays": "of beam"} {
		t.Setenv(flawVariable, flaw)
		for _, rfi := range []bool{false, true} {
			trial := twoLanes()
			trial.RFI = rfi
			if _, err := trial.measure(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s, with rfi %t: got %v", flaw, rfi, err)
			}
		}
	}
}

func TestTheCostOfAFaultIsStated(t *testing.T) {
	for retries, lost := range []int64{4 * 61 * 976, 0} {
		trial := twoLanes()
		trial.Drills = map[int64][]kernels.Drill{4: {kernels.DrillIllegalAddress}}
		trial.Sets = append(trial.Sets, fmt.Sprint("retries=", retries))
		run, err := trial.measure(t.Context())
		if c := run.Faults; err != nil || c.SamplesLost != lost || !(c.OutageSeconds > 0) ||
			run.Checked.Visibilities != 5+retries {
			t.Errorf("%d retries: %v, with %+v and %+v", retries, err, c, run.Checked)
		}
	}
}

// Over two seconds, a loop wraps, and passes from an even second to an odd one and back.
func TestALoopReadsAsItsFileDoes(t *testing.T) {
	const packets = 25000
	input := newLoops(t.TempDir(), Shape{Stations: 1, Subbands: 2, Bits: 8}, packets)
	if err := input.save(); err != nil {
		t.Fatal(err)
	}
	l := input.all[0]
	for _, open := range []func(string) (*recording.File, error){recording.Open, input.opener()} {
		f, err := open(l.path)
		if err != nil {
			t.Fatal(err)
		}
		for i := range int64(packets) {
			if p, err := f.Next(); err != nil || p.Index != origin()+i*lofar.PacketSamples ||
				!bytes.Equal(p.Payload, l.payload(i)) {
				t.Fatalf("packet %d has index %d: %v", i, p.Index-origin(), err)
			}
		}
		if _, err := f.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("after the last packet: %v", err)
		}
		f.Close()
	}
}

// BenchmarkHost is the pipeline with a backend that does nothing. Short integrations keep the ring small, and with
// 8 channels they bring as many visibilities for each GB as 1 s of 64 channels does.
func BenchmarkHost(b *testing.B) {
	b.Setenv(flawVariable, "idle")
	trial := trial{duration: time.Second,
		shape: Shape{Stations: 76, Subbands: 122, Channels: 8, Bits: 8, Delays: true},
		Options: Options{Backend: "cpu",
			Sets: []string{"correlator.integration=125ms", "queue_depth=2", "input.reorder_window=10ms"}}}
	var gigabytes, seconds, processor float64
	for b.Loop() {
		run, err := trial.measure(b.Context())
		if run.Seconds == 0 { // otherwise only the check has failed, as it must
			b.Fatal(err)
		}
		gigabytes, seconds, processor = gigabytes+float64(run.InputBytes)/1e9, seconds+run.Seconds, processor+run.CPUSeconds
	}
	b.ReportMetric(gigabytes/seconds, "GB/s")
	b.ReportMetric(processor/gigabytes, "processor-s/GB")
}
