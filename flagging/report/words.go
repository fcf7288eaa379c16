package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/flagging"
)

const (
	wentOn       = "The pipeline gave those samples no weight, and went on."
	damageAdvice = "Check the disk, or copy the ledger again from where it was written."
)

// describe gives an incident its words.
func (n narrator) describe(in *Incident, f *finding) {
	who, where := n.who(in), n.where(in)
	in.Action = wentOn
	switch f.kind {
	case StationDown, LaneDown, SteadyLoss, Gap, AllStations:
		n.describeInput(in, f, who, where)
	case Overrun:
		in.Summary = fmt.Sprintf("This host fell behind, and dropped data of %s%s.", who, where)
		in.Advice = "Look for other load or a slow backend, or raise input.buffer."
	case NoBackend:
		in.Summary = fmt.Sprintf("No backend processed the data%s.", where)
		in.Advice = "See the faults and events, and run pipeline doctor."
	case Interference:
		in.Summary = fmt.Sprintf("Interference took %s of %s at %s.", n.density(in), n.band(in), who)
		in.Action = "The pipeline gave the flagged channels no weight."
	case NoRecord:
		n.describeUnknown(in, where)
	default:
		in.Summary = fmt.Sprintf("The data of %s%s was flagged as %s.", who, where, f.cause)
		if f.cause == flagging.Operator {
			in.Summary = fmt.Sprintf("The data of %s%s was flagged on request.", who, where)
		}
	}
	if f.folded > 0 {
		in.Summary = fmt.Sprintf("%s smaller incidents of the kind %s, at %s%s. Narrow the report to see each.",
			count(int64(f.folded)), f.kind, who, where)
	}
}

func (n narrator) describeInput(in *Incident, f *finding, who, where string) {
	subject, missing := strings.ToUpper(who[:1])+who[1:], f.cause == flagging.Missing
	lost, hints := "lost", []string{"wrong_clock", "cut_file", "read_error"}
	if !missing {
		lost, hints = "could not be trusted for", []string{"invalid_packet", "junk", "wrong_clock"}
	}
	in.Advice = "Check the station and its link."
	switch f.kind {
	case StationDown, LaneDown:
		if in.Summary = subject + " sent nothing" + where + "."; f.kind == StationDown && missing {
			in.Summary = subject + " went dead: no packet came on any lane."
		} else if !missing {
			in.Summary = subject + " sent only invalid data" + where + "."
		}
	case SteadyLoss:
		in.Summary = fmt.Sprintf("%s steadily %s %s of the packets%s.", subject, lost, n.density(in), where)
		if !missing {
			in.Summary = fmt.Sprintf("%s steadily sent %s invalid data%s.", subject, n.density(in), where)
		}
		in.Advice, hints = "Check that link: its cable, switch port and socket.", append(hints, "kernel_drops")
		if f.stations.size() > 1 {
			in.Advice = "Check what those links share: the switch, and this host's network card and socket buffers."
		}
	case Gap:
		each := in.Samples / int64(max(1, len(in.Stations)*len(in.Subbands)))
		in.Summary = fmt.Sprintf("%s %s %s of data%s.", subject, lost, lasting(n.timeline.duration(each)), where)
		in.Advice = ""
	default:
		in.Summary = fmt.Sprintf("All stations that were sending lost data at once%s (%s).", where, who)
		if f.stations.size() == len(n.run.Stations) {
			in.Summary = "All stations lost data at once" + where + "."
		}
		in.Advice = "The cause is one that they share: a stall of this host or its switch, or a gap in all recordings."
		if hints = []string{"kernel_drops"}; !missing {
			in.Summary = "The data of all stations was invalid at once" + where + "."
			in.Advice = "The cause is one that they share: check their clock, the input's settings and the delays' span."
		}
	}
	for _, e := range n.report.Events {
		if slices.Contains(hints, e.Kind) && (e.Station < 0 || f.stations.has(e.Station)) &&
			(e.Lane < 0 || f.lanes.has(e.Lane)) {
			in.Advice = strings.TrimSpace(in.Advice + " See the event " + e.Kind + ".")
			break
		}
	}
}

func (n narrator) describeUnknown(in *Incident, where string) {
	in.Summary = "The ledger has no record of the data" + where + "."
	in.Action = "Its samples count as unknown; the products may hold them."
	overflow := func(e flagging.Event) bool { return e.Kind == "ledger_overflow" }
	takeover := func(e flagging.Event) bool { return e.Kind == "takeover" && slices.Contains(in.Lanes, e.Lane) }
	switch {
	case slices.ContainsFunc(n.damage, func(d flagging.Damage) bool { return !d.Torn }):
		in.Summary += " It is damaged: " + n.damagePlaces() + "."
		in.Advice = damageAdvice
	case n.closing == nil && in.at.to == n.reached:
		in.Advice = "The run was killed there, or is still going."
	case slices.ContainsFunc(n.events, takeover):
		in.Summary = "No node recorded the data" + where + "."
		in.Action = "Its samples count as unknown."
		in.Advice = "A node had died or left: see the event takeover, and that node's log."
	case slices.ContainsFunc(n.events, overflow):
		in.Advice = "Its disk was full or stalled: see the event ledger_overflow."
	}
}

func (n narrator) damagePlaces() string {
	var places []string
	for _, d := range n.damage {
		places = append(places, fmt.Sprintf("%s at offset %d", d.Segment, d.Offset))
	}
	return few(places, 3)
}

func (n narrator) who(in *Incident) string {
	const named = 6
	switch stations := len(in.Stations); {
	case stations > 1 && stations == len(n.run.Stations):
		return fmt.Sprintf("all %d stations", stations)
	case stations > named:
		return fmt.Sprintf("%d of %d stations", stations, len(n.run.Stations))
	default:
		return plural(stations, "station") + " " + strings.Join(in.Stations, ", ")
	}
}

// where is empty for the whole band.
func (n narrator) where(in *Incident) string {
	if len(in.Lanes) == len(n.lanes) {
		return ""
	}
	return " on " + plural(len(in.Lanes), "lane") + " " + spans(in.Lanes)
}

func (n narrator) band(in *Incident) string {
	text := plural(len(in.Subbands), "subband") + " " + spans(in.Subbands)
	var hz []float64
	for _, subband := range in.Subbands {
		hz = append(hz, n.frequency(subband))
	}
	switch low, high := slices.Min(hz), slices.Max(hz); low {
	case 0:
		return text
	case high:
		return fmt.Sprintf("%s (%s MHz)", text, megahertz(low))
	default:
		return fmt.Sprintf("%s (%s to %s MHz)", text, megahertz(low), megahertz(high))
	}
}

// density is the share that was lost of the incident's own stations, subbands and time.
func (n narrator) density(in *Incident) string {
	all := float64(len(in.Stations)) * float64(len(in.Subbands)) * float64(in.at.length())
	return percent(float64(in.Samples), max(0, all-float64(in.Samples)))
}
