package engine

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/nodes"
)

// Needs is what an observation would take. Sizes on disk leave out headers, masks, the ledger and compression.
type Needs struct {
	Version  int   `json:"version"`
	Live     bool  `json:"live"`
	Stations int   `json:"stations"`
	Subbands int   `json:"subbands"`
	Lanes    int   `json:"lanes"`
	Devices  []int `json:"devices"`
	Shares   int   `json:"shares,omitempty"` // among nodes; all else is then of the last

	BlockSeconds       float64 `json:"block_s"`
	IntegrationSeconds float64 `json:"integration_s,omitempty"`
	BufferSeconds      float64 `json:"buffer_s"`
	DurationSeconds    float64 `json:"duration_s,omitempty"`

	InputRate  float64            `json:"input_bytes_per_s"`
	OutputRate float64            `json:"output_bytes_per_s"`
	Outputs    map[string]float64 `json:"outputs_bytes_per_s"`

	HostBytes     int64   `json:"host_memory_bytes"`
	CardBytes     int64   `json:"card_memory_bytes"` // an estimate of the least for one worker
	HourBytes     float64 `json:"disk_bytes_per_hour"`
	DurationBytes float64 `json:"disk_bytes,omitempty"`

	Flagging *FlaggingNeeds `json:"flagging,omitempty"`

	Warnings []string `json:"warnings"`

	budget budget
}

// Check validates a config as a run would if its first source is live, and otherwise as a replay would. It binds
// nothing and writes nothing, and starts a worker only to count the cards for devices: all.
func Check(cfg *config.Config) (*Needs, error) {
	n := &Needs{Version: 1, Live: isLive(cfg.Stations[0].Sources[0]), Warnings: []string{}}
	if n.Live && listensForVDIF(cfg) && cfg.Nodes.Shares == 0 {
		return vdifNeeds(cfg)
	}
	core := zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), zapcore.AddSync(io.Discard), zap.WarnLevel)
	var lanes []int
	if shares := cfg.Nodes.Shares; n.Live && shares > 0 {
		all, err := planShares(cfg)
		if err != nil {
			return nil, err
		}
		n.Shares, lanes = shares, nodes.Lanes(shares-1, shares, all) // no share has more
	}
	r := newPipeline(Options{Config: cfg, Lanes: lanes, Log: zap.New(zapcore.RegisterHooks(core, func(e zapcore.Entry) error {
		n.Warnings = append(n.Warnings, e.Message)
		return nil
	}))}, n.Live)
	defer r.close()
	if err := r.plan(); err != nil {
		return nil, err
	}
	if n.Live {
		r.checkReceiveBuffer()
	} else if err := r.reviewRecordings(); err != nil {
		return nil, err
	}
	o := r.observation
	n.Devices = r.devices
	n.Stations, n.Subbands, n.Lanes, n.budget = len(o.Stations), len(o.Subbands), len(o.Lanes), r.budget
	n.BlockSeconds, n.DurationSeconds = blockLength(o).Seconds(), cfg.Duration.Seconds()
	n.BufferSeconds, n.HostBytes, n.CardBytes = n.BlockSeconds*float64(r.input.Depth), r.budget.total(), r.cardBytes()
	if o.Plan.Correlates() {
		n.IntegrationSeconds = o.Rate.Duration(o.Timeline.IntegrationSamples()).Seconds()
	}
	n.Flagging = r.flaggingNeeds()
	n.InputRate, n.Outputs = r.lanes.bytesPerSecond, r.outputRates()
	for _, rate := range n.Outputs {
		n.OutputRate += rate
	}
	n.HourBytes, n.DurationBytes = n.OutputRate*time.Hour.Seconds(), n.OutputRate*n.DurationSeconds
	return n, nil
}

func (r *pipeline) checkReceiveBuffer() {
	text, _ := os.ReadFile("/proc/sys/net/core/rmem_max") // a sandbox may have none
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if wanted := r.input.ReceiveBuffer; err == nil && limit < wanted {
		r.log.Warn(fmt.Sprintf("net.core.rmem_max caps each receive buffer at %s, and %s is wanted, so bursts may be "+
			"dropped: run sysctl -w net.core.rmem_max=%d", size(int64(limit)), size(int64(wanted)), wanted))
	}
}

