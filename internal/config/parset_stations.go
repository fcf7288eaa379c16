package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/skyledger/skyledger/internal/parset"
)

const (
	sitePositions = "StationPositions.parset" // COBALT's own name for the file
	maxFields     = 1024
)

var fieldName = regexp.MustCompile(`^([A-Z]{2})(\d{3})(LBA|HBA[01]?)?$`)

// fields lists the antenna fields of some stations in COBALT's order, which fixes the antenna numbers.
func (v *converter) fields(stations parset.Entry) (fields []string) {
	set := v.set.Get("Observation.antennaSet", "LBA_INNER")
	name := strings.ToUpper(set.Value)
	core := map[string][]string{"HBA_JOINED": {"HBA"}, "HBA_ZERO": {"HBA0"}, "HBA_ONE": {"HBA1"},
		"HBA_DUAL": {"HBA0", "HBA1"}}[strings.TrimSuffix(name, "_INNER")]
	if strings.HasPrefix(name, "LBA") {
		core = []string{"LBA"}
	}
	if core == nil {
		v.fail(set, "%s is none of LBA_..., HBA_JOINED, HBA_ZERO, HBA_ONE and HBA_DUAL", quote(set.Value))
		return nil
	}
	for _, station := range v.items(stations) {
		switch m := fieldName.FindStringSubmatch(strings.ToUpper(station)); {
		case m == nil:
			v.fail(stations, "%s is not the name of a station, such as CS002", quote(station))
		case m[3] != "":
			fields = append(fields, m[0])
		case m[1] == "CS":
			for _, field := range core {
				fields = append(fields, m[0]+field)
			}
		default:
			fields = append(fields, m[0]+name[:3])
		}
	}
	group := func(field string) int { return map[string]int{"CS": -2, "RS": -1}[field[:2]] }
	slices.SortFunc(fields, func(a, b string) int {
		return cmp.Or(group(a)-group(b), strings.Compare(a[2:], b[2:]), strings.Compare(a, b))
	})
	if fields = slices.Compact(fields); len(fields) > maxFields {
		v.fail(stations, "has %d antenna fields; the limit is %d", len(fields), maxFields)
		return nil
	}
	return fields
}

func (v *converter) stations(root *node, bits int) (fields []string) {
	from := v.set.Get("Observation.VirtualInstrument.stationList", "")
	if fields = v.fields(from); len(fields) == 0 {
		v.fail(from, "is missing or empty; list the stations, as in [CS002, RS106]")
	}
	list := v.section(root, "stations", listNode, from)
	lanes := 1
	for _, field := range fields {
		if v.err != nil {
			return nil
		}
		station := v.item(list, field, from)
		v.position(station, "itrf_m", positionKey(field))
		lanes = max(lanes, v.layout(station, field, bits))
		v.corrections(station, field)
	}
	var unnamed []int
	for i, field := range fields {
		if !v.sources(list.items[i], field, lanes) {
			unnamed = append(unnamed, i)
		}
	}
	v.position(root, "reference_itrf_m", referenceKey)
	v.later = append(v.later, func(c *Config) { v.reviewStations(c, fields, unnamed) })
	return fields
}

const referenceKey = "Observation.referencePhaseCenter"

func positionKey(field string) string { return "PIC.Core." + field + ".phaseCenter" }

// position leaves out a position of zeros, which is how a parset says that it has none.
func (v *converter) position(m *node, key, parsetKey string) {
	e := v.set.Get(parsetKey, "")
	if xyz := v.items(e); slices.ContainsFunc(xyz, func(x string) bool { return strings.Trim(x, "0.") != "" }) {
		v.put(m, key, e, xyz)
	}
}

// layout returns the number of lanes that the field needs.
func (v *converter) layout(station *node, field string, bits int) int {
	table := func(own, common string) (IntList, parset.Entry) {
		e := v.set.Get("Observation.Dataslots."+field+"."+own, "")
		if e.Line == 0 {
			e = v.set.Get(common, "")
		}
		return v.numbers(e), e
	}
	lanes, lanesEntry := table("RSPBoardList", "Observation.rspBoardList")
	slots, slotsEntry := table("DataslotList", "Observation.rspSlotList")
	switch n := v.subbands; {
	case len(lanes)+len(slots) == 0 || n == 0:
		beamlets := 976 / bits
		return (n + beamlets - 1) / beamlets
	case len(lanes) < n:
		v.fail(lanesEntry, "gives %s lanes for %d subbands, and the observation has %d", field, len(lanes), n)
	case len(slots) < n:
		v.fail(slotsEntry, "gives %s slots for %d subbands, and the observation has %d", field, len(slots), n)
	case slices.Max(lanes[:n]) > 3:
		v.fail(lanesEntry, "there is no lane %d; a field has 0 to 3", slices.Max(lanes[:n]))
	default:
		v.put(station, "lanes", lanesEntry, lanes[:n])
		v.put(station, "slots", slotsEntry, slots[:n])
		return slices.Max(lanes[:n]) + 1
	}
	return 1
}

