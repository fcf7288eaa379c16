package control

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
)

const (
	headerTime      = "Skyledger-Time"
	headerNonce     = "Skyledger-Nonce"
	headerSignature = "Skyledger-Signature"
	headerEncoding  = "Skyledger-Encoding"

	headerRoomBytes = 1024 // a server counts headers as payload
	clockTolerance  = time.Minute
	maxNonces       = 1 << 16
)

// signer proves that a message comes from a holder of the secret, and is meant for the run with this subject.
type signer struct{ secret, subject string }

// signature takes the role "request" or "reply", so that neither can pass for the other.
func (s signer) signature(role string, m *nats.Msg) string {
	mac := hmac.New(sha256.New, []byte(s.secret))
	h := m.Header
	fmt.Fprintf(mac, "%s\n%s\n%s\n%s\n%s\n",
		role, s.subject, h.Get(headerTime), h.Get(headerNonce), h.Get(headerEncoding))
	mac.Write(m.Data)
	return hex.EncodeToString(mac.Sum(nil))
}

func (s signer) signed(role string, m *nats.Msg) bool {
	return hmac.Equal([]byte(m.Header.Get(headerSignature)), []byte(s.signature(role, m)))
}

// seal makes a signed message, packed if the server would not take it otherwise.
func (s signer) seal(role, nonce string, body []byte, maxPayload int64) (*nats.Msg, error) {
	m := &nats.Msg{Subject: s.subject, Header: nats.Header{}, Data: body}
	limit := int(maxPayload) - headerRoomBytes
	if len(body) > limit {
		packer, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		m.Data = packer.EncodeAll(body, nil)
		m.Header.Set(headerEncoding, "zstd")
	}
	if len(m.Data) > limit {
		return nil, fmt.Errorf("the %s takes %d bytes even when packed, and the NATS server passes %d; "+
			"raise its max_payload", role, len(m.Data), limit)
	}
	m.Header.Set(headerTime, time.Now().UTC().Format(time.RFC3339Nano))
	m.Header.Set(headerNonce, nonce)
	m.Header.Set(headerSignature, s.signature(role, m))
	return m, nil
}

// unpack returns the body of a message whose signature holds.
func unpack(m *nats.Msg) ([]byte, error) {
	switch encoding := m.Header.Get(headerEncoding); {
	case len(m.Data) > maxMessageBytes:
		return nil, fmt.Errorf("the message is over the limit of %d MiB", maxMessageBytes>>20)
	case encoding == "":
		return m.Data, nil
	case encoding != "zstd":
		return nil, fmt.Errorf("%.40q is not an encoding; use zstd or none", encoding)
	}
	unpacker, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxMessageBytes))
	if err != nil {
		return nil, err
	}
	defer unpacker.Close()
	body, err := unpacker.DecodeAll(m.Data, nil)
	if err != nil {
		return nil, fmt.Errorf("the message is not zstd of at most %d MiB: %w", maxMessageBytes>>20, err)
	}
	return body, nil
}

// nonces holds each signed request's nonce until its time alone would refuse it.
type nonces map[string]time.Time

func (seen nonces) admit(h nats.Header, now time.Time) error {
	nonce := h.Get(headerNonce)
	sent, err := time.Parse(time.RFC3339Nano, h.Get(headerTime))
	if err != nil || len(nonce) < 16 || len(nonce) > 64 {
		return fmt.Errorf("a request needs %s in RFC 3339, and 16 to 64 bytes of %s", headerTime, headerNonce)
	}
	if apart := now.Sub(sent).Abs(); apart > clockTolerance {
		return fmt.Errorf("the request's time is %v from the run's clock, and the limit is %v; set the clocks",
			apart.Round(time.Second), clockTolerance)
	}
	if _, again := seen[nonce]; again {
		return errors.New("this request was received before; each needs a new nonce")
	}
	maps.DeleteFunc(seen, func(_ string, sent time.Time) bool { return now.Sub(sent) > 2*clockTolerance })
	if len(seen) >= maxNonces {
		return errors.New("too many requests; wait a minute")
	}
	seen[nonce] = sent
	return nil
}
