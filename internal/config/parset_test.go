package config

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/internal/testenv"
)

const smallParset = `Observation.ObsID = 7
Observation.VirtualInstrument.stationList = [DE609, FR606, RS106, DE605,
  CS002]
Observation.antennaSet = HBA_DUAL_INNER
Observation.bandFilter = HBA_170_230
Observation.sampleClock = 160
Observation.nrBitsPerSample = 8
Observation.startTime = '2014-04-18 15:02:00'
Observation.stopTime = 2014-Apr-18 15:03:30
Observation.Beam[0].subbandList = [100..222]
Observation.Beam[0].angle1 = -0.5
Observation.Beam[0].angle2 = 0.25
Observation.Beam[0].target = Nançay's field
Observation.DataProducts.Output_Correlated.enabled = T
Cobalt.blockSize = 156250
Cobalt.Correlator.nrBlocksPerIntegration = 2
PIC.Core.RS106HBA.RSP.sources = [file:données/a b.raw, udp:127.0.0.1:4346, null:]
PIC.Core.RS106HBA.clockCorrectionTime = 1e-6
PIC.Core.DE605HBA.clockCorrectionTime = 2e-6
PIC.Core.DE605HBA.HBA_DUAL_INNER.HBA_170_230.delay.Y = 6.895e-06
PIC.Core.DE605HBA.HBA_DUAL_INNER.HBA_170_230.phase0.X = -1.25
`

// outline is what a parset must get right, in a line.
func outline(c *Config) string {
	direction := func(d Direction) string {
		if s := d.Sky(); s != nil {
			return fmt.Sprintf("@%.5f,%.5f", s.Lon, s.Lat)
		}
		return ""
	}
	first, last := c.Stations[0], c.Stations[len(c.Stations)-1]
	text := fmt.Sprintf("%s %s+%v; %d %s..%s; %d bits zone %d %v %v %v", c.Name, c.Start.Format("2006-01-02T15:04:05"), c.Duration,
		len(c.Stations), first.Name, last.Name, c.Input.Bits, c.Input.NyquistZone, c.Input.Subbands, last.Lanes, last.Slots)
	pointings, _ := c.AllPointings()
	for _, p := range pointings {
		text += fmt.Sprintf("; %s%s%v", p.Name, direction(p.Direction), p.Subbands)
	}
	if c.Correlator.Enabled {
		text += fmt.Sprintf("; %d channels %v", c.Channels, c.Correlator.Integration)
	}
	if f := c.Beamformer; f != nil {
		text += fmt.Sprintf("; %d beams %s %dx%d", len(f.Beams), f.Stokes, f.Channels, f.TimeIntegration)
		for _, b := range f.Beams[max(0, len(f.Beams)-3):] {
			text += fmt.Sprintf(" %s%s%s", b.Name, direction(b.Direction), b.Pointing)
			text += map[bool]string{true: "(incoherent)"}[b.Incoherent] + map[bool]string{true: "(eye)"}[b.FlysEye]
			if b.Rings > 0 {
				text += fmt.Sprintf("(%d x %v)", b.Rings, float64(b.RingSpacing))
			}
		}
	}
	for _, note := range c.Parset().NotHonoured {
		text += " !" + note.Key[strings.LastIndex(note.Key, ".")+1:]
	}
	return text
}

func TestRealParsetsGiveTheirObservations(t *testing.T) {
	const (
		pulsar = "L192676 2013-12-05T14:15:00+3s; 2 CS002HBA0..CS501HBA0; 16 bits zone 2 [246..248] [3*0] [0..2]; " +
			"B1919+21@5.06908,0.38195[]; "
		ownChannels = " !nrDelayCompensationChannels !nrHighResolutionChannels"
	)
	positions := "positions=" + testenv.Shared(t, "data/lofar/StationPositions.parset")
	for name, want := range map[string]string{
		"correlated": "L220133 2014-04-18T15:02:00+2m0s; 38 CS001LBA..RS509LBA; 16 bits zone 1 [156..399] " +
			"[61*0, 61*1, 61*2, 61*3] [0..60, 0..60, 0..60, 0..60]; 3C 196@2.15374,0.84155[]; 64 channels 1.00663296s !correctBandPass",
		"cs_is": "L221197 2014-04-22T15:37:00+5m0s; 12 CS002HBA0..CS007HBA1; 8 bits zone 2 [100..261, 100..261, 100..261] " +
			"[122*0, 122*1, 122*2, 120*3] [0..121, 0..121, 0..121, 0..119]; B0329+54@0.92934,0.95258[0..161]; " +
			"FIELD 2@1.04980,0.95258[162..323]; FIELD 3@0.80889,0.95258[324..485]; 42 beams I 16x6 " +
			"SAP002_B011@6.18646,0.00000FIELD 3 SAP002_B012FIELD 3(incoherent) SAP002_ringFIELD 3(4 x 0.00428)" +
			ownChannels + " !correctBandPass",
		"tCommensal_3sec_2st_3sb": pulsar + "16 channels 1.00663296s; 2 beams I 1x16 SAP000_B000@5.06908,0.38195 " +
			"SAP000_B001(incoherent)" + ownChannels + " !correctBandPass",
		"tComplexVoltages_3sec_2st_3sb": pulsar + "1 beams XY 1x1 SAP000_B000@5.16908,0.28195" + ownChannels + " !timeIntegrationFactor",
		"tFlysEye_3sec_2st_3sb":         pulsar + "1 beams I 1x16 SAP000(eye)" + ownChannels,
		"tCorrelate_3sec_2st_5sb": "L76966 2012-11-21T12:47:00+3s; 2 RS106HBA..RS205HBA; 8 bits zone 2 [24..28] [5*0] [0..4]; " +
			"3c196@2.15374,0.84155[]; 16 channels 251.65824ms !correctBandPass",
	} {
		c, err := Load(testenv.Shared(t, "data/parsets/"+name+".parset"), []string{positions})
		if err != nil {
			t.Fatal(err)
		}
		if got := outline(c); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
		if i := c.StationIndex("CS002HBA0"); i >= 0 {
			equal(t, *c.Stations[i].ITRF, [3]float64{3826600.961, 460953.402, 5064881.136})
		}
		equal(t, *c.Reference, [3]float64{3826577.066, 461022.948, 5064892.786})
		var yaml strings.Builder
		equal(t, c.WriteYAML(&yaml), error(nil))
		c.parset = nil
		equal(t, values(mustLoad(t, yaml.String())), values(c))
	}
}

