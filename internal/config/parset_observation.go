package config

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/parset"
)

// The unread keys that bear on the signal. The thousands of others are about scheduling, hosts and files.
var signalKey = regexp.MustCompile(`^(cobalt\.(correlator|beamformer|rspraw|observation)\.|` +
	`olap\.(cnproc|correlator|pencilinfo|tiedarraystationnames|delaycompensation|correct)|` +
	`observation\.(channelspersubband$|beam\[\d+\]\.frequencylist$))`)

func (v *converter) observation() *node {
	root := v.node(mapNode, parset.Entry{})
	if id := v.set.Get("Observation.ObsID", "0"); id.Value != "0" {
		v.put(root, "name", id, "L"+id.Value)
	}
	v.put(root, "telescope", parset.Entry{}, "LOFAR")
	v.tracking, _ = v.flag("Cobalt.delayCompensation", "true")
	clockMHz, bits := v.input(root)
	v.span(root)
	fields := v.stations(root, bits)
	names := v.pointings(root)
	v.correlator(root, clockMHz)
	v.beamformer(root, names, fields)
	if raw, e := v.flag("Observation.DataProducts.Output_RSPRaw.enabled", "false"); raw {
		v.put(v.section(root, "output", mapNode, e), "raw", e, true)
	}
	bandpass, e := v.flag("Cobalt.correctBandPass", "true")
	v.later = append(v.later, func(c *Config) {
		filters := c.Correlator.Enabled && c.Channels > 1 || c.Beamformer != nil && c.Beamformer.Channels > 1
		if bandpass && filters && c.Calibration.Bandpass == "" {
			v.skip(e, "the station filter's coefficients are needed; give them with --set calibration.bandpass=FILE")
		}
	})
	for _, e := range v.set.Unasked() {
		if signalKey.MatchString(e.Name()) && e.Value != "[]" {
			v.skip(e, "it has no counterpart")
		}
	}
	return root
}

func (v *converter) input(root *node) (clockMHz, bits int) {
	in := v.section(root, "input", mapNode, parset.Entry{})
	v.put(in, "format", parset.Entry{}, "lofar")
	clockMHz, e := v.whole("Observation.sampleClock", 200, 160, 200)
	v.put(in, "clock_mhz", e, clockMHz)
	bits, e = v.whole("Observation.nrBitsPerSample", 16, 4, 16)
	v.put(in, "bits", e, bits)

	e = v.set.Get("Observation.bandFilter", "LBA_30_70")
	zone := map[string]int{"LBA_10_70": 1, "LBA_30_70": 1, "LBA_10_90": 1, "LBA_30_90": 1, "HBA_110_190": 2,
		"HBA_170_230": 3, "HBA_210_250": 3}[strings.ToUpper(e.Value)]
	if zone == 0 {
		v.fail(e, "%s is none of LBA_10_70, LBA_30_70, LBA_10_90, LBA_30_90, HBA_110_190, HBA_170_230 and HBA_210_250",
			quote(e.Value))
	}
	v.put(in, "nyquist_zone", e, zone)

	var all IntList
	pointings, _ := v.whole("Observation.nrBeams", 1, 1, 64)
	for i := range pointings {
		e = v.set.Get(beamKey(i, "subbandList"), "")
		own := v.numbers(e)
		if len(own) == 0 {
			v.fail(e, "is missing or empty; each beam needs its subbands, as in [100..343]")
		} else if highest := slices.Max(own); highest > maxLOFARSubband {
			v.fail(e, "%d is not a LOFAR subband; they run from 0 to %d", highest, maxLOFARSubband)
		}
		all, v.counts = append(all, own...), append(v.counts, len(own))
	}
	v.subbands = len(all)
	v.put(in, "subbands", e, all)
	return clockMHz, bits
}

func beamKey(pointing int, key string) string {
	return fmt.Sprintf("Observation.Beam[%d].%s", pointing, key)
}

func (v *converter) time(key string) (time.Time, parset.Entry) {
	e := v.set.Get(key, "")
	// LOFAR's scheduler also names the month.
	t, err := time.Parse("2006-Jan-02 15:04:05", e.Value)
	if err != nil && e.Value != "" {
		if t, err = parseTime(e.Value); err != nil {
			v.fail(e, "%w", err)
		}
	}
	return t, e
}

func (v *converter) span(root *node) {
	start, from := v.time("Observation.startTime")
	stop, to := v.time("Observation.stopTime")
	if !start.IsZero() {
		v.put(root, "start", from, start.Format(time.RFC3339Nano))
	}
	switch {
	case stop.IsZero():
	case start.IsZero():
		v.skip(to, "it needs Observation.startTime")
	case !stop.After(start):
		v.fail(to, "%s is not after the start, %s", quote(to.Value), quote(from.Value))
	default:
		v.put(root, "duration", to, stop.Sub(start))
	}
}

