package control

import (
	"path/filepath"
	"testing"

	"github.com/skyledger/skyledger/flagging"
)

// BenchmarkPublishBlock is the cost of a block in the ledger's writer, the publisher and the embedded server together.
func BenchmarkPublishBlock(b *testing.B) {
	dir := b.TempDir()
	ledger, err := flagging.Create(filepath.Join(dir, ledgerFolder), flagging.Run{
		Stations: []string{"A"}, Lanes: [][]int{{0}}, RateSamples: 1, RateSeconds: 1,
	})
	must(b, err)
	s, err := Start(b.Context(), Options{Dir: dir})
	must(b, err)
	defer s.Close()
	p := newPublisher(filepath.Join(dir, ledgerFolder), s.publisher.address, s.publisher.config)
	s.begin() // the benchmark publishes in its place, with no time limit
	<-s.done
	conn, err := s.login.connect(b.Context())
	must(b, err)
	defer conn.Close()
	p.attach(conn)
	b.ResetTimer()
	for i := range int64(b.N) {
		must(b, ledger.Block(flagging.Block{Number: i, Steps: 1, First: i, Samples: 1, Outcome: flagging.Done}))
	}
	must(b, ledger.Close(nil))
	must(b, p.catchUp(b.Context(), func() {}))
}
