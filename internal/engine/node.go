package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/nodes"
)

// leaseFile says in each part of a live observation which that is, and who wrote the part.
const leaseFile = "lease.json"

type partLease struct {
	Version     int    `json:"version"`
	Observation string `json:"observation"`
	Node        string `json:"node"`
	Share       int    `json:"share"`
	Term        int    `json:"term"`
}

// NodeOptions describe one of the machines that share a live observation.
type NodeOptions struct {
	Options
	Name  string // empty: the host's
	Share *int   // the only one that it may take; nil is any
	// Dated, if set, gives the output folder of an observation that began at some time.
	Dated func(founded time.Time) string
}

// Node is a machine that has joined an observation. It works on one share at a time, or waits as a spare.
type Node struct {
	Out   string
	Parts []string // the folders that it has written

	options NodeOptions
	lanes   int
	broker  *control.Broker
	member  *nodes.Member
}

// planShares checks that a config can be shared, and gives its number of lanes.
func planShares(cfg *config.Config) (lanes int, err error) {
	switch {
	case cfg.Control.NATS == "":
		return 0, cfg.Errorf("nodes.shares", "nodes meet on an outside NATS server with JetStream: set control.nats")
	case cfg.Name == "":
		return 0, cfg.Errorf("nodes.shares", "nodes find each other by the observation's name: set name")
	case listensForVDIF(cfg):
		return 0, cfg.Errorf("nodes.shares", "only LOFAR packets can be shared among nodes; run VDIF on one")
	}
	r := newPipeline(Options{Config: cfg}, true)
	defer r.close()
	o, _, _, err := r.describe()
	if err != nil {
		return 0, err
	}
	if cfg.Nodes.Shares > len(o.Lanes) {
		return 0, cfg.Errorf("nodes.shares", "%d shares need as many lanes, and the observation has %d", cfg.Nodes.Shares,
			len(o.Lanes))
	}
	return len(o.Lanes), nil
}

// rehearse plans each share that a node may take, so that a spare does not fail when it is needed.
func (o NodeOptions) rehearse(lanes int) error {
	shares := o.Config.Nodes.Shares
	if o.Share != nil && (*o.Share < 0 || *o.Share >= shares) {
		return o.Config.Errorf("nodes.shares", "there is no share %d: they are numbered 0 to %d", *o.Share, shares-1)
	}
	var devices []int
	for share := range shares {
		if o.Share != nil && *o.Share != share {
			continue
		}
		r := newPipeline(Options{Config: o.Config, Memory: o.Memory, Lanes: nodes.Lanes(share, shares, lanes)}, true)
		r.devices = devices
		err := r.plan()
		if r.close(); err != nil {
			return err
		}
		devices = r.devices
	}
	return nil
}

// OpenNode joins the observation, and waits for its broker if need be. Unless it fails, the caller must call Run.
func OpenNode(ctx context.Context, o NodeOptions) (n *Node, err error) {
	cfg := o.Config
	host, _ := os.Hostname()
	o.Name, o.Log = control.Token(cmp.Or(o.Name, host)), cmp.Or(o.Log, zap.NewNop())
	n = &Node{Out: o.Out, options: o}
	if n.lanes, err = planShares(cfg); err != nil {
		return nil, err
	}
	if err := o.rehearse(n.lanes); err != nil {
		return nil, err
	}
	joining := nodes.Options{Name: cfg.Name, Node: o.Name, Nodes: cfg.Nodes, Only: o.Share, Build: cluster.Build(), Log: o.Log}
	if joining.Digest, err = cfg.Digest(); err != nil {
		return nil, err
	}
	if joining.Secret, err = control.Secret(cfg.Control); err != nil {
		return nil, err
	}
	if o.Dated == nil {
		if joining.Parts, err = observationsIn(o.Out); err != nil {
			return nil, err
		}
	}
	if n.broker, err = awaitBroker(ctx, cfg.Control, o.Log); err != nil {
		return nil, err
	}
	if n.member, err = nodes.Join(ctx, n.broker, joining); err != nil {
		n.broker.Close()
		switch {
		case errors.Is(err, nodes.ErrOtherParts):
			err = fmt.Errorf("%q %w: %w; choose another folder", o.Out, ErrHoldsRun, err)
		case errors.Is(err, nodes.ErrRefused):
			err = cfg.Errorf("name", "%w", err)
		}
		return nil, err
	}
	if o.Dated != nil {
		n.Out = o.Dated(n.member.Head.Founded)
	}
	if err := os.MkdirAll(filepath.Join(n.Out, partsFolder), 0o777); err != nil {
		n.broker.Close()
		return nil, fmt.Errorf("cannot make the output folder: %w", err)
	}
	o.Log.Info(fmt.Sprintf("node %s has joined the observation %s, of %d lanes in %d shares", o.Name, n.member.Head.ID,
		n.lanes, cfg.Nodes.Shares))
	return n, nil
}