func TestBeamsThatLookLikeOffsetsAreNotedAndCanBeReadSo(t *testing.T) {
	path := testenv.Shared(t, "data/parsets/cs_is.parset")
	for offsets, want := range map[bool]string{false: "6.19545 0.01750 true", true: "0.96206 0.97008 false"} {
		c, err := Load(path, []string{fmt.Sprint("beamformer.offsets=", offsets)})
		if err != nil {
			t.Fatal(err)
		}
		d := c.Beamformer.Beams[14+2].Sky() // SAP001_B002
		equal(t, fmt.Sprintf("%.5f %.5f %v", d.Lon, d.Lat, strings.Contains(fmt.Sprint(c.Parset().Remarks), "offsets")), want)
	}
}

func TestParsetsAsPeopleSaveThemGiveTheSameObservation(t *testing.T) {
	for name, text := range map[string]string{
		"plain": smallParset, "CRLF": strings.ReplaceAll(smallParset, "\n", "\r\n"), "BOM": "\ufeff" + smallParset,
		"UTF-16":      asUTF16("\ufeff"+smallParset, binary.LittleEndian),
		"no spaces":   strings.ReplaceAll(smallParset, " = ", "="),
		"prefixed":    strings.ReplaceAll(smallParset, "Cobalt.", "ObsSW.Observation.ObservationControl.OnlineControl.Cobalt."),
		"letter case": strings.NewReplacer("HBA_DUAL", "hba_dual", "CS002", "cs002", "HBA_170", "Hba_170").Replace(smallParset),
		"repeated":    "Observation.sampleClock = 200\n" + smallParset + "Observation.nrBitsPerSample = \"8\" # again\n",
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, sitePositions, "PIC.Core.FR606HBA.phaseCenter = [4324016.708, 165545.525, 4670271.363]")
			path := write(t, dir, "no-extension", text)
			c, err := Load(path, nil)
			if err != nil || !IsConfig(path) {
				t.Fatal(err)
			}
			equal(t, outline(c), "L7 2014-04-18T15:02:00+1m30s; 6 CS002HBA0..DE609HBA; 8 bits zone 3 [100..222] [] []; "+
				"Nançay's field@5.78319,0.25000[]; 64 channels 2s !correctBandPass")
			equal(t, c.Stations[1], Station{Name: "CS002HBA1", Sources: []string{"udp://0.0.0.0:10026", "udp://0.0.0.0:10027"}})
			equal(t, c.Stations[2], Station{Name: "RS106HBA", ClockOffset: 1e-6,
				Sources: []string{dir + "/données/a b.raw", "udp://127.0.0.1:4346"}})
			s := c.Stations[3]
			equal(t, []any{s.Name, s.ClockOffset, s.Delay, s.Phase}, []any{"DE605HBA", Seconds(0), [2]Seconds{0, 6.895e-6}, [2]sky.Angle{-1.25}})
			equal(t, c.Stations[4].ITRF[1], 165545.525)
		})
	}
}

