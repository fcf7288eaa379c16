package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// trouble is the faults of one incident, and the blocks that they cost.
type trouble struct {
	faults []flagging.Fault
	finding
}

// faultIncidents takes from found the losses that faults explain, and returns the rest.
func (n narrator) faultIncidents(faults []flagging.Fault, found []finding) (list []Incident, rest []finding) {
	troubles := n.troubles(faults)
	for _, f := range found {
		// Of faults that follow each other, the last is the one that the pipeline gave up at.
		i := len(troubles) - 1
		for ; i >= 0 && (f.kind != NoBackend || !n.explains(&troubles[i], f.span)); i-- {
		}
		if i < 0 {
			rest = append(rest, f)
			continue
		}
		if troubles[i].samples == 0 {
			troubles[i].span = f.span // without the neighbours that ran again
		}
		troubles[i].absorb(f)
	}
	if len(troubles) > maxOfAKind {
		slices.SortStableFunc(troubles, func(a, b trouble) int { return cmp.Compare(b.samples, a.samples) })
		last := &troubles[maxOfAKind-1]
		for _, t := range troubles[maxOfAKind:] {
			last.take(t)
		}
		troubles = troubles[:maxOfAKind]
	}
	for _, t := range troubles {
		list = append(list, n.faultIncident(&t))
	}
	return list, rest
}

// troubles joins a fault to the one before if a block failed again in the same way, or was lost in the end.
func (n narrator) troubles(faults []flagging.Fault) (troubles []trouble) {
	for _, f := range faults {
		t := trouble{[]flagging.Fault{f}, finding{kind: GPUFault, cause: flagging.GPU, piece: piece{span: n.struckBy(&f)}}}
		if i := len(troubles) - 1; i >= 0 {
			last := &troubles[i].faults[len(troubles[i].faults)-1]
			again := func(number int64) bool { return slices.Contains(last.Blocks, number) && n.struck[number].lost }
			if slices.ContainsFunc(f.Blocks, again) || f.Name == last.Name && f.Device == last.Device &&
				len(f.Blocks) == 1 && slices.Contains(last.Blocks, f.Blocks[0]) {
				troubles[i].take(t)
				continue
			}
		}
		troubles = append(troubles, t)
	}
	return troubles
}

func (t *trouble) take(o trouble) {
	if t.length() == 0 {
		t.span = o.span
	} else if o.length() == 0 {
		o.span = t.span
	}
	t.absorb(o.finding)
	t.faults = append(t.faults, o.faults...)
}

// explains says whether a block that was in flight at a fault was lost within a span.
func (n narrator) explains(t *trouble, at span) bool {
	return slices.ContainsFunc(t.faults, func(fault flagging.Fault) bool {
		return slices.ContainsFunc(fault.Blocks, func(number int64) bool {
			b := n.struck[number]
			return b.lost && b.shared(at) > 0
		})
	})
}

func (n narrator) faultIncident(t *trouble) Incident {
	in := n.incident(t.finding)
	slices.SortStableFunc(t.faults, func(a, b flagging.Fault) int { return a.Time.Compare(b.Time) })
	var names, devices, actions []string
	var outage time.Duration
	drills := true
	for _, f := range t.faults {
		in.Faults = append(in.Faults, faultOf(f))
		names, devices = appendNew(names, faultOf(f).title()), appendNew(devices, f.Device)
		actions, outage, drills = appendNew(actions, actionWords(f.Action)), max(outage, f.Outage), drills && f.Injected
	}
	first, last := t.faults[0], t.faults[len(t.faults)-1]
	if in.Count = int64(len(t.faults)); in.Start == nil {
		end := last.Time.Add(last.Outage)
		in.Start, in.End, in.WallClock = &first.Time, &end, true
	}
	in.Summary = "The backend failed"
	if len(devices) > 0 {
		in.Summary += " on " + few(devices, 3)
	}
	in.Summary += ": " + few(names, 3) + "."
	in.Action = fmt.Sprintf("The pipeline %s; the outage was %s.", cmp.Or(strings.Join(actions, ", then "), "went on"),
		lasting(outage))
	switch {
	case n.explains(t, t.span):
		in.Action += " It gave up the blocks that it could not finish."
	case t.length() > 0:
		in.Action += " The blocks in flight ran again, and nothing was lost."
	}
	if !drills {
		in.Advice = "If it recurs, run pipeline doctor."
	}
	return in
}

func appendNew(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func actionWords(action string) string {
	switch action {
	case "":
		return ""
	case "retry":
		return "went on with smaller batches"
	case "rebuild_context":
		return "rebuilt the context"
	case "replace_worker":
		return "replaced the worker"
	case "portable_kernels":
		return "changed to the portable kernels"
	case "move_to_other_cards":
		return "set the card aside and used the others"
	case "move_to_cpu":
		return "set the card aside and used the CPU"
	case "flag":
		return "set the card aside and flagged its blocks"
	case "stop":
		return "stopped"
	case "replace_standby":
		return "replaced the standby"
	}
	return "took the action " + action
}
