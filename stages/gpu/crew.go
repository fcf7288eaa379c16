package gpu

import (
	"fmt"
	"time"

	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

const (
	backendCUDA = "cuda"
	backendCPU  = "cpu"

	// retryHeadStart is the longest that a new standby leaves the driver to a retry.
	retryHeadStart = 500 * time.Millisecond
)

// process is a worker as the stage sees it.
type process interface {
	Send(worker.Request)
	Kill()
}

type state int

const (
	opening state = iota
	ready
	dying
	stuck // killed, and not reaped in time
)

// member is one worker process.
type member struct {
	card       *card
	generation int
	process    process
	setup      worker.Setup
	info       kernels.Info

	state    state
	progress time.Time // when it entered its state, finished a block, or got one while idle
	proven   time.Time // when it last passed a self-test or finished a block
	strikes  int       // real faults since its last good block
	drill    *firing
	spare    bool // it began to open as a standby, beside a worker that may have left it no room

	// held are result buffers that it may still write to, until it is ready again or reaped.
	held [][]byte
}

// firing is a drill that a worker has set off.
type firing struct {
	kind  kernels.Drill
	block int64
	time  time.Time
}

func (m *member) isReady() bool { return m != nil && m.state == ready }

func (m *member) enter(state state) { m.state, m.progress, m.drill = state, time.Now(), nil }

func (m *member) quarantine(it *item) {
	m.held = append(m.held, it.buffer)
	it.buffer, it.worker, it.drill = nil, nil, ""
}

// reopen asks a living worker for a new backend.
func (m *member) reopen(rebuild bool) {
	m.enter(opening)
	setup := m.setup
	m.process.Send(worker.Request{Open: &setup, Rebuild: rebuild})
}

// retire kills a worker, if there is one.
func (m *member) retire() {
	if m == nil {
		return
	}
	for _, role := range []**member{&m.card.active, &m.card.standby, &m.card.probe} {
		if *role == m {
			*role = nil
		}
	}
	m.enter(dying)
	m.process.Kill()
}

// crew is the workers of all cards.
type crew struct {
	members     map[int]*member // by generation, until they are reaped
	generations int
	replies     chan worker.Reply
}

func newCrew() crew { return crew{members: map[int]*member{}, replies: make(chan worker.Reply, 64)} }

func (c *crew) anyIs(state state, on *card) bool {
	for _, m := range c.members {
		if m.state == state && m.card == on {
			return true
		}
	}
	return false
}

// staff fills a card's active role.
func (s *Stage) staff(c *card, due *agenda) {
	if c.active == nil {
		if c.standby.isReady() {
			c.standbys = backoff{} // one has served
		}
		c.active, c.standby = c.standby, nil
	}
	if c.active == nil && s.free(c) && due.reached(c.notBefore) {
		s.hire(c, &c.active)
	}
}

// free reports whether a worker may start. A dying one still holds its memory, and in exclusive mode the whole card.
func (s *Stage) free(c *card) bool { return s.fatal == nil && !s.anyIs(dying, c) }

// staffSpares fills the other roles. It comes after dispatch, so that no block waits while a process starts.
func (s *Stage) staffSpares(c *card, due *agenda) {
	if c.aside && s.started && c.probe == nil && s.free(c) && !s.anyIs(stuck, c) && due.reached(c.probes.next) {
		s.hire(c, &c.probe)
	}
	if s.o.NoStandby || c.standby != nil || !c.active.isReady() || !s.free(c) {
		return
	}
	retrying := len(s.open) > 0 && len(s.running(c.active)) > 0
	if due.reached(c.standbys.next) && (!retrying || due.reached(c.active.progress.Add(retryHeadStart))) {
		s.hire(c, &c.standby)
		c.standby.spare = true
	}
}

func (s *Stage) hire(c *card, role **member) {
	s.generations++
	m := &member{card: c, generation: s.generations, setup: worker.Setup{
		Plan: s.o.Plan, Backend: c.backend, Device: c.device, Threads: c.threads, Portable: c.portable}}
	reply := func(r worker.Reply) {
		r.Generation = m.generation
		s.replies <- r
	}
	var err error
	if m.process, err = s.o.spawn(reply); err != nil {
		m.process = stillborn{}
		go func() {
			reply(worker.Reply{Kind: worker.Failed,
				Fault: &kernels.Fault{Name: "WORKER_NOT_STARTED", Message: err.Error()}})
			reply(worker.Reply{Kind: worker.Exited})
		}()
	}
	*role, s.members[m.generation] = m, m
	m.reopen(false)
}

// stillborn stands in for a process that could not be started, so that it fails as any other does.
type stillborn struct{}

func (stillborn) Send(worker.Request) {}
func (stillborn) Kill()               {}

// hear acts on a reply. From a worker that was retired, only its exit counts.
func (s *Stage) hear(reply worker.Reply) {
	m := s.members[reply.Generation]
	switch {
	case reply.Kind == worker.Exited:
		s.unquarantine(m)
		s.explain(m.generation, reply.Fault)
		delete(s.members, m.generation)
	case m.state == dying || m.state == stuck:
	case reply.Kind == worker.Failed:
		s.fail(m, reply.Fault)
	case reply.Kind == worker.Ready:
		s.unquarantine(m)
		s.welcome(m, reply.Info)
	case m != m.card.active:
	case reply.Kind == worker.Done:
		s.confirm(m, reply.Block)
	case reply.Kind == worker.Firing:
		drills := s.drills[reply.Block]
		m.drill = &firing{drills[0], reply.Block, time.Now()}
		if s.drills[reply.Block] = drills[1:]; len(drills) == 1 {
			delete(s.drills, reply.Block)
		}
	}
}

func (s *Stage) unquarantine(m *member) {
	for _, buffer := range m.held {
		s.o.Results.Put(buffer)
	}
	m.held = nil
}

func (s *Stage) welcome(m *member, info kernels.Info) {
	m.info, m.spare, m.proven = info, false, time.Now()
	m.enter(ready)
	if m == m.card.standby {
		m.card.cold = false
	}
	if !m.card.announced {
		m.card.announced = true
		s.note("backend", m.card.about(fmt.Sprintf("using the %s backend: %s, %s kernels", info.Backend, info.Device,
			info.Kernels)))
	}
	for _, c := range s.cards {
		if !s.started && c.aside { // until now, it might have been no more than the sign of a machine without a GPU
			s.noteAside(c, actionShare)
		}
	}
	s.started = true
}

// dismiss kills every worker and waits for it. One that the kernel cannot reap is left, with what it holds.
func (s *Stage) dismiss() {
	for _, m := range s.members {
		m.retire()
	}
	timeout := time.NewTimer(reapTimeout)
	defer timeout.Stop()
	for len(s.members) > 0 {
		select {
		case reply := <-s.replies:
			s.hear(reply)
		case <-timeout.C:
			s.note("worker_stuck", "a killed worker has not ended: the driver is stuck, and the card needs an operator")
			return
		}
	}
}
