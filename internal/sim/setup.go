package sim

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

const (
	defaultClockMHz = 200
	defaultBits     = 8
	maxSmear        = 1 << 18 // samples from a subband's centre to its edge
	maxBytes        = 8 << 30 // of packets and tiles in memory
)

// defaultNoise has a standard deviation of 2, 8 or 128 in each component.
func defaultNoise(bits int) float64 { return 2 * math.Exp2(float64(bits-2)) }

// New checks that a config can be simulated. Every error is a *config.Error.
func New(cfg *config.Config) (*Simulator, error) {
	if err := checkKeys(cfg); err != nil {
		return nil, err
	}
	s := &Simulator{cfg: cfg, clockMHz: cmp.Or(cfg.Input.ClockMHz, defaultClockMHz),
		bits: cmp.Or(cfg.Input.Bits, defaultBits)}
	s.rate = lofar.Rate(s.clockMHz)
	s.rateHz, s.start = s.rate.Hz(), s.rate.Index(cfg.Start)
	s.packets = max(1, (s.rate.Count(cfg.Duration)+lofar.PacketSamples-1)/lofar.PacketSamples)
	s.noiseSigma = math.Sqrt(*cmp.Or(cfg.Simulate.Noise, new(defaultNoise(s.bits))) / 2)
	var err error
	if s.array, err = array.Resolve(cfg, len(cfg.Input.Subbands)); err != nil {
		return nil, err
	}
	for _, step := range []func() error{s.aim, s.fillSubbands, s.addTransmitters, s.makeLanes} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	s.workspaces = make([]*workspace, cmp.Or(cfg.Threads, runtime.GOMAXPROCS(0)))
	transform := newFFT(window)
	for i := range s.workspaces {
		s.workspaces[i] = &workspace{random: newRandom(cfg.Simulate.Seed), fft: transform,
			scratch: make([]complex128, window), sum: make([]complex128, window), voltage: make([]complex128, segment)}
	}
	return s, nil
}

func checkKeys(cfg *config.Config) error {
	var keys, examples []string
	for _, need := range []struct {
		lacking      bool
		key, example string
	}{
		{cfg.Start.IsZero(), "start", "2025-01-15T00:00:00Z"},
		{cfg.Duration == 0, "duration", "2s"},
		{len(cfg.Input.Subbands) == 0, "input.subbands", "[250..253]"},
		{cfg.Input.NyquistZone == 0, "input.nyquist_zone", "2"},
	} {
		if need.lacking {
			keys, examples = append(keys, need.key), append(examples, need.key+": "+need.example)
		}
	}
	if keys != nil {
		return cfg.Errorf(keys[0], "a simulation needs %s; add, for example, %s", strings.Join(keys, ", "),
			strings.Join(examples, "; "))
	}
	if cfg.Start.Unix() < 0 || cfg.Start.Add(cfg.Duration+time.Second).Unix() >= lofar.UnsetClock {
		return cfg.Errorf("start", "LOFAR's time stamps run from 1970 to 2106-02-07; choose a time between")
	}
	return nil
}

// aim lists the signals' directions: sources, pulsars, and then tones.
func (s *Simulator) aim() error {
	add := func(kind string, i int, d config.Direction) {
		s.signals = append(s.signals, signal{fmt.Sprintf("simulate.%s[%d]", kind, i), d.Sky()})
	}
	for i, source := range s.cfg.Simulate.Sources {
		add("sources", i, source.Direction)
	}
	for i, pulsar := range s.cfg.Simulate.Pulsars {
		add("pulsars", i, pulsar.Direction)
	}
	for i, tone := range s.cfg.Simulate.Tones {
		add("tones", i, tone.Direction)
	}
	a := s.array
	geometric := slices.ContainsFunc(a.Pointings, func(p array.Pointing) bool { return p.DelaysFile == "" })
	for _, signal := range s.signals {
		switch {
		case signal.direction == nil:
		case a.Located:
			if _, elevation := a.Earth.At(s.cfg.Start).Horizon(*signal.direction, a.Reference); elevation < 0 {
				s.warnf("%s is %.1f degrees below the horizon at the start, and is simulated all the same",
					signal.key, -elevation*180/math.Pi)
			}
		case geometric && len(a.Stations) > 1:
			i := slices.IndexFunc(s.cfg.Stations, func(s config.Station) bool { return s.ITRF == nil && s.ENU == nil })
			return s.cfg.Errorf(config.StationKey(i, "itrf_m"), "%s has no position, which %s needs; give itrf_m, or enu_m "+
				"and a site", a.Stations[i].Name, signal.key)
		}
	}
	return nil
}

