package ingest_test

import (
	"context"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// BenchmarkLiveStation sends one full station over loopback at its true rate, if the machine can.
func BenchmarkLiveStation(b *testing.B) {
	o := liveOptions(1, 4)
	bank := kernels.FilterBank{Channels: 64, Taps: 16, MaxSpectra: 768}
	o.Observation, o.Depth, o.ReceiveBuffer = shape{1, 4, 200, 8, 122, bank, 3072}.options().Observation, 2, 0
	live, err := ingest.OpenLive(b.Context(), o, make([]byte, ingest.LiveRingBytes(o)))
	if err != nil {
		b.Fatal(err)
	}
	defer live.Close()
	ctx, stop := context.WithCancel(b.Context())
	out, lost := make(chan *stages.Block), make(chan int64)
	go func() { _ = live.Run(ctx, out, nil) }()
	go func() {
		var samples int64
		for block := range out {
			for _, f := range block.Record.Flags {
				samples += f.Samples
			}
			block.Release()
		}
		lost <- samples
	}()
	conns, datagram, start := dial(b, live), make([]byte, 7824), time.Now()
	b.SetBytes(4 * 7824)
	b.ReportAllocs()
	for turn := int64(0); b.Loop(); turn++ {
		if turn%16 == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(turn) * packetTime)))
		}
		lofar.NewHeader(base+16*turn, 200, 8, 122).Append(datagram[:0])
		for _, conn := range conns {
			_, _ = conn.Write(datagram) // a loss shows in the accounts
		}
	}
	stop()
	b.ReportMetric(float64(<-lost), "lost-samples")
}
