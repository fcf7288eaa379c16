package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

const waitingRequests = 16 // in each queue

// responder checks requests and hands them to the run.
type responder struct {
	ctx     context.Context
	signer  signer
	node    string
	options Options

	// Separate queues keep a long dump from holding up a status or a stop.
	statuses, dumps, changes chan job
	workers                  sync.WaitGroup

	mutex     sync.Mutex // a lost connection's last request may meet the next one's first
	seen      nonces
	strangers int
}

type job struct {
	conn    *nats.Conn
	message *nats.Msg
	request Request
}

var errEnding = errors.New("the run is ending")

func newResponder(ctx context.Context, s signer, node string, o Options) *responder {
	r := &responder{ctx: ctx, signer: s, node: node, options: o, seen: nonces{}}
	for _, queue := range []*chan job{&r.statuses, &r.dumps, &r.changes} {
		*queue = make(chan job, waitingRequests)
		r.workers.Go(func() { r.work(*queue) })
	}
	return r
}

// wait returns when the context has ended and the requests in hand are answered.
func (r *responder) wait() { r.workers.Wait() }

func (r *responder) subscribe(conn *nats.Conn) error {
	subscription, err := conn.Subscribe(r.signer.subject, func(m *nats.Msg) { r.receive(job{conn: conn, message: m}) })
	if err != nil {
		return err
	}
	err = subscription.SetPendingLimits(1024, maxMessageBytes)
	// A server tells of a forbidden subject only after the fact.
	return cmp.Or(err, conn.FlushTimeout(connectTimeout), conn.LastError())
}

func (r *responder) receive(j job) {
	if !r.signer.signed("request", j.message) {
		r.turnAway(j.message)
		return
	}
	var err error
	if j.request, err = r.open(j.message); err != nil {
		r.answer(j, Reply{}, err)
		return
	}
	select {
	case cmp.Or(map[string]chan job{"status": r.statuses, "dump": r.dumps}[j.request.Command], r.changes) <- j:
	default:
		r.answer(j, Reply{}, errors.New("the run is busy with earlier requests; try again"))
	}
}

// turnAway signs nothing, which would give a stranger something to test guesses of the secret against.
func (r *responder) turnAway(m *nats.Msg) {
	r.mutex.Lock()
	r.strangers++
	count := r.strangers
	r.mutex.Unlock()
	if count&(count-1) == 0 { // at powers of two, so that a flood cannot fill the log
		r.options.Log.Warn("refused requests that lack the run's signature", zap.Int("so_far", count))
	}
	body, _ := marshal(Answer{Version: version, Node: r.node, Error: "the request is not signed with the run's secret"})
	if replyable(m) {
		_ = m.Respond(body)
	}
}

// replyable keeps a sender from using the run's rights to publish in the ledger's stream or the server's API.
func replyable(m *nats.Msg) bool {
	return m.Reply != "" && m.Reply[0] != '$' && !strings.HasPrefix(m.Reply, "skyledger.")
}

func (r *responder) open(m *nats.Msg) (Request, error) {
	r.mutex.Lock()
	err := r.seen.admit(m.Header, time.Now())
	r.mutex.Unlock()
	if err != nil {
		return Request{}, err
	}
	if r.ctx.Err() != nil {
		return Request{}, errEnding
	}
	body, err := unpack(m)
	if err != nil {
		return Request{}, err
	}
	return decodeRequest(body)
}

func (r *responder) work(queue chan job) {
	for r.ctx.Err() == nil {
		select {
		case j := <-queue:
			reply, err := r.options.Handler(r.ctx, j.request)
			r.answer(j, reply, err)
		case <-r.ctx.Done():
		}
	}
	for len(queue) > 0 {
		r.answer(<-queue, Reply{}, errEnding)
	}
}

func (r *responder) answer(j job, reply Reply, refusal error) {
	if !replyable(j.message) {
		return
	}
	seal := func(a Answer) (*nats.Msg, error) {
		a.Version, a.Node, a.Effective = version, r.node, a.Effective.UTC()
		body, err := marshal(a)
		if err != nil {
			return nil, err
		}
		return r.signer.seal("reply", j.message.Header.Get(headerNonce), body, j.conn.MaxPayload())
	}
	a := Answer{Reply: reply}
	if refusal != nil {
		a = Answer{Error: refusal.Error()}
	}
	m, err := seal(a)
	if err != nil {
		m, err = seal(Answer{Error: fmt.Sprint("cannot send the reply: ", err)})
	}
	if err == nil {
		err = j.message.RespondMsg(m)
	}
	if err != nil {
		r.options.Log.Warn("cannot reply to a request", zap.String("command", j.request.Command), zap.Error(err))
	}
}