func TestKeysThatCannotBeHonouredAreListed(t *testing.T) {
	beams := smallParset + `Cobalt.correctBandPass = F
Observation.DataProducts.Output_CoherentStokes.enabled = true
Observation.DataProducts.Output_IncoherentStokes.enabled = true
Observation.Beam[0].nrTiedArrayBeams = 2
Observation.Beam[0].TiedArrayBeam[1].coherent = false
Observation.Beam[0].TiedArrayBeam[0].angle2 = 0.01
Observation.Beam[0].TiedArrayBeam[0].absoluteAngle1 = -0.5
Observation.Beam[0].TiedArrayBeam[0].absoluteAngle2 = 0.26
Cobalt.BeamFormer.stationList = [RS106, CS002]
`
	c := mustLoad(t, beams)
	equal(t, c.Beamformer.Stations, []string{"CS002HBA0", "CS002HBA1", "RS106HBA"})
	equal(t, *c.Beamformer.Beams[0].Sky(), sky.Direction{Lon: 2*math.Pi - 0.5, Lat: 0.26})
	for line, want := range map[string]string{
		"": "",
		"Observation.Beam[0].TiedArrayBeam[0].dispersionMeasure = 26.8": "dispersionMeasure",
		"Cobalt.BeamFormer.IncoherentStokes.which = IQUV":               "IncoherentStokes.which",
		"Cobalt.BeamFormer.CoherentStokes.which = XXYY":                 "IncoherentStokes.enabled Beam[1].coherent",
		"Cobalt.BeamFormer.CoherentStokes.subbandsPerFile = 20":         "subbandsPerFile",
		"Cobalt.Correlator.integrationTime = 5":                         "integrationTime",
		"Cobalt.Correlator.dopplerCorrection = true":                    "dopplerCorrection",
		"Cobalt.delayCompensation = false":                              "Beam[0].angle1",
	} {
		if notes := mustLoad(t, beams+line).Parset().NotHonoured; !slices.EqualFunc(notes, strings.Fields(want),
			func(n Note, key string) bool { return strings.HasSuffix(n.Key, key) && n.Line > 0 }) {
			t.Errorf("%s: %v", line, notes)
		}
	}
	equal(t, len(mustLoad(t, smallParset, "calibration.bandpass=filter.dat").Parset().NotHonoured), 0)
}

func TestMistakesInAParsetNameTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		"Observation.Beam[0].subbandList = [0..99999999]":     "limit of 4096",
		"Observation.Beam[0].subbandList = [510..512]":        "512 is not a LOFAR subband",
		"Observation.Beam[0].angle2 = 0,25":                   "not a finite number",
		"Observation.Beam[0].angle2 = 48.2":                   "dec",
		"Observation.Beam[0].directionType = SUN":             "--set 'pointing={ra",
		"Observation.nrBeams = 1e9":                           "from 1 to 64",
		"Observation.stopTime = 2014-04-18 15:02:00":          "not after the start",
		"Observation.startTime = 04/05/2014":                  "not a time",
		"Observation.antennaSet = HBA":                        "none of",
		"Observation.nrBitsPerSample = 12":                    "not one of",
		"Observation.rspBoardList = [5*0]":                    "lanes for 5 subbands",
		"Observation.VirtualInstrument.stationList = [Exloo]": "not the name of a station",
		"Cobalt.Correlator.nrChannelsPerSubband = 48":         "not a power of two",
		"Cobalt.delayCompensation = perhaps":                  "neither true nor false",
		"PIC.Core.RS106HBA.phaseCenter = [1, 2]":              "needs exactly 3",
	} {
		_, err := Load(write(t, t.TempDir(), "p", smallParset+line), nil)
		if err == nil || !strings.Contains(err.Error(), "p:22: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
	c := mustLoad(t, smallParset+"Observation.Beam[0].directionType = SUN", "pointing={ra: 90deg, dec: 0}")
	equal(t, *c.Pointing.Sky(), sky.Direction{Lon: math.Pi / 2})
}

func TestTextHeadersOfRecordingsAreNotConfigs(t *testing.T) {
	for _, header := range []string{"HEADER DADA # kind\nHDR_SIZE 8192\n", fmt.Sprintf("%-80s", "RA_STR  = '18:10:37.2800'")} {
		equal(t, IsConfig(write(t, t.TempDir(), "recording", header+strings.Repeat(" ", 8000))), false)
	}
}

func FuzzParset(f *testing.F) {
	f.Add(smallParset)
	f.Add(smallParset + "Observation.DataProducts.Output_CoherentStokes.enabled=T\nObservation.Beam[0].nrTabRings=1\n" +
		"Observation.Beam[0].tabRingSize=.1\nObservation.Beam[0].nrTiedArrayBeams=2\nCobalt.BeamFormer.flysEye=F\n" +
		"Observation.rspBoardList=[61*(0;1),2]\nObservation.rspSlotList=[{000..122}]\nObservation.nrBeams=1")
	f.Fuzz(func(t *testing.T, text string) {
		c := Default()
		c.file = os.DevNull
		if c, err := c.loadParset(text, "/", nil); err == nil {
			var yaml strings.Builder
			equal(t, c.WriteYAML(&yaml), error(nil))
			mustLoad(t, yaml.String())
		}
	})
}