// cardBytes is one block's frames, one subband's spectra in fp16 and its results twice, and a driver's context.
func (r *pipeline) cardBytes() int64 {
	const context = 512 << 20
	o, p := r.observation, &r.observation.Plan
	frames := 0
	for lane := range p.Lanes {
		frames = max(frames, p.Stations*p.MaxFrames*p.FrameBytes(lane))
	}
	spectra := 4 * int64(p.Stations*p.Format.Pols) * o.Timeline.MaxStepSamples()
	return context + int64(frames) + spectra + 2*r.budget.result/int64(p.MaxSubbands())
}

// outputRates gives the bytes that each output stores in a second.
func (r *pipeline) outputRates() map[string]float64 {
	cfg, o, p := r.options.Config, r.observation, &r.observation.Plan
	rates := map[string]float64{}
	if p.Correlates() {
		values := float64(len(o.Subbands)*p.VisibilityFloats()/2) * o.Rate.Hz() / float64(o.Timeline.IntegrationSamples())
		// Arrow has a weight for all products together. UVH5 has a flag and a weight for each.
		valueBytes := map[string]float64{"arrow": 8 + 4/float64(p.Format.Pols*p.Format.Pols), "uvh5": 8 + 1 + 4}
		for _, format := range cfg.Output.Visibilities {
			rates["visibilities "+format] = values * valueBytes[format]
		}
	}
	if f := p.Beamformer; f != nil {
		values := 0.0
		for _, pointing := range r.array.Pointings {
			values += float64(len(pointing.Beams)*len(pointing.Subbands)*p.BeamComponents()) * o.Rate.Hz() *
				float64(f.Bank.Channels) / float64(f.SampleLength())
		}
		for _, format := range cfg.Output.Beams {
			rates["beams "+format] = values * float64(cfg.Beamformer.Bits) / 8
		}
	}
	if r.live && cfg.Output.Raw {
		rates["raw"] = r.lanes.bytesPerSecond
	}
	return rates
}

// WriteText writes the needs for people.
func (n *Needs) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name, format string, args ...any) { fmt.Fprintf(table, name+"\t"+format+"\n", args...) }
	row("Valid for", "pipeline %s", map[bool]string{true: "run", false: "replay"}[n.Live])
	if n.Shares > 0 {
		row("Nodes", "%d shares; the figures below are for the last", n.Shares)
	}
	if n.Lanes == 0 { // see vdifNeeds
		row("Warning", "%s", n.Warnings[0])
		return table.Flush()
	}
	row("Array", "stations %d, subbands %d, lanes %d", n.Stations, n.Subbands, n.Lanes)
	row("Blocks", "%.6g s; the ring holds %.3g s", n.BlockSeconds, n.BufferSeconds)
	if n.IntegrationSeconds > 0 {
		row("Integrations", "%.6g s", n.IntegrationSeconds)
	}
	if n.Flagging != nil {
		row("Flagging", "%v", n.Flagging)
	}
	row("Input", "%.4g MB/s (%.4g Gb/s)", n.InputRate/1e6, n.InputRate*8/1e9)
	row("Output", "%.4g MB/s", n.OutputRate/1e6)
	for _, name := range slices.Sorted(maps.Keys(n.Outputs)) {
		row("  "+name, "%.4g MB/s", n.Outputs[name]/1e6)
	}
	row("Host memory", "%v", n.budget)
	row("Card memory", "about %s or more for each worker", size(n.CardBytes))
	if len(n.Devices) > 1 {
		row("Cards", "%v", n.Devices)
	}
	row("Disk", "%s an hour", size(int64(n.HourBytes)))
	if n.DurationSeconds > 0 {
		row("", "%s in %g s", size(int64(n.DurationBytes)), n.DurationSeconds)
	}
	for _, warning := range n.Warnings {
		row("Warning", "%s", warning)
	}
	return table.Flush()
}

// reviewRecordings reviews the array at the start that a replay would find.
func (r *pipeline) reviewRecordings() error {
	start := r.options.Config.Start
	if !start.IsZero() {
		return r.review(start)
	}
	if w := r.lanes.wiring; w != nil {
		return r.review(w.Rate.Time(w.First))
	}
	file, err := r.openFile(r.input.Sources[0][0])
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		packet, err := file.Next()
		if err != nil {
			return fmt.Errorf("%q has no packet with a time stamp: %w", r.input.Sources[0][0], err)
		}
		if packet.Condition != format.Untimed {
			return r.review(r.observation.Rate.Time(packet.Index))
		}
	}
}
