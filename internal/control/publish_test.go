package control

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
)

func TestStreamCatchesUpExactlyOnceAfterEveryKindOfOutage(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	c := b.config()
	b.stop()
	f := startRun(t, "night", c)
	outage := func(store string) {
		contains(t, f.event(t, "nats_lost").Message, "observing goes on")
		if f.Connected() {
			t.Fatal("connected to a server that is down")
		}
		f.write(t, 20)
		b.start(t, store)
		f.event(t, "nats_restored")
		f.caughtUp(t)
		f.ask(t, Request{Command: "status"})
	}
	outage(b.options.StoreDir) // down at the start
	b.stop()
	outage(b.options.StoreDir) // back with its stream
	b.stop()
	outage(t.TempDir()) // back empty

	must(t, f.ledger.Fault(flagging.Fault{Name: "WORKER_DIED"}))
	f.finish(t)
	all := f.caughtUp(t)
	if len(all) != 63 || all[61].Record.Name != "WORKER_DIED" || all[62].Kind != "closing" || len(f.events) > 0 {
		t.Fatalf("%d messages ending in %+v, and %d more events", len(all), all[61:], len(f.events))
	}
}

func TestRunsOfOneAwkwardNameDoNotMixEvenIfTheStreamIsMadeAnew(t *testing.T) {
	t.Parallel()
	b := startBroker(t, server.Options{})
	const name = "a.b *>\r\n$é"
	one, two := startRun(t, name, b.config()), startRun(t, name, b.config())
	one.write(t, 5)
	two.write(t, 9)
	one.caughtUp(t)
	two.caughtUp(t)
	js, err := jetstream.New(one.client(t))
	must(t, err)
	must(t, js.DeleteStream(t.Context(), streamName))
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: streamName, Subjects: []string{ledgerPrefix + ">"},
	})
	must(t, err)
	one.write(t, 1)
	two.write(t, 1)
	one.ask(t, Request{Command: "stop"})
	if a, b := one.caughtUp(t), two.caughtUp(t); len(a) != 7 || len(b) != 11 || len(two.requests) > 0 {
		t.Fatalf("%d and %d messages, and %d stray requests", len(a), len(b), len(two.requests))
	}
}

func TestRecordsThatTheStreamDroppedAreNotSentAgain(t *testing.T) {
	t.Parallel()
	f := startRun(t, "night", config.Control{})
	f.write(t, 5)
	f.caughtUp(t)
	js, err := jetstream.New(f.client(t))
	must(t, err)
	stream, err := js.Stream(t.Context(), streamName)
	must(t, err)
	must(t, stream.Purge(t.Context()))
	f.write(t, 1)
	var all []message
	eventually(t, "the new block", func() bool { all = f.stream(t); return len(all) > 0 })
	if all[0].Index != 7 || len(f.events) > 0 {
		t.Fatalf("the stream starts again with %+v, after %d events", all[0], len(f.events))
	}
}

func manyStations() (names []string, flags []flagging.Flag) {
	for station := range 1023 {
		names = append(names, fmt.Sprint(strings.Repeat("s", 250), station))
		for _, cause := range flagging.Causes()[:6] {
			flags = append(flags, flagging.Flag{
				Station: station, Cause: cause, Samples: 2, Ranges: []flagging.Range{{To: 2}},
			})
		}
	}
	return names, flags
}

func TestBlocksOf1024StationsFitASmallPayloadLimit(t *testing.T) {
	t.Parallel()
	names, flags := manyStations()
	f := startRun(t, "night", startBroker(t, server.Options{MaxPayload: 64 << 10}).config(), names...)
	f.write(t, 1, flags...)
	f.finish(t)
	all, samples := f.stream(t), 0
	for i, m := range all[1 : len(all)-1] {
		if m.Record.Part != i+1 || m.Record.Parts != len(all)-2 {
			t.Fatalf("message %d is part %d of %d", i, m.Record.Part, m.Record.Parts)
		}
		for _, flag := range m.Record.Flags {
			samples += flag.Samples
		}
	}
	if samples != 2*len(flags) || all[0].Record != nil {
		t.Fatalf("%d flagged samples; the run's 260 kB record is %+v", samples, all[0].Record)
	}
}

func TestEmbeddedStreamIsBoundedAndOffTheDisk(t *testing.T) {
	t.Parallel()
	names, flags := manyStations()
	f := startRun(t, "night", config.Control{StreamMB: 1}, names...)
	f.write(t, 5, flags...) // 2 MB
	must(t, f.ledger.Close(nil))
	js, err := jetstream.New(f.client(t))
	must(t, err)
	eventually(t, "the closing record", func() bool {
		stream, err := js.Stream(t.Context(), streamName)
		if err == nil {
			_, err = stream.GetLastMsgForSubject(t.Context(), ledgerPrefix+"*.*.*.closing")
		}
		return err == nil
	})
	account, err := js.AccountInfo(t.Context())
	must(t, err)
	if account.Memory > 1e6 || account.Store > 0 {
		t.Fatalf("%d bytes in memory, %d on disk", account.Memory, account.Store)
	}
}
