package bench

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/engine"
)

// PipelineRun is the speed of a whole replay.
type PipelineRun struct {
	Shape
	BeamStations int     `json:"beam_stations,omitempty"`
	DataSeconds  float64 `json:"data_seconds"`
	Seconds      float64 `json:"seconds"`     // from reading the first packet to closing the last product
	CPUSeconds   float64 `json:"cpu_seconds"` // of this process and the workers
	InputBytes   int64   `json:"input_bytes"`
	InputGBps    float64 `json:"input_gb_per_s"`
	RealTime     float64 `json:"times_real_time"`
	Steady       float64 `json:"steady_times_real_time,omitempty"` // from the first whole integration to the last
	BeamTOPS     float64 `json:"beam_tops,omitempty"`              // the beamformer's work, over the time of everything
	Includes     string  `json:"includes"`

	RFIShare float64 `json:"rfi_share,omitempty"` // of the samples

	Budget    string `json:"budget"`
	PeakBytes int64  `json:"peak_memory_bytes"` // of all processes, with the loop
	HugeBytes int64  `json:"huge_page_bytes"`   // of this process, at the start
	LoopBytes int64  `json:"loop_bytes"`

	Stages    Stages     `json:"stage_seconds"`
	Outside   Outside    `json:"untimed_seconds"`
	Processor Processor  `json:"processor_seconds"`
	Arrivals  []float64  `json:"integration_arrival_seconds"`
	Checked   Checked    `json:"checked"`
	Faults    *FaultCost `json:"faults,omitempty"`
	Failure   string     `json:"failure,omitempty"` // of the checks: the figures then do not count

	backend, device string
}

// Stages is where the timed seconds went. The three stages run side by side.
type Stages struct {
	IngestReading float64 `json:"ingest_reading"`
	IngestSealing float64 `json:"ingest_sealing"`
	IngestWaiting float64 `json:"ingest_waiting"`
	BackendBusy   float64 `json:"backend_busy"` // it had a block, if only to wait for a result buffer
	BackendIdle   float64 `json:"backend_idle"`
	OutputSumming float64 `json:"output_summing"`
	OutputStoring float64 `json:"output_storing"`
	OutputWaiting float64 `json:"output_waiting"`
}

// Outside is the seconds before and after the timed ones.
type Outside struct {
	Input    float64 `json:"input"`    // to make it
	Startup  float64 `json:"startup"`  // of the replay, with the next two
	Touching float64 `json:"touching"` // shared memory
	Workers  float64 `json:"workers"`
	Shutdown float64 `json:"shutdown"`
}

// FaultCost is what the injected faults cost.
type FaultCost struct {
	Faults        []report.Fault `json:"faults"`
	OutageSeconds float64        `json:"outage_s"`
	DelaySeconds  float64        `json:"delay_s"` // the longest wait between two integrations, less the median one
	BlocksRetried int64          `json:"blocks_retried"`
	SamplesLost   int64          `json:"samples_lost"`
}

func newFaultCost(summary *report.Report, lost int64, arrivals []float64) *FaultCost {
	c := &FaultCost{Faults: summary.Faults, BlocksRetried: summary.Blocks.Retried, SamplesLost: lost}
	for _, fault := range summary.Faults {
		c.OutageSeconds += fault.OutageSeconds
	}
	if waits := waits(arrivals); len(waits) > 0 {
		c.DelaySeconds = waits[len(waits)-1] - waits[(len(waits)-1)/2]
	}
	return c
}

// waits is the times between arrivals, shortest first.
func waits(arrivals []float64) (list []float64) {
	for i := 1; i < len(arrivals); i++ {
		list = append(list, arrivals[i]-arrivals[i-1])
	}
	slices.Sort(list)
	return list
}