// pointings returns the name of each, or nothing where delays are not compensated.
func (v *converter) pointings(root *node) (names []string) {
	if !v.tracking {
		v.skip(v.set.Get(beamKey(0, "angle1"), ""), "Cobalt.delayCompensation is off, so the products name no direction")
		return nil
	}
	list, first := v.node(listNode, parset.Entry{}), 0
	for i, count := range v.counts {
		e := v.set.Get(beamKey(i, "target"), fmt.Sprintf("SAP%03d", i))
		name := e.Value
		if slices.ContainsFunc(names, func(other string) bool { return plainName(other) == plainName(name) }) {
			name += fmt.Sprintf(" SAP%03d", i)
		}
		names = append(names, name)
		pointing, path := v.item(list, name, e), "pointing"
		if len(v.counts) > 1 {
			path = indexPath("pointings", i)
			v.put(pointing, "subbands", e, fmt.Sprintf("%d..%d", first, first+count-1))
		}
		first += count
		v.direction(pointing, path, beamKey(i, ""), "angle")
	}
	if len(names) == 1 {
		v.put(root, "pointing", parset.Entry{Line: list.items[0].at.line}, list.items[0])
	} else {
		v.put(root, "pointings", parset.Entry{}, list)
	}
	return names
}

var punctuation = regexp.MustCompile(`[^\pL\d]`)

// plainName is the same for names that could give files the same name.
func plainName(name string) string { return strings.ToLower(punctuation.ReplaceAllString(name, "_")) }

// direction fills the map m, which is the config's path, from the keys under prefix.
func (v *converter) direction(m *node, path, prefix, angle string) {
	lon, lonEntry := v.real(prefix + angle + "1")
	lat, latEntry := v.real(prefix + angle + "2")
	if over := math.Abs(lat) - math.Pi/2; over > 0 && over < 1e-4 { // a pole, written with few digits
		lat = math.Copysign(math.Pi/2, lat)
	}
	lonKey, latKey := "ra", "dec"
	switch frame := v.set.Get(prefix+"directionType", "J2000"); strings.ToUpper(frame.Value) {
	case "J2000", "ICRS":
	case "AZEL", "AZELGEO":
		lonKey, latKey = "azimuth", "elevation"
	default:
		v.later = append(v.later, func(c *Config) {
			if !c.wasSet(path) {
				v.fail(frame, "%s is none of J2000, ICRS, AZEL and AZELGEO; give the direction with "+
					"--set '%s={ra: RA, dec: DEC}'", quote(frame.Value), path)
			}
		})
		return
	}
	v.put(m, lonKey, lonEntry, radians(wrapped(lon)))
	v.put(m, latKey, latEntry, radians(lat))
}

func wrapped(lon float64) float64 { return lon - 2*math.Pi*math.Floor(lon/(2*math.Pi)) }

func (v *converter) correlator(root *node, clockMHz int) {
	enabled, e := v.flag("Observation.DataProducts.Output_Correlated.enabled", "false")
	section := v.section(root, "correlator", mapNode, e)
	v.put(section, "enabled", e, enabled)
	channels, e := v.whole("Cobalt.Correlator.nrChannelsPerSubband", 64, 0, math.MaxInt32)
	if enabled || channels > 0 && channels <= 4096 && channels&(channels-1) == 0 {
		v.put(root, "channels", e, channels)
	}
	samples, size := v.whole("Cobalt.blockSize", 196608, 1, math.MaxInt32)
	blocks, perIntegration := v.whole("Cobalt.Correlator.nrBlocksPerIntegration", 1, 0, math.MaxInt32)
	parts, perBlock := v.whole("Cobalt.Correlator.nrIntegrationsPerBlock", 1, 0, math.MaxInt32)
	seconds := float64(samples) * 1024 * float64(max(blocks, 1)) / float64(max(parts, 1)) / (float64(clockMHz) * 1e6)
	switch wish, e := v.real("Cobalt.Correlator.integrationTime"); {
	case !enabled || wish <= 0:
	case size.Line+perIntegration.Line+perBlock.Line == 0: // no scheduler has seen the wish
		seconds, size = wish, e
	case math.Abs(seconds/wish-1) > 0.01:
		v.skip(e, "as in COBALT, the block size and the counts of blocks decide, and give %.6g s", seconds)
	}
	v.put(section, "integration", size, fmt.Sprintf("%.9fs", seconds))
}
