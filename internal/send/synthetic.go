package send

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/sim"
)

const (
	batchesAhead   = 4
	noisePoolBytes = 1 << 20 // small enough to stay in a core's cache
	noiseAlignment = 4       // one sample of both polarisations
)

// outline is a pass without its sources: the packets that a live run with this config expects.
func outline(cfg *config.Config) (*pass, error) {
	h, err := lofar.Expected(cfg.Input.ClockMHz, cfg.Input.Bits, cfg.Input.Beamlets)
	if err != nil {
		return nil, cfg.Errorf("input.beamlets", "%w", err)
	}
	p := &pass{first: lofar.Rate(h.ClockMHz).Index(cfg.Start), close: func() {}}
	for _, station := range cfg.Stations {
		for h.Board = range station.Sources {
			p.headers = append(p.headers, h)
		}
	}
	return p, nil
}

// Noise plays random bytes in the packets of a live config, at next to no cost.
func Noise(cfg *config.Config, seed uint64) Input {
	return func() (*pass, error) {
		p, err := outline(cfg)
		if err != nil {
			return nil, err
		}
		pool, random := make([]byte, noisePoolBytes), rand.NewPCG(seed, 0)
		for i := range pool {
			pool[i] = byte(random.Uint64())
		}
		p.stable = true
		for i, header := range p.headers {
			end := p.first + lofar.Rate(header.ClockMHz).Count(cfg.Duration)
			p.sources = append(p.sources, &noise{pool: pool, random: *rand.NewPCG(seed, uint64(i+1)),
				bytes: header.PayloadBytes(), index: p.first, end: end})
		}
		return p, nil
	}
}

// noise cuts each payload from a random place in a pool.
type noise struct {
	pool       []byte
	random     rand.PCG
	bytes      int
	index, end int64
}

func (n *noise) next() (packet, error) {
	if n.index >= n.end {
		return packet{}, io.EOF
	}
	at := int(n.random.Uint64()%uint64(len(n.pool)-n.bytes)) &^ (noiseAlignment - 1)
	p := packet{due: n.index, index: n.index, payload: n.pool[at:][:n.bytes]}
	n.index += lofar.PacketSamples
	return p, nil
}

// Simulator plays a live config's simulation, made a few batches ahead.
func Simulator(cfg *config.Config, warn func(string)) Input {
	return func() (*pass, error) {
		p, err := outline(cfg)
		if err != nil {
			return nil, err
		}
		live := *cfg
		live.Input.Beamlets = p.headers[0].Beamlets
		s, err := sim.New(&live)
		if err != nil {
			return nil, err
		}
		for _, warning := range s.Warnings() {
			warn(warning)
		}
		var lanes []*simulated
		for station := range cfg.Stations {
			for lane := range cfg.Stations[station].Sources {
				l := &simulated{station: station, lane: lane, bytes: p.headers[len(lanes)].PacketBytes(), due: p.first,
					full: make(chan []byte, batchesAhead), free: make(chan []byte, batchesAhead)}
				for range batchesAhead {
					l.free <- nil
				}
				lanes, p.sources = append(lanes, l), append(p.sources, l)
			}
		}
		ctx, cancel := context.WithCancel(context.Background())
		var making sync.WaitGroup
		making.Go(func() { simulate(ctx, s, lanes) })
		p.close = func() { cancel(); making.Wait() }
		return p, nil
	}
}

func simulate(ctx context.Context, s *sim.Simulator, lanes []*simulated) {
	for s.Next() {
		for _, l := range lanes {
			select {
			case <-ctx.Done():
				return
			case batch := <-l.free:
				for bytes := range s.Packets(l.station, l.lane) {
					batch = append(batch, bytes...)
				}
				l.full <- batch
			}
		}
	}
	for _, l := range lanes {
		close(l.full)
	}
}

// simulated reads one lane's batches. One whose packets are all lost still marks the time, so that its reader
// does not wait for a batch that the other lanes hold up.
type simulated struct {
	station, lane, bytes int
	full, free           chan []byte
	batch, unread        []byte
	reading              bool
	due, end             int64
}

func (l *simulated) next() (packet, error) {
	if !l.reading {
		if l.batch, l.reading = <-l.full; !l.reading {
			return packet{}, io.EOF
		}
		l.unread, l.end = l.batch, l.due+sim.BatchSamples
	}
	if len(l.unread) == 0 {
		l.free <- l.batch[:0]
		l.reading, l.due = false, l.end
		return packet{due: l.due}, nil
	}
	header, err := lofar.ParseHeader(l.unread)
	l.due = max(l.due, header.Index())
	p := packet{due: l.due, index: header.Index(), payload: l.unread[lofar.HeaderBytes:l.bytes]}
	l.unread = l.unread[l.bytes:]
	return p, err
}
