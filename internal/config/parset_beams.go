package config

import (
	"fmt"
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/parset"
	"github.com/skyledger/skyledger/internal/sky"
)

// beamKind is what a parset says of its coherent, or of its incoherent, beams.
type beamKind struct {
	enabled           bool
	stokes            Stokes
	channels, average int
	beams             int // found so far

	enabledEntry, stokesEntry, channelsEntry, averageEntry parset.Entry
}

func (v *converter) beamKind(name string) *beamKind {
	k, prefix := new(beamKind), "Cobalt.BeamFormer."+name+"."
	k.enabled, k.enabledEntry = v.flag("Observation.DataProducts.Output_"+name+".enabled", "false")
	k.stokesEntry = v.set.Get(prefix+"which", "I")
	if err := k.stokes.UnmarshalText([]byte(k.stokesEntry.Value)); err != nil && k.enabled {
		v.fail(k.stokesEntry, "%w", err)
	}
	k.channels, k.channelsEntry = v.whole(prefix+"nrChannelsPerSubband", 1, 0, math.MaxInt32)
	k.average, k.averageEntry = v.whole(prefix+"timeIntegrationFactor", 1, 0, math.MaxInt32)
	if k.channels == 0 && k.enabled {
		v.fail(k.channelsEntry, "must be 1 or more")
	}
	perFile, e := v.whole(prefix+"subbandsPerFile", 0, 0, math.MaxInt32)
	if k.enabled && perFile > 0 && perFile < slices.Max(v.counts) {
		v.skip(e, "a beam's files are not split by a count of subbands")
	}
	return k
}

// beamList gathers the beams of all pointings.
type beamList struct {
	*converter
	list                 *node
	pointings            []string
	coherent, incoherent *beamKind
}

func (v *converter) beamformer(root *node, pointings, fields []string) {
	b := beamList{converter: v, list: v.node(listNode, parset.Entry{}), pointings: pointings,
		coherent: v.beamKind("CoherentStokes"), incoherent: v.beamKind("IncoherentStokes")}
	flysEye, eye := v.flag("Cobalt.BeamFormer.flysEye", "false")
	stations := v.set.Get("Cobalt.BeamFormer.stationList", "")
	v.set.Get("Cobalt.BeamFormer.coherentDedisperseChannels", "") // it acts through each beam's dispersionMeasure
	for i := range v.counts {
		switch {
		case !b.coherent.enabled && !b.incoherent.enabled || v.err != nil:
		case i > 0 && !v.tracking:
			v.skip(v.set.Get(beamKey(i, "subbandList"), ""), "Cobalt.delayCompensation is off, so the beams of the "+
				"first pointing take every subband")
		case flysEye && b.coherent.enabled:
			v.put(b.add(b.coherent, i, "", eye), "flys_eye", eye, true)
			for _, key := range []string{"nrTiedArrayBeams", "nrTabRings"} {
				if count, e := v.whole(beamKey(i, key), 0, 0, math.MaxInt32); count > 0 {
					v.skip(e, "a fly's eye takes the place of tied-array beams")
				}
			}
		default:
			b.addTied(i)
			b.addRings(i)
		}
	}
	kind := b.settle()
	if kind == nil {
		return
	}
	section := v.section(root, "beamformer", mapNode, kind.enabledEntry)
	v.put(section, "channels", kind.channelsEntry, kind.channels)
	v.put(section, "stokes", kind.stokesEntry, kind.stokes)
	v.put(section, "time_integration", kind.averageEntry, kind.average)
	if chosen := v.fields(stations); len(chosen) > 0 && !slices.Equal(chosen, fields) {
		v.put(section, "stations", stations, chosen)
	}
	v.put(section, "beams", kind.enabledEntry, b.list)
	v.later = append(v.later, func(c *Config) {
		if c.Beamformer != nil {
			c.Beamformer.Offsets = false
		}
	})
}

func (b *beamList) add(kind *beamKind, pointing int, suffix string, from parset.Entry) *node {
	kind.beams++
	beam := b.item(b.list, fmt.Sprintf("SAP%03d%s", pointing, suffix), from)
	if len(b.pointings) > 1 {
		b.put(beam, "pointing", from, b.pointings[pointing])
	}
	return beam
}

func (b *beamList) addTied(pointing int) {
	count, from := b.whole(beamKey(pointing, "nrTiedArrayBeams"), 0, 0, 1024)
	before, warned := b.incoherent.beams, false
	for i := 0; i < count && b.err == nil; i++ {
		prefix, suffix := beamKey(pointing, fmt.Sprintf("TiedArrayBeam[%d].", i)), fmt.Sprintf("_B%03d", i)
		switch coherent, e := b.flag(prefix+"coherent", "true"); {
		case coherent && !b.coherent.enabled, !coherent && !b.incoherent.enabled:
			b.skip(e, "the output of this kind of beam is not enabled")
			continue
		case coherent:
			if beam := b.add(b.coherent, pointing, suffix, from); b.tracking {
				warned = b.aim(beam, pointing, prefix, warned)
			}
		case b.coherent.enabled && b.coherent.stokes == Voltages:
			b.skip(e, "a run cannot make an incoherent beam beside voltages")
			continue
		case b.incoherent.beams > before:
			b.skip(e, "the pointing already has its incoherent beam")
			continue
		default:
			b.put(b.add(b.incoherent, pointing, suffix, e), "incoherent", e, true)
		}
		if dm, e := b.real(prefix + "dispersionMeasure"); dm != 0 {
			b.skip(e, "beams are not dedispersed")
		}
	}
}