// setTimes is given how long opening and running took. Ingest reads its first packets in the opening, so that
// part counts as timed.
func (r *PipelineRun) setTimes(t engine.Times, opening, running time.Duration) {
	in, out := t.Ingest, t.Output
	flowing := out.Waiting + out.Summing + out.Storing + t.Ledger
	r.Seconds = (in.Opening + flowing).Seconds()
	r.CPUSeconds = r.Processor.User + r.Processor.System + r.Processor.Workers
	r.InputGBps, r.RealTime = float64(r.InputBytes)/r.Seconds/1e9, r.DataSeconds/r.Seconds
	r.Stages = Stages{
		IngestReading: (in.Opening + in.Reading).Seconds(), IngestSealing: in.Sealing.Seconds(),
		IngestWaiting: in.Waiting.Seconds(), BackendBusy: in.Held.Seconds(), BackendIdle: r.Seconds - in.Held.Seconds(),
		OutputSumming: out.Summing.Seconds(), OutputStoring: (out.Storing + t.Ledger).Seconds(),
		OutputWaiting: out.Waiting.Seconds(),
	}
	r.Outside.Startup, r.Outside.Shutdown = (opening - in.Opening).Seconds(), (running - flowing).Seconds()
	r.Outside.Touching, r.Outside.Workers = t.Touching.Seconds(), t.Workers.Seconds()
}

func gib(bytes int64) float64 { return float64(bytes) / (1 << 30) }

// writeDetails prints what the table leaves out, in lines with a tab after their names.
func (r *PipelineRun) writeDetails(w io.Writer) {
	s, o, p := r.Stages, r.Outside, r.Processor
	fmt.Fprintf(w, "\n%v, %.2f s:\n", r.Shape, r.DataSeconds)
	fmt.Fprintf(w, "  budget\t%s\n", r.Budget)
	fmt.Fprintf(w, "  memory\t%.2f GiB at the peak in all processes, with %.2f GiB of input; %.2f GiB in huge pages\n",
		gib(r.PeakBytes), gib(r.LoopBytes), gib(r.HugeBytes))
	fmt.Fprintf(w, "  untimed\tmaking input %.2f s, start-up %.2f s (first touch %.2f, workers %.2f), shutdown %.2f s\n",
		o.Input, o.Startup, o.Touching, o.Workers, o.Shutdown)
	fmt.Fprintf(w, "  ingest\treading %.2f s (%.3g GB/s), sealing %.2f s, waiting %.2f s\n",
		s.IngestReading, float64(r.InputBytes)/s.IngestReading/1e9, s.IngestSealing, s.IngestWaiting)
	fmt.Fprintf(w, "  backend\tbusy %.2f s, idle %.2f s\n", s.BackendBusy, s.BackendIdle)
	fmt.Fprintf(w, "  output\tsumming %.2f s, storing %.2f s, waiting %.2f s\n", s.OutputSumming, s.OutputStoring, s.OutputWaiting)
	fmt.Fprintf(w, "  processor\tmain %.2f s user and %.2f s system, workers %.2f s; %.3g s for each GB\n",
		p.User, p.System, p.Workers, r.CPUSeconds/float64(r.InputBytes)*1e9)
	if waits := waits(r.Arrivals); len(waits) > 0 {
		fmt.Fprintf(w, "  integrations\tthe first after %.3f s, then %.3f to %.3f s apart, median %.3f s\n",
			r.Arrivals[0], waits[0], waits[len(waits)-1], waits[(len(waits)-1)/2])
	}
	if r.Steady > 0 {
		fmt.Fprintf(w, "  steady\t%.3g x real time, from the first whole integration to the last\n", r.Steady)
	}
	fmt.Fprintf(w, "  checked\t%d pieces of visibilities and %d of beams; error against float64 %.1e\n",
		r.Checked.Visibilities, r.Checked.Beams, r.Checked.Error)
	if r.RFIShare > 0 {
		fmt.Fprintf(w, "  flagged\t%.3g%% of the samples as interference\n", 100*r.RFIShare)
	}
	if r.Failure != "" {
		fmt.Fprintf(w, "  FAILED\t%s\n", r.Failure)
	}
	if c := r.Faults; c != nil {
		for _, fault := range c.Faults {
			fmt.Fprintf(w, "  fault\t%s: %s\n", fault.Name, fault.Action)
		}
		fmt.Fprintf(w, "  its cost\toutage %.3f s, an integration %.3f s late, %d blocks retried, %d samples lost\n",
			c.OutageSeconds, c.DelaySeconds, c.BlocksRetried, c.SamplesLost)
	}
}
