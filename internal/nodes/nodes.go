// Package nodes shares a live observation among machines, through a JetStream key-value bucket. docs/nodes.md
// describes it.
//
// Under an observation's name the bucket has its head, a lease for each share and a log of what all must do. Every
// write is a compare-and-swap. A lease has lapsed once a node has itself seen it unchanged for its whole length, so
// clocks need not agree, and no lease lapses while the broker is away. Each node can put back what the broker lost.
package nodes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/steering"
)

// Protocol changes whenever a node of an earlier release could not work beside this one. The head, and the
// keys and states of leases, must stay readable, since they tell whether an observation of another is still going.
const Protocol = 1

var (
	// ErrRefused is wrapped where a node does not fit the observation that is going on.
	ErrRefused = errors.New("this node is refused")
	// ErrOver says that the observation has ended.
	ErrOver = errors.New("the observation is over")
	// ErrOtherParts says that the output folder belongs to an observation that this node cannot join.
	ErrOtherParts = errors.New("it has parts of an observation that is over, or that the broker does not know")
)

// Options describe a node.
type Options struct {
	Name   string // of the observation
	Node   string
	Nodes  config.Nodes
	Only   *int              // the one share that it may take; nil is any
	Digest map[string]string // of its config
	Build  string            // its commit, if known
	Secret string            // that signs the log; may be empty
	Parts  []string          // the ids of the observations whose parts are in its folder
	Log    *zap.Logger
}

// Head is what is fixed when the first node comes.
type Head struct {
	Protocol int               `json:"protocol"`
	Build    string            `json:"build"`
	ID       string            `json:"id"`
	Founder  string            `json:"founder"`
	Founded  time.Time         `json:"founded"`
	Shares   int               `json:"shares"`
	Lease    time.Duration     `json:"lease_ns"`
	Digest   map[string]string `json:"digest"`
}

// admits also refuses another commit, whose kernels may round differently.
func (h Head) admits(other Head) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w by the observation that %.64q began at %s: %s", ErrRefused, h.Founder,
			h.Founded.Format(time.RFC3339), fmt.Sprintf(format, args...))
	}
	const same = "use the same pipeline on all nodes"
	if h.Protocol != other.Protocol {
		return refuse("it is of an incompatible version, protocol %d, and this one speaks %d; %s", h.Protocol,
			other.Protocol, same)
	}
	if h.Build != "" && other.Build != "" && h.Build != other.Build {
		return refuse("it is of an incompatible version, commit %.12q, and this one is of %.12q; %s", h.Build,
			other.Build, same)
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(h.Digest)), maps.Keys(other.Digest))
	slices.Sort(keys)
	keys = slices.Compact(keys)
	if keys = slices.DeleteFunc(keys, func(key string) bool { return h.Digest[key] == other.Digest[key] }); len(keys) > 0 {
		return refuse("its config differs in %.300s; use the same one, or give this observation another name",
			strings.Join(keys, ", "))
	}
	return nil
}

// Progress is how a node is getting on with its share. Its times are data time, and zero until data has come.
type Progress struct {
	From    time.Time `json:"from,omitzero"` // by which it was making whole integrations
	Sealed  time.Time `json:"sealed,omitzero"`
	Verdict string    `json:"verdict,omitempty"`
	Reasons []string  `json:"reasons,omitempty"`
}

// The kinds of event that a holder is told of.
const (
	Unrenewed = "lease_unrenewed"
	Renewed   = "lease_renewed"
	Lost      = "lease_lost"
)

// The states of a lease.
const (
	held     = "held"
	released = "released" // its node has left
	done     = "done"     // its node has reached the observation's end
)

// Lease is a node's hold on a share.
type Lease struct {
	Share  int    `json:"share"`
	Term   int    `json:"term"` // counts the share's holders, from 1
	State  string `json:"state"`
	Node   string `json:"node"`
	Member string `json:"member"` // tells apart the processes of one node
	Heard  int    `json:"heard"`  // entries of the log that it has acted on
	Missed int    `json:"missed"` // the last that came too late for it, from 1
	Progress
}

// Left reports whether its node gave it up.
func (l Lease) Left() bool { return l.State == released || l.State == done }

// Entry is one item of the log. One of its first four fields is set.
type Entry struct {
	Start  time.Time        `json:"start,omitzero"`
	Change *steering.Change `json:"change,omitempty"`
	Stop   *Stop            `json:"stop,omitempty"`
	Dump   *float64         `json:"dump_s,omitempty"`
	By     string           `json:"by"` // the member that wrote it
}

// Stop is an end for all nodes, in place of any earlier one.
type Stop struct {
	At  time.Time `json:"at,omitzero"` // zero if no node has data
	Now bool      `json:"now"`         // it was asked for without a time, so a node without data does not wait
}

// Lanes lists those of one share. Shares are as even as they can be.
func Lanes(share, shares, lanes int) (own []int) {
	for lane := share * lanes / shares; lane < (share+1)*lanes/shares; lane++ {
		own = append(own, lane)
	}
	return own
}

// tick is how often a node looks at the bucket. A change must reach it within the lead.
func (o Options) tick() time.Duration {
	return min(o.Nodes.Lease/5, o.Nodes.Lead/2, 250*time.Millisecond)
}