// aim gives a beam its direction. It warns, unless it has, of one that looks like an offset.
func (b *beamList) aim(beam *node, pointing int, prefix string, warned bool) bool {
	const stationBeam = 0.35 // radians: beyond the widest
	angle := "angle"
	if b.set.Get(prefix+"absoluteAngle1", "").Line > 0 {
		angle = "absoluteAngle"
	}
	b.direction(beam, indexPath("beamformer.beams", len(b.list.items)-1), prefix, angle)
	lon, e := b.real(prefix + angle + "1")
	lat, _ := b.real(prefix + angle + "2")
	lon0, _ := b.real(beamKey(pointing, "angle1"))
	lat0, _ := b.real(beamKey(pointing, "angle2"))
	apart := math.Acos(min(1, math.Sin(lat)*math.Sin(lat0)+math.Cos(lat)*math.Cos(lat0)*math.Cos(lon-lon0)))
	name := b.list.items[len(b.list.items)-1].entries[0].value.text
	b.later = append(b.later, func(c *Config) {
		switch f := c.Beamformer; {
		case f != nil && f.Offsets && angle == "angle":
			i := slices.IndexFunc(f.Beams, func(beam Beam) bool { return beam.Name == name })
			if i >= 0 && !f.Beams[i].move(lon0+lon, lat0+lat) {
				b.fail(e, "as an offset, it puts the beam beyond the pole")
			}
		case apart > stationBeam && !warned:
			b.remark(e, "is read as an absolute direction, and lies %.0f degrees from its pointing; if the beams' "+
				"angles are offsets, add --set beamformer.offsets=true", apart*180/math.Pi)
		}
	})
	return warned || apart > stationBeam
}

// move keeps a direction's frame, and reports whether there is such a place.
func (d *Direction) move(lon, lat float64) bool {
	if d.RA != nil {
		d.RA, d.Dec = new(sky.RightAscension(wrapped(lon))), new(sky.Latitude(lat))
	} else if d.Azimuth != nil {
		d.Azimuth, d.Elevation = new(sky.Angle(wrapped(lon))), new(sky.Latitude(lat))
	}
	return math.Abs(lat) <= math.Pi/2
}

func (b *beamList) addRings(pointing int) {
	rings, e := b.whole(beamKey(pointing, "nrTabRings"), 0, 0, math.MaxInt32)
	spacing, size := b.real(beamKey(pointing, "tabRingSize"))
	switch {
	case rings == 0:
	case !b.coherent.enabled || !b.tracking:
		b.skip(e, "rings need Output_CoherentStokes and Cobalt.delayCompensation")
	default:
		beam := b.add(b.coherent, pointing, "_ring", e)
		b.put(beam, "rings", e, rings)
		b.put(beam, "ring_spacing", size, radians(spacing))
		b.remark(e, "the rings are laid out on the sphere, so their directions and order are not exactly COBALT's")
	}
}

// settle picks the settings that all beams share, or nil if there is no beam.
func (b *beamList) settle() *beamKind {
	kind, other := b.coherent, b.incoherent
	for _, k := range []*beamKind{kind, other} {
		if k.enabled && k.beams == 0 {
			b.skip(k.enabledEntry, "no beam of this kind is made")
		}
	}
	if kind.beams == 0 {
		kind = other
	}
	for _, key := range []string{"nrDelayCompensationChannels", "nrHighResolutionChannels"} {
		channels, e := b.whole("Cobalt.BeamFormer."+key, kind.channels, 0, math.MaxInt32)
		if kind.beams > 0 && channels != kind.channels {
			b.skip(e, "beams are formed in their own channels, of which there are %d", kind.channels)
		}
	}
	if kind.beams == 0 {
		return nil
	}
	if kind.stokes == Voltages && kind.average != 1 {
		b.skip(kind.averageEntry, "voltages cannot be averaged, so every sample is kept")
		kind.average = 1
	}
	differ := func(differs bool, e parset.Entry, used any) {
		if differs && other.beams > 0 {
			b.skip(e, "all beams share their settings, so the coherent beams' %v is used", used)
		}
	}
	differ(other.stokes != kind.stokes, other.stokesEntry, kind.stokes)
	differ(other.channels != kind.channels, other.channelsEntry, kind.channels)
	differ(other.average != kind.average, other.averageEntry, kind.average)
	return kind
}
