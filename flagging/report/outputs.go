package report

import (
	"cmp"
	"slices"
	"strings"
	"syscall"

	"github.com/skyledger/skyledger/flagging"
)

// outputIncidents joins losses that are close in time, whatever their output: one full disk strikes them all.
func (n narrator) outputIncidents() (list []Incident) {
	if !n.filter.wants(Output) {
		return nil
	}
	losses := n.chosenLosses()
	slices.SortStableFunc(losses, func(a, b flagging.Loss) int { return cmp.Compare(a.First, b.First) })
	var c chain
	for _, l := range losses {
		c.add(piece{span: span{l.First, l.First + l.Samples}}, burstReach*n.step)
	}
	for _, p := range c.folded() {
		count := 0
		for count < len(losses) && losses[count].First <= p.to {
			count++
		}
		list, losses = append(list, n.outputIncident(p, losses[:count])), losses[count:]
	}
	return list
}

func (n narrator) outputIncident(p piece, losses []flagging.Loss) Incident {
	in := n.incident(finding{kind: OutputLoss, cause: Output, piece: p})
	var reasons []string
	full := false
	for _, l := range losses {
		i := slices.IndexFunc(in.Outputs, func(o Unstored) bool { return o.Product == l.Product && o.Output == l.Output })
		if i < 0 {
			i, in.Outputs = len(in.Outputs), append(in.Outputs, Unstored{Product: l.Product, Output: l.Output})
		}
		in.Outputs[i].Weight += l.Weight
		if strings.Contains(l.Message, syscall.ENOSPC.Error()) {
			full = true
		} else if len(reasons) < 2 {
			reasons = appendNew(reasons, l.Message)
		}
	}
	for i := range in.Outputs {
		o := &in.Outputs[i]
		expected := max(o.Weight, 1)
		if at, ok := n.productAt[o.Product]; ok {
			expected = max(expected, n.weights[at].Expected)
		}
		o.share, in.Percent = share(o.Weight, expected), max(in.Percent, 100*float64(o.Weight)/float64(expected))
	}
	in.Summary = strings.TrimSuffix("An output failed: "+strings.Join(reasons, "; "), ": ") + "."
	in.Action, in.Advice = "The pipeline dropped what it could not store.", "Check the disk and its speed."
	if full {
		in.Summary, in.Advice = "The disk was full: "+syscall.ENOSPC.Error()+".", "Make room on it."
	}
	if p.to < n.reached-burstReach*n.step && p.to < n.covered.to {
		in.Action = "The pipeline dropped what it could not store, and wrote again afterwards."
	}
	return in
}
