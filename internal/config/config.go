// Package config reads, checks and writes the description of an observation. docs/config.md is the key reference.
//
// A key is a struct field with these tags:
//
//	key      its name in YAML
//	default  its value when left out
//	min, max bounds of a number or duration
//	oneof    the values allowed, separated by spaces; letter case is ignored
//	most     the greatest length of a list
//	spread   "true" to let one value stand for every element of an array
//	path     "file" to make the text an absolute path; "source" to let udp://HOST:PORT through as well
//
// On a list or map, min, max, oneof and path apply to each element. A new kind of value implements
// encoding.TextUnmarshaler and encoding.TextMarshaler. Checks that involve several keys go in validate.go.
package config

import (
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

// Config is one observation. Load and FromFiles return it checked, with defaults filled in and paths absolute.
type Config struct {
	Name          string        `key:"name"`
	Telescope     string        `key:"telescope"`
	Backend       string        `key:"backend" default:"auto" oneof:"auto cuda cpu"`
	Device        int           `key:"device" min:"0" max:"63"`
	Devices       []string      `key:"devices" most:"64"`          // in place of Device: see Cards
	Threads       int           `key:"threads" min:"0" max:"1024"` // of the CPU backend; 0: all cores
	Retries       int           `key:"retries" default:"2" min:"0" max:"100"`
	OnGPULoss     string        `key:"on_gpu_loss" default:"cpu" oneof:"cpu flag stop"`
	Standby       bool          `key:"standby" default:"true"`
	BlockDeadline time.Duration `key:"block_deadline" min:"0s" max:"24h"` // 0: from the size of a block
	BundleLimitMB int           `key:"bundle_limit_mb" default:"2048" min:"0" max:"1000000"`
	Input         Input         `key:"input"`
	Stations      []Station     `key:"stations" most:"1024"`
	Start         time.Time     `key:"start"`                         // UTC; zero: unset
	Duration      time.Duration `key:"duration" min:"0s" max:"8784h"` // 0: unset
	Channels      int           `key:"channels" default:"64" min:"1" max:"4096"`
	Taps          int           `key:"taps" default:"16" min:"1" max:"64"`
	BlockDuration time.Duration `key:"block_duration" default:"250ms" min:"1us" max:"60s"`
	QueueDepth    int           `key:"queue_depth" default:"4" min:"1" max:"64"` // time steps in the pipeline at once

	Reference   *[3]float64 `key:"reference_itrf_m"`      // nil: the site, or else the stations' mean
	Positions   string      `key:"positions" path:"file"` // a parset of phase centres; loading applies and clears it
	Site        *Site       `key:"site"`
	Earth       Earth       `key:"earth"`
	Pointing    *Pointing   `key:"pointing"`
	Pointings   []Pointing  `key:"pointings" most:"64"` // in place of Pointing
	Calibration Calibration `key:"calibration"`
	Changes     string      `key:"changes" path:"file"` // an operator's, as a live run stored them
	Correlator  Correlator  `key:"correlator"`
	Beamformer  *Beamformer `key:"beamformer"` // nil: no beams
	RFI         RFI         `key:"rfi"`
	Output      Output      `key:"output"`
	HTTP        HTTP        `key:"http"`
	Control     Control     `key:"control"`
	Nodes       Nodes       `key:"nodes"`
	Simulate    Simulate    `key:"simulate"`

	file    string            // as the user named it; empty for bare recordings
	bare    bool              // made by FromFiles
	unfound *unfound          // nil unless made by FromRecordings
	parset  *Parset           // nil unless the file is one
	origins map[string]origin // by key path, such as stations[0].name
}

// Input describes the stations' data.
type Input struct {
	Format        string        `key:"format" default:"auto" oneof:"auto lofar vdif dada guppi mark5b pcap"`
	ClockMHz      int           `key:"clock_mhz" oneof:"0 160 200"`  // 0: from the packets
	Bits          int           `key:"bits" oneof:"0 1 2 4 8 16"`    // 0: from the packets
	Beamlets      int           `key:"beamlets" min:"0" max:"244"`   // in a live packet; 0: a full packet
	Buffer        time.Duration `key:"buffer" min:"0s" max:"10m"`    // of a live ring; 0: from the block deadline
	NyquistZone   int           `key:"nyquist_zone" min:"0" max:"3"` // 0: unknown
	Subbands      IntList       `key:"subbands"`
	FrequenciesHz []float64     `key:"frequencies_hz" most:"4096" min:"1e3" max:"1e13"` // in place of the two above
	ReorderWindow time.Duration `key:"reorder_window" default:"100ms" min:"0s" max:"60s"`
	MaxGap        time.Duration `key:"max_gap" default:"60s" min:"1ms" max:"8784h"`

	// These apply to formats other than LOFAR's. Each is unset if it is zero.
	SampleRateHz    float64   `key:"sample_rate_hz" min:"0" max:"1e12"`
	Channels        int       `key:"channels" min:"0" max:"65536"`
	Date            time.Time `key:"date"`
	Encoding        string    `key:"encoding" oneof:"offset_binary twos_complement"`
	Order           string    `key:"order" oneof:"tpf tfp"`
	LeapSeconds     string    `key:"leap_seconds" oneof:"counted ignored"`
	Port            int       `key:"port" min:"0" max:"65535"`
	Threads         string    `key:"threads" oneof:"subbands polarisations stations"`
	Sidebands       []string  `key:"sidebands" oneof:"upper lower"`
	FrequencyStepHz float64   `key:"frequency_step_hz" min:"-1e12" max:"1e12"`

	// These apply to live sources alone.
	Latency         time.Duration `key:"latency" default:"500ms" min:"10ms" max:"60s"`
	ReceiveBufferMB int           `key:"receive_buffer_mb" default:"64" min:"1" max:"1000"`
	Interface       string        `key:"interface"`
}

// Listed is the number of subbands that the input lists, which may be 0, and the key that lists them.
func (in Input) Listed() (subbands int, key string) {
	if len(in.FrequenciesHz) > 0 {
		return len(in.FrequenciesHz), "input.frequencies_hz"
	}
	return len(in.Subbands), "input.subbands"
}

// Station is one station and where its data comes from.
type Station struct {
	Name    string      `key:"name"`
	ITRF    *[3]float64 `key:"itrf_m"`                            // X, Y, Z in metres; nil: unknown
	Sources []string    `key:"sources" most:"4096" path:"source"` // its lanes, in order

	// For each subband of the observation, the index in Sources and the slot in that source's packets.
	// Both are empty, or both have the same length.
	Lanes IntList `key:"lanes"`
	Slots IntList `key:"slots"`

	// These apply to formats other than LOFAR's.
	ID        string   `key:"id"` // within sources that hold several stations
	X         *Streams `key:"x"`
	Y         *Streams `key:"y"`
	Sidebands []string `key:"sidebands" oneof:"upper lower"`

	ENU         *[3]float64 `key:"enu_m"` // in place of ITRF: from the site, or else the reference
	ClockOffset Seconds     `key:"clock_offset" min:"-1s" max:"1s"`

	// Polarisations X and Y are multiplied by exp(-i (2π f_sky delay + phase)).
	Delay [2]Seconds   `key:"delay" spread:"true"`
	Phase [2]sky.Angle `key:"phase" spread:"true"`
}

// Correlator holds the settings of the correlator.
type Correlator struct {
	Enabled     bool          `key:"enabled" default:"true"`
	Integration time.Duration `key:"integration" default:"1s" min:"1us" max:"24h"`
}

// Output lists the formats in which each product is written.
type Output struct {
	Visibilities []string `key:"visibilities" default:"arrow" oneof:"arrow uvh5"`
	// Where there is a beamformer, loading replaces auto by the format that suits its samples.
	Beams []string `key:"beams" default:"auto" oneof:"auto filterbank arrow dada"`
	Raw   bool     `key:"raw"` // record a live run's packets

	RotateSizeMB int           `key:"rotate_size_mb" min:"0" max:"100000000"` // 0: never
	RotateTime   time.Duration `key:"rotate_time" min:"0s" max:"8784h"`       // 0: never

	QueueMB int `key:"queue_mb" default:"256" min:"1" max:"1000000"` // of each output, in a live run
}