func (s *Simulator) fillSubbands() error {
	s.subbands = make([]subband, len(s.cfg.Input.Subbands))
	for pointing, p := range s.array.Pointings {
		for _, i := range p.Subbands {
			s.subbands[i] = subband{position: i, pointing: pointing,
				centreHz: lofar.CentreHz(s.clockMHz, s.cfg.Input.NyquistZone, s.cfg.Input.Subbands[i])}
		}
	}
	transforms := map[int]fft{}
	for i := range s.subbands {
		if err := s.addEmitters(&s.subbands[i], transforms); err != nil {
			return err
		}
	}
	tones := s.cfg.Simulate.Tones
	for i, t := range tones {
		signal, heard := len(s.signals)-len(tones)+i, false
		amplitude := slices.Repeat([]complex128{complex(math.Sqrt(t.Power), 0)}, segment)
		for j := range s.subbands {
			b := &s.subbands[j]
			if offset := t.FrequencyHz - b.centreHz; offset >= -s.rateHz/2 && offset < s.rateHz/2 {
				b.tones, heard = append(b.tones, tone{signal, t.FrequencyHz, amplitude}), true
			}
		}
		if !heard {
			s.warnf("%s, at %.9g MHz, is in none of the subbands; the first is centred on %.9g MHz",
				s.signals[signal].key, t.FrequencyHz/1e6, s.subbands[0].centreHz/1e6)
		}
	}
	return nil
}

func (s *Simulator) addEmitters(b *subband, transforms map[int]fft) error {
	add := func(power float64, p *pulses) {
		// The amplitude also undoes the gain of a window's two transforms.
		b.emitters = append(b.emitters, &emitter{source: len(b.emitters), subband: s.cfg.Input.Subbands[b.position],
			sigma: math.Sqrt(power/2) / window, pulses: p, tiles: map[tileKey]*tile{}, spectra: map[tileKey]*tile{}})
	}
	for _, source := range s.cfg.Simulate.Sources {
		add(source.Power, nil)
	}
	for _, pulsar := range s.cfg.Simulate.Pulsars {
		key := s.signals[len(b.emitters)].key + ".dm"
		if smear(pulsar.DM, b.centreHz, s.rateHz) > maxSmear {
			return s.cfg.Errorf(key, "smears a pulse over more than %.1f s within the subband at %.3f MHz; use a "+
				"lower DM or higher frequencies", 2*maxSmear/s.rateHz, b.centreHz/1e6)
		}
		epoch := cmp.Or(pulsar.Epoch, s.cfg.Start).Sub(s.rate.Time(s.start)) % pulsar.Period
		p := newPulses(pulsar, epoch.Seconds(), b.centreHz, s.rateHz)
		if err := s.reserve(key, 2*2*16*p.points); err != nil { // two tiles of each polarisation
			return err
		}
		if transforms[p.points] == nil {
			transforms[p.points] = newFFT(p.points)
		}
		p.fft = transforms[p.points]
		add(pulsar.Power, p)
	}
	return nil
}

func (s *Simulator) reserve(key string, bytes int) error {
	if s.bytes += int64(bytes); s.bytes > maxBytes {
		return s.cfg.Errorf(key, "the simulation would need more than %d GiB of memory; use fewer subbands or "+
			"stations, or a lower DM", maxBytes>>30)
	}
	return nil
}

func (s *Simulator) makeLanes() error {
	places, beamlets, err := layout(s.cfg, s.bits)
	if err != nil {
		return err
	}
	for i, given := range s.cfg.Stations {
		st := station{places: places[i]}
		for _, d := range s.cfg.Simulate.Damage {
			if len(d.Stations) == 0 || slices.Contains(d.Stations, given.Name) {
				st.damage = append(st.damage, damage{d, s.rate.Count(d.From), cmp.Or(s.rate.Count(d.To), math.MaxInt64)})
			}
		}
		for _, n := range beamlets[i] {
			l := lane{beamlets: n, packetBytes: lofar.Header{Bits: s.bits, Beamlets: n}.PacketBytes()}
			if err := s.reserve("stations", batchPackets*l.packetBytes); err != nil {
				return err
			}
			st.lanes = append(st.lanes, l)
		}
		s.stations = append(s.stations, st)
	}
	return nil
}
