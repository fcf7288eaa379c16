package control

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/skyledger/skyledger/internal/config"
)

func TestEmbeddedServerIsPrivateAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	f := startRun(t, "night", config.Control{})
	contains(t, f.address.Servers, "nats://127.0.0.1:")
	info, err := os.Stat(filepath.Join(f.dir, keyFile))
	must(t, err)
	public, err := os.ReadFile(filepath.Join(f.dir, addressFile))
	must(t, err)
	if text := fmt.Sprint(string(public), f.log.All()); info.Mode().Perm() != 0o600 ||
		strings.Contains(text, f.key.Secret) || strings.Contains(text, f.key.Token) {
		t.Fatalf("the key has mode %v, and others can read %s", info.Mode(), text)
	}
	_, err = login{Servers: f.address.Servers}.connect(t.Context())
	contains(t, fmt.Sprint(err), "refused the credentials")

	want := Request{Command: "point", At: time.Unix(1e9, 1).UTC(), RA: "1h", Dec: "-2d"}
	if a, got := f.ask(t, want), <-f.requests; a.Block != 7 || !reflect.DeepEqual(got, want) {
		t.Fatalf("answer %+v to %+v", a, got)
	}
	f.finish(t)
	if left, _ := os.ReadDir(f.dir); len(left) != 1 {
		t.Fatalf("the folder holds %v", left)
	}
	_, err = Ask(t.Context(), f.dir, want)
	contains(t, fmt.Sprint(err), "has ended")
}

func TestTakenPortIsSaidPlainly(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	_, err = Start(t.Context(), Options{Dir: t.TempDir(), Config: config.Control{Listen: taken.Addr().String()}})
	contains(t, fmt.Sprint(err), "address already in use")
}

// byTheManual signs a request from the words of docs/control.md.
func byTheManual(secret, subject string, sent time.Time, body string) *nats.Msg {
	stamp, nonce := sent.Format(time.RFC3339), rand.Text()
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(strings.Join([]string{"request", subject, stamp, nonce, "", body}, "\n")))
	return &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{
		"Skyledger-Time": {stamp}, "Skyledger-Nonce": {nonce}, "Skyledger-Signature": {fmt.Sprintf("%x", mac.Sum(nil))},
	}}
}

func TestOnAnOpenServerOnlyFreshSignedSoundRequestsAreObeyed(t *testing.T) {
	t.Parallel()
	const secret, stop = "the site's own long secret", `{"command":"stop"}`
	c := startBroker(t, server.Options{}).config()
	c.SecretFile = fileOf(t, "\ufeff"+secret+"\r\n")
	f := startRun(t, "night", c)
	eventually(t, "a connection", f.Connected)
	conn, subject, now := f.client(t), f.address.Control, time.Now()
	sign := func(body string) *nats.Msg { return byTheManual(secret, subject, now, body) }
	good, altered, otherRun := sign(stop), sign(`{"command":"status"}`), byTheManual(secret, subject+"x", now, stop)
	altered.Data, otherRun.Subject = []byte(stop), subject
	huge, err := signer{secret, subject}.seal("request", rand.Text(), make([]byte, maxMessageBytes+1), 1<<20)
	must(t, err)
	for _, c := range []struct {
		message *nats.Msg
		want    string
	}{
		{good, `"block":7`}, {good, "received before"}, {altered, "not signed"}, {otherRun, "not signed"},
		{&nats.Msg{Subject: subject, Data: []byte(stop)}, "not signed"},
		{byTheManual("another secret", subject, now, stop), "not signed"},
		{byTheManual(secret, subject, now.Add(-time.Hour), stop), "set the clocks"},
		{byTheManual(secret, subject, now.Add(time.Hour), stop), "set the clocks"},
		{huge, "at most 32 MiB"}, {sign("stop"), "not a command in JSON"}, {sign(stop + stop), "one command"},
		{sign(`{"command":"stop","when":"later"}`), "unknown field"}, {sign(`{"command":"flag"}`), "no stations"},
		{sign(`{"command":"point","ra":"1h"}`), "either ra and dec"},
		{sign(`{"command":"dump","seconds":-1}`), "from 0"},
		{sign(`{"command":"stop","at":"9999-01-01T00:00:00Z"}`), "2262"},
	} {
		reply, err := conn.RequestMsg(c.message, 30*time.Second)
		must(t, err)
		contains(t, string(reply.Data), c.want)
	}
	if len(f.requests) != 1 {
		t.Fatalf("the run obeyed %d requests", len(f.requests))
	}
}

func TestMessagesOverThePayloadLimitTravelPacked(t *testing.T) {
	t.Parallel()
	f := startRun(t, "night", startBroker(t, server.Options{MaxPayload: 8 << 10}).config())
	gains := strings.Repeat("CS002,0,1.0,0.0\n", 10000)
	if a := f.ask(t, Request{Command: "gains", Gains: gains}); a.Message != gains {
		t.Fatalf("%d bytes came back, and %q", len(a.Message), a.Error)
	}
}

func TestLongDumpHoldsUpNeitherOtherCommandsNorTheEnd(t *testing.T) {
	t.Parallel()
	f := startRun(t, "night", config.Control{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := Ask(ctx, f.dir, Request{Command: "dump"})
	contains(t, fmt.Sprint(err), "does not answer")
	if f.ask(t, Request{Command: "status"}).Block != 7 || f.ask(t, Request{Command: "stop"}).Block != 7 {
		t.Fatal("refused")
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"command":"point","ra":"1h","dec":"-2d","at":"2026-03-01T22:00:00+01:00"}`), "")
	f.Add([]byte(`{"command":"flag","stations":["A"]}`), "")
	gains := `{"command":"gains","gains":"` + strings.Repeat("1,", 999) + `"}`
	packed, err := signer{}.seal("request", "", []byte(gains), 2000)
	must(f, err)
	f.Add(packed.Data, "zstd")
	f.Fuzz(func(t *testing.T, data []byte, encoding string) {
		body, err := unpack(&nats.Msg{Data: data, Header: nats.Header{headerEncoding: {encoding}}})
		if err != nil {
			return
		}
		r, err := decodeRequest(body)
		if err != nil {
			return
		}
		again, err := marshal(r)
		must(t, err)
		if same, err := decodeRequest(again); err != nil || fmt.Sprint(same) != fmt.Sprint(r) {
			t.Fatalf("%+v came back as %+v, %v", r, same, err)
		}
	})
}
