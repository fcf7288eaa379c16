package control

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// patience covers a run that is about to find its server again.
const patience = 3 * retryInterval

// Ask sends a request to the run in dir, and waits for as long as ctx allows. A refusal is an answer, not an error.
func Ask(ctx context.Context, dir string, r Request) (Answer, error) {
	dir, err := answering(ctx, dir)
	if err != nil {
		return Answer{}, err
	}
	return ask(ctx, dir, r)
}

func ask(ctx context.Context, dir string, r Request) (Answer, error) {
	a, k, err := readFiles(dir)
	if err != nil {
		return Answer{}, err
	}
	conn, err := k.connect(ctx)
	if err != nil {
		return Answer{}, fmt.Errorf("the run in %q does not answer: %w", dir, err)
	}
	defer conn.Close()
	body, err := marshal(r)
	if err != nil {
		return Answer{}, err
	}
	s, nonce := signer{k.Secret, a.Control}, rand.Text()
	request, err := s.seal("request", nonce, body, conn.MaxPayload())
	if err != nil {
		return Answer{}, err
	}
	reply, err := conn.RequestMsgWithContext(ctx, request)
	for start := time.Now(); errors.Is(err, nats.ErrNoResponders) && time.Since(start) < patience; {
		time.Sleep(retryInterval / 5)
		reply, err = conn.RequestMsgWithContext(ctx, request)
	}
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return Answer{}, fmt.Errorf("the run in %q does not answer: it is not connected to %s; see its log",
			dir, a.Servers)
	case err != nil:
		return Answer{}, fmt.Errorf("the run in %q does not answer (%w); it may yet obey, so see its status and log",
			dir, err)
	case !s.signed("reply", reply) || reply.Header.Get(headerNonce) != nonce:
		return Answer{}, fmt.Errorf("the reply is not signed with the secret in %s: that is not the secret of the run "+
			"in %q, or something else answered", keyFile, dir)
	}
	var answer Answer
	if body, err = unpack(reply); err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("cannot read the run's reply: %w", err)
	}
	return answer, nil
}