func awaitBroker(ctx context.Context, c config.Control, log *zap.Logger) (*control.Broker, error) {
	for first := true; ; first = false {
		broker, err := control.Dial(ctx, c)
		if !errors.Is(err, control.ErrUnreachable) {
			return broker, err
		}
		if first {
			log.Warn(err.Error() + "; a node needs it to start, and waits")
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// observationsIn lists the ids in a folder's parts, and refuses one that holds a single run.
func observationsIn(out string) (ids []string, err error) {
	if _, err := os.Stat(filepath.Join(out, ledgerFolder)); err == nil {
		return nil, fmt.Errorf("%q %w: choose another folder", out, ErrHoldsRun)
	}
	entries, _ := os.ReadDir(filepath.Join(out, partsFolder)) // making it tells what is wrong
	for _, entry := range entries {
		var lease partLease
		dir := PartFolder(out, entry.Name())
		text, _ := os.ReadFile(filepath.Join(dir, leaseFile))
		if json.Unmarshal(text, &lease) == nil || hasLedger(dir) { // a part that is just opening has neither
			ids = append(ids, lease.Observation)
		}
	}
	return ids, nil
}

// Run works on a share whenever one is free, until the observation is over or ctx ends.
func (n *Node) Run(ctx context.Context) error {
	defer n.broker.Close()
	for {
		lease, earlier, log, err := n.member.Take(ctx)
		if err != nil { // it is over, or ctx has ended
			return nil //nolint:nilerr // neither is a failure
		}
		t := &tenure{node: n, lease: lease}
		t.agree(log)
		holding, release := context.WithCancel(context.WithoutCancel(ctx))
		var renewing sync.WaitGroup
		renewing.Go(func() { n.member.Hold(holding, t) })
		err = t.work(ctx, earlier)
		release()
		renewing.Wait()
		finished := err == nil && ctx.Err() == nil && !t.yielded.Load()
		// A node that gave up waiting for packets, while others have some, must not send the spares home.
		deaf := t.packets == 0 && !t.agreed.Load().Start.IsZero() && t.agreed.Load().Stop == nil && lease.Term == 1
		if n.member.Release(context.WithoutCancel(ctx), finished && !deaf); finished || err != nil || ctx.Err() != nil {
			return err
		}
	}
}

// newPart makes a folder that no other node or term has.
func (n *Node) newPart(lease nodes.Lease) (string, error) {
	stem := PartFolder(n.Out, fmt.Sprintf("share%03d-%03d-%s", lease.Share, lease.Term, lease.Node))
	for i, dir := 2, stem; ; i, dir = i+1, fmt.Sprintf("%s.%d", stem, i) {
		if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", fmt.Errorf("cannot make the output folder: %w", err)
		}
		return dir, writeFile(filepath.Join(dir, leaseFile), func(w io.Writer) error {
			return json.NewEncoder(w).Encode(partLease{1, n.member.Head.ID, lease.Node, lease.Share, lease.Term})
		})
	}
}
