package engine

import (
	"time"

	"github.com/skyledger/skyledger/internal/monitor"
)

// gauges reads the state of every stage for the monitor.
func (l *Live) gauges() monitor.Gauges {
	if <-l.ready; l.stage == nil {
		return monitor.Gauges{}
	}
	in, worker, lanes := l.capture.Stats(), l.gpu.Status(), len(l.observation.Lanes)
	g := monitor.Gauges{Begun: !in.DataTime.IsZero(), DataTime: in.DataTime,
		Stations: make([]monitor.StationGauges, len(l.observation.Stations)),
		RingHeld: min((l.capture.Held()+lanes-1)/lanes+in.Waiting, l.input.Depth), RingDepth: l.input.Depth,
		Backend: worker.Info.Backend, Device: worker.Info.Device, Standby: worker.Standby,
		Cards: l.cardGauges(), NATSConnected: l.service.Connected()}
	if g.Begun {
		g.Lag = time.Since(in.DataTime)
	}
	for _, s := range in.Sources {
		station := &g.Stations[s.Station]
		station.Packets, station.Bytes = station.Packets+s.Packets, station.Bytes+s.Bytes
		station.KernelDrops += s.KernelDrops
		if s.BufferBytes < l.input.ReceiveBuffer {
			g.Capped = append(g.Capped, monitor.CappedBuffer{Source: s.URL, WantedBytes: int64(l.input.ReceiveBuffer),
				GrantedBytes: int64(s.BufferBytes)})
		}
	}
	for _, s := range l.stage.Stats() {
		sink := monitor.SinkGauges{Name: s.Name, Queued: int64(s.Depth), Capacity: int64(s.Capacity),
			LastWrite: s.LastWrite}
		if s.Failing {
			sink.Failure = s.Problem
		}
		g.Sinks = append(g.Sinks, sink)
	}
	if err := l.ledger.file.Trouble(); err != nil {
		g.Sinks = append(g.Sinks, monitor.SinkGauges{Name: ledgerFolder, Failure: err.Error()})
	}
	return g
}
