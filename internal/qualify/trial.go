package qualify

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/kernels"
)

// The test signals are LOFAR packets, with the 200 MHz clock and in the second Nyquist zone.
const (
	sampleTime    = 5120 * time.Nanosecond
	rateHz        = 200e6 / 1024
	packetSamples = 16
	firstSubband  = 256

	// beamSpectra are averaged into a beam's sample. With this many, a card takes its tuned kernels.
	beamSpectra = 16

	// j2000 is 2000-01-01 12:00 UTC in Unix seconds, when the sky's coordinates need no precession.
	j2000 = 946728000
)

const trialConfig = "trial.yaml"

type object = map[string]any

// stream gives both polarisations at a sample, counted from the observation's start. It is called in order.
type stream func(n int) (x, y complex128)

// trial is one observation: its packets, and the config that replays them.
type trial struct {
	stations, subbands, bits int
	samples, integration     int // in samples
	late                     int // samples from J2000 to the start
	shift                    int // the greatest delay, in samples

	signal  func(station, subband int) stream
	dropped func(station, first int) bool // whether the packet from that sample is lost; may be nil

	station func(i int) object // further keys of a station; may be nil
	keys    object             // further keys of the config
	beams   []object
	stokes  string
	files   map[string]string // that the keys name
	drills  map[int64][]kernels.Drill
}

func (t *trial) start() time.Time { return time.Unix(j2000, 0).UTC().Add(duration(t.late)) }

func duration(samples int) time.Duration { return time.Duration(samples) * sampleTime }

func stationName(i int) string { return fmt.Sprintf("S%02d", i) }

// centreHz is a subband's sky frequency.
func centreHz(subband int) float64 { return rateHz * float64(512+firstSubband+subband) }

// offsetHz is how far a channel, or a fraction of one, lies from its subband's centre.
func (b *bench) offsetHz(channel float64) float64 {
	return (channel/float64(b.Channels) - 0.5) * rateHz
}

// observe records a trial, replays it, and reads what came out.
func (b *bench) observe(ctx context.Context, c *Check, t trial) (*products, error) {
	dir, err := os.MkdirTemp(b.dir, c.Name)
	if err != nil {
		return nil, startError{err}
	}
	defer os.RemoveAll(dir)
	path, out := filepath.Join(dir, trialConfig), filepath.Join(dir, "out")
	if err := b.record(ctx, &t, path); err != nil {
		return nil, startError{fmt.Errorf("cannot write the test signals, which go to TMPDIR: %w", err)}
	}
	cfg, err := config.Load(path, nil)
	if err != nil {
		return nil, startError{err}
	}
	b.busy.Lock()
	c.info, err = b.replay(ctx, engine.Options{Config: cfg, Out: out, Drills: t.drills})
	b.busy.Unlock()
	if c.Kernels = c.info.Kernels; err != nil {
		return nil, err
	}
	return b.read(&t, out)
}

func (b *bench) record(ctx context.Context, t *trial, path string) error {
	dir := filepath.Dir(path)
	text, err := json.MarshalIndent(b.config(t), "", " ")
	if err == nil {
		err = os.WriteFile(path, text, 0o666)
	}
	for name, text := range t.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	// Samples beyond both ends fill the filter, so that every spectrum is valid.
	margin := roundUp(b.window()/2+t.shift+1, packetSamples)
	for station := 0; station < t.stations && err == nil; station++ {
		if err = ctx.Err(); err == nil {
			err = t.writePackets(filepath.Join(dir, stationName(station)+".raw"), station, margin)
		}
	}
	return err
}

func (b *bench) config(t *trial) object {
	var stations []object
	for i := range t.stations {
		s := object{"name": stationName(i), "sources": []string{stationName(i) + ".raw"}}
		if t.station != nil {
			maps.Copy(s, t.station(i))
		}
		stations = append(stations, s)
	}
	cfg := object{
		"backend": b.Backend, "device": b.Device, "channels": b.Channels, "taps": b.Taps,
		"on_gpu_loss": "stop", // or the CPU would pass in a card's name
		"standby":     t.drills != nil,
		"start":       t.start().Format(time.RFC3339Nano), "duration": duration(t.samples).String(),
		"input":      object{"nyquist_zone": 2, "subbands": fmt.Sprintf("%d..%d", firstSubband, firstSubband+t.subbands-1)},
		"stations":   stations,
		"correlator": object{"integration": duration(t.integration).String()},
	}
	if t.beams != nil {
		beamformer := object{"time_integration": beamSpectra, "beams": t.beams}
		if cfg["beamformer"] = beamformer; t.stokes != "" {
			beamformer["stokes"] = t.stokes
		}
	}
	maps.Copy(cfg, t.keys)
	return cfg
}

// writePackets rounds up or down at random, so that the mean of a stored value is the signal itself.
func (t *trial) writePackets(path string, station, margin int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w, dither, streams := bufio.NewWriterSize(file, 1<<16), random(station), make([]stream, t.subbands)
	for subband := range streams {
		streams[subband] = t.signal(station, subband)
	}
	var packet []byte
	for first := -margin; first < t.samples+margin; first += packetSamples {
		packet = t.appendHeader(packet[:0], station, first)
		for _, next := range streams {
			for n := first; n < first+packetSamples; n++ {
				x, y := next(n)
				bits := dither.Uint64()
				for _, part := range [...]float64{real(x), imag(x), real(y), imag(y)} {
					value := int16(math.Floor(part + float64(uint16(bits))/(1<<16)))
					if packet, bits = append(packet, byte(value)), bits>>16; t.bits == 16 {
						packet = append(packet, byte(value>>8))
					}
				}
			}
		}
		if t.dropped == nil || !t.dropped(station, first) {
			_, _ = w.Write(packet) // Flush gives the error
		}
	}
	return errors.Join(w.Flush(), file.Close())
}

// appendHeader follows docs/input.md. A second has 195312.5 samples, and an odd one begins at the later.
func (t *trial) appendHeader(packet []byte, station, first int) []byte {
	const version, clock200, twoSeconds = 3, 0x80, 390625
	index := int64(j2000/2*twoSeconds + t.late + first)
	seconds, sequence := index/twoSeconds*2, index%twoSeconds
	if odd := int64(twoSeconds+1) / 2; sequence >= odd {
		seconds, sequence = seconds+1, sequence-odd
	}
	packet = append(packet, version, clock200, byte(2-t.bits/8), 0)
	packet = binary.LittleEndian.AppendUint16(packet, uint16(32*(station+1)))
	packet = append(packet, byte(t.subbands), packetSamples)
	packet = binary.LittleEndian.AppendUint32(packet, uint32(seconds))
	return binary.LittleEndian.AppendUint32(packet, uint32(sequence))
}

// random gives the same numbers in every qualification.
func random(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1420405751)) }
