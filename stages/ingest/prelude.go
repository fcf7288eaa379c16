package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/vdif"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/udp"
)

const (
	preludeBytes     = 512 << 20 // of all sources; past that, the oldest datagrams are dropped
	maxDatagramBytes = 1 << 16
)

// Prelude listens for VDIF before a live run is planned, because only the frames say what they hold. It keeps what
// comes for OpenLive, so that the run loses nothing by the wait.
type Prelude struct {
	opened  time.Time
	ports   []*port
	stop    atomic.Bool
	running sync.WaitGroup
	mutex   sync.Mutex // guards what the ports gather, until they are stopped
}

// early is a datagram that came during the prelude.
type early struct {
	datagram []byte
	at       time.Duration
}

// Listen binds each URL. It needs only the options for sockets.
func Listen(urls []string, o LiveOptions) (*Prelude, error) {
	p := &Prelude{opened: time.Now()}
	for _, url := range urls {
		socket, err := udp.Listen(url, udp.Options{BufferBytes: o.receiveBuffer(), Interface: o.Interface})
		if err != nil {
			p.Close()
			return nil, err
		}
		p.ports = append(p.ports, &port{url: url, socket: socket})
	}
	for _, port := range p.ports {
		p.running.Go(func() { p.gather(port) })
	}
	return p, nil
}

func (p *Prelude) gather(port *port) {
	batch, kept := udp.NewBatchOf(maxDatagramBytes), 0
	for !p.stop.Load() {
		n, _ := port.socket.Receive(batch) // the run meets any error again
		now := time.Now()
		p.mutex.Lock()
		for i := range n {
			datagram := slices.Clone(batch.Datagram(i))
			port.arrived = max(now.Sub(p.opened)-max(batch.Age(i, now), 0), port.arrived)
			port.early, kept = append(port.early, early{datagram, port.arrived}), kept+len(datagram)+leastOverhead
			if port.sniffer.Add(datagram) && port.since == 0 {
				port.since = max(port.arrived, 1)
			}
			for ; kept > preludeBytes/len(p.ports); port.early[0], port.early = (early{}), port.early[1:] {
				kept -= len(port.early[0].datagram) + leastOverhead
			}
		}
		p.mutex.Unlock()
		if n == 0 {
			port.socket.Wait(longestWait)
		}
	}
}

// Describe waits for the first frames, and then for so long again, in which all threads and stations should have
// been heard. It describes each source by its URL, and lists those that are silent and taken to be like another.
func (p *Prelude) Describe(ctx context.Context, wait time.Duration, settings func(url string) format.Settings,
) (sources map[string]*recording.Entry, silent []string, err error) {
	heard := func(port *port) bool { return port.sniffer.Frames() >= quorum }
	for ticks := time.Tick(longestWait); ; {
		p.mutex.Lock()
		if slices.ContainsFunc(p.ports, func(port *port) bool { return heard(port) && time.Since(p.opened)-port.since > wait }) {
			break
		}
		strange := slices.ContainsFunc(p.ports, func(port *port) bool { return len(port.early) > 0 })
		p.mutex.Unlock()
		select {
		case <-ticks:
		case <-ctx.Done():
			if strange {
				return nil, nil, errors.New("datagrams came, but too few were VDIF frames: check input.format, and the senders")
			}
			return nil, nil, errors.New("no VDIF frames came: check that the stations send to these addresses, and that " +
				"no firewall is in the way")
		}
	}
	defer p.mutex.Unlock()
	sources = map[string]*recording.Entry{}
	for _, own := range p.ports {
		model := own
		if !heard(own) {
			model, silent = p.ports[slices.IndexFunc(p.ports, heard)], append(silent, own.url)
		}
		if own.decoder, err = model.sniffer.Decoder(settings(own.url), model != own); err != nil {
			return nil, nil, fmt.Errorf("cannot use what comes to %s: %w", model.url, err)
		}
		own.entry = &recording.Entry{Path: own.url, Description: own.decoder.Describe()}
		sources[own.url] = own.entry
	}
	return sources, silent, nil
}

// end stops gathering, and leaves the sockets open.
func (p *Prelude) end() {
	p.stop.Store(true)
	p.running.Wait()
}

// Close frees the ports. A live input that has taken them must be closed first.
func (p *Prelude) Close() {
	p.end()
	for _, port := range p.ports {
		port.socket.Close()
	}
}

// port is a socket that carries threads of VDIF, for any number of receivers.
type port struct {
	url    string
	socket *udp.Socket

	sniffer vdif.Sniffer
	early   []early
	since   time.Duration // when its first frame came
	decoder *vdif.Decoder
	entry   *recording.Entry

	routes    [][]route   // [thread]
	receivers []*receiver // the first is charged with what is of no thread
	arrived   time.Duration
	drainedAt time.Duration
	frames    []format.Frame
	explained [2]bool
}
