package send

import (
	"errors"
	"fmt"
	"io"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// packet is one datagram, or with no payload a promise that nothing is due sooner.
type packet struct {
	due       int64 // the sample index at which to send it; it never falls
	index     int64 // its time stamp
	condition format.Condition
	payload   []byte
}

// source is the packets for one address.
type source interface {
	// next returns a packet whose payload lasts until the next call, or io.EOF.
	next() (packet, error)
}

// pass is all sources, played once.
type pass struct {
	sources []source
	headers []lofar.Header // [source], but for the time stamp
	first   int64          // the sample index at which it starts
	stable  bool           // payloads last for ever, and so need no copy
	close   func()
}

// Input is what to play: Recordings, Simulator or Noise. Each call starts it again.
type Input func() (*pass, error)

// Recordings plays files, each to its own address. limits gives the rules for judging their time stamps.
func Recordings(open func(path string) (*recording.File, error), paths []string, limits config.Input) Input {
	return func() (*pass, error) {
		var files []*recording.File
		p := &pass{first: never, close: func() {
			for _, file := range files {
				file.Close()
			}
		}}
		for _, path := range paths {
			file, err := open(path)
			if err == nil {
				files = append(files, file)
				err = p.addRecording(path, file, limits)
			}
			if err != nil {
				p.close()
				return nil, err
			}
		}
		return p, nil
	}
}

func (p *pass) addRecording(path string, file *recording.File, limits config.Input) error {
	const stationIDShift = 5
	if file.Reader == nil {
		return fmt.Errorf("%q does not hold LOFAR packets, as the first recording does: send them separately", path)
	}
	info := file.Info()
	if len(p.headers) > 0 && info.ClockMHz != p.headers[0].ClockMHz {
		return fmt.Errorf("%q has a clock of %d MHz and the first recording %d MHz: send them separately",
			path, info.ClockMHz, p.headers[0].ClockMHz)
	}
	r := &recorded{path: path, file: file, zeros: make([]byte, info.PayloadBytes()),
		guard: timeguard.New(timeguard.Limits{Packet: lofar.PacketSamples,
			Window: info.Rate.Count(limits.ReorderWindow), MaxGap: info.Rate.Count(limits.MaxGap)})}
	for packets := int64(0); ; packets++ { // what comes before the first credible stamp has no time to be sent at
		first, err := r.guard.Pull(file)
		if err != nil {
			return recording.NoTimeError(path, packets, err)
		}
		if first.Ruling != timeguard.Wild {
			r.first, p.first = &first, min(p.first, first.Index)
			break
		}
	}
	p.sources = append(p.sources, r)
	p.headers = append(p.headers, lofar.Header{ClockMHz: info.ClockMHz, Bits: info.Format.Bits, Beamlets: info.Slots,
		Station: uint16(info.StationID) << stationIDShift})
	return nil
}

// recorded keeps a file's order. Only a credible stamp sets the pace: any other packet follows the one before it.
type recorded struct {
	path    string
	file    *recording.File
	guard   *timeguard.Guard
	first   *timeguard.Verdict
	zeros   []byte
	due     int64
	rewound int64 // the sum of the clock's jumps back
}

func (r *recorded) next() (packet, error) {
	var v timeguard.Verdict
	var err error
	if r.first != nil {
		v, r.first = *r.first, nil
	} else if v, err = r.guard.Pull(r.file); errors.Is(err, io.EOF) || errors.Is(err, recording.ErrCut) {
		return packet{}, io.EOF
	} else if err != nil {
		return packet{}, fmt.Errorf("cannot read %q: %w", r.path, err)
	}
	r.rewound -= min(v.Jump, 0)
	if v.Ruling == timeguard.InOrder {
		r.due = max(r.due, v.Index+r.rewound)
	}
	p := packet{due: r.due, index: v.Index, condition: v.Condition, payload: v.Payload}
	if p.payload == nil {
		p.payload, p.condition = r.zeros, max(p.condition, format.Damaged)
	}
	return p, nil
}