func (v *converter) corrections(station *node, field string) {
	if !v.tracking {
		return
	}
	prefix := fmt.Sprintf("PIC.Core.%s.%s.%s.", field, v.set.Get("Observation.antennaSet", "LBA_INNER").Value,
		v.set.Get("Observation.bandFilter", "LBA_30_70").Value)
	x, e := v.real(prefix + "phase0.X")
	y, _ := v.real(prefix + "phase0.Y")
	v.put(station, "phase", e, []string{radians(x), radians(y)})
	x, e = v.real(prefix + "delay.X")
	y, _ = v.real(prefix + "delay.Y")
	v.put(station, "delay", e, []string{fmt.Sprint(x), fmt.Sprint(y)})

	// COBALT takes a delay above zero to include the clock's.
	offset, e := v.real("PIC.Core." + field + ".clockCorrectionTime")
	if correct, _ := v.flag("Cobalt.correctClocks", "true"); correct && x <= 0 && y <= 0 {
		v.put(station, "clock_offset", e, offset)
	}
}

// sources gives the station so many lanes, and reports whether the parset named them.
func (v *converter) sources(station *node, field string, lanes int) bool {
	e := v.set.Get("PIC.Core."+field+".RSP.sources", "")
	sources := v.items(e)
	named := len(sources) > 0
	sources = sources[:min(len(sources), lanes)]
	for i, source := range sources {
		switch kind, rest, _ := strings.Cut(source, ":"); strings.ToLower(kind) {
		case "udp":
			sources[i] = udpScheme + strings.TrimPrefix(rest, "//")
		case "file":
			sources[i] = rest
		case "tcp", "null", "factory", "pipe":
			v.fail(e, "cannot read from %s; use udp:HOST:PORT or file:PATH", quote(source))
		}
	}
	for lane := 0; !named && lane < lanes; lane++ {
		number, _ := strconv.Atoi(field[2:5]) // fieldName admits only digits
		port := 10000 + 10*number + lane
		if strings.HasSuffix(field, "HBA1") {
			port += 6
		}
		sources = append(sources, fmt.Sprintf("%s0.0.0.0:%d", udpScheme, port))
	}
	v.put(station, "sources", e, sources)
	return named
}

func (v *converter) reviewStations(c *Config, fields []string, unnamed []int) {
	if i := slices.IndexFunc(unnamed, func(i int) bool { return !c.wasSet(StationKey(i, "sources")) }); i >= 0 {
		v.result.Partial = true
		v.remark(v.set.Get("PIC.Core."+fields[unnamed[i]]+".RSP.sources", ""), "is absent, so each field without "+
			"sources listens on its usual ports; for recordings use --set 'stations.%d.sources=[FILE]'", unnamed[i])
	}
	if i := slices.IndexFunc(c.Stations, func(s Station) bool { return s.ITRF == nil && s.ENU == nil }); i >= 0 && v.tracking {
		v.remark(v.set.Get(positionKey(c.Stations[i].Name), ""), "is absent; name the site's file with --set "+
			"positions=%s, or put that file beside the parset", sitePositions)
	}
}

// takePositions gives the stations that have none their positions from a parset. That is the file which the key
// positions names, or for a config that is itself a parset, the site's file beside it.
func (c *Config) takePositions() error {
	path := c.Positions
	if beside := filepath.Join(filepath.Dir(c.file), sitePositions); path == "" && c.parset != nil && isRegular(beside) {
		path = beside
	}
	if path == "" {
		return nil
	}
	text, err := ReadText(path, maxFileBytes)
	if err != nil {
		return c.Errorf("positions", "%w", err)
	}
	if !parset.Is(text) {
		return c.Errorf("positions", "%s is not a parset; it needs lines such as %s = [X, Y, Z]", path, positionKey("CS002LBA"))
	}
	v := converter{set: parset.Parse(text), file: origin{file: path}}
	for i, s := range c.Stations {
		if s.ITRF == nil && s.ENU == nil {
			v.take(c, &c.Stations[i].ITRF, StationKey(i, "itrf_m"), positionKey(s.Name))
		}
	}
	if c.Reference == nil && c.Site == nil {
		v.take(c, &c.Reference, "reference_itrf_m", referenceKey)
	}
	c.Positions = "" // the resolved config stands without the file
	return v.err
}

func (v *converter) take(c *Config, position **[3]float64, path, parsetKey string) {
	var found node
	if v.position(&found, path, parsetKey); len(found.entries) > 0 {
		d := decoder{origins: c.origins}
		v.err = cmp.Or(v.err, d.decode(reflect.ValueOf(position).Elem(), found.entries[0].value, path, ""))
	}
}
