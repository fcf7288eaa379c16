package send

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/vdif"
	"github.com/skyledger/skyledger/internal/recording"
)

// ErrNotVDIF is PlayVDIF's error, before it sends anything, if its first file holds LOFAR packets.
var ErrNotVDIF = errors.New("the recordings are not VDIF")

// framed is a VDIF file as a source. A packet is a whole frame, its index a sequence number, and it is due so many
// nanoseconds after the first sample of all files.
type framed struct {
	path   string
	file   *recording.File
	reader *vdif.Reader

	start    time.Duration // of its first sample, after that of all files
	shift    time.Duration // added to each stamp
	sequence int64
	due, end time.Duration
	previous time.Duration // the stamp of the frame before
	frame    []byte
}

func (f *framed) open(library *recording.Library) (err error) {
	if f.file, err = library.Open(f.path); err != nil {
		return err
	}
	var ok bool
	switch f.reader, ok = f.file.Recording.(*vdif.Reader); {
	case f.file.Recording == nil:
		return fmt.Errorf("%q holds LOFAR packets: %w", f.path, ErrNotVDIF)
	case !ok:
		return fmt.Errorf("cannot send %q: it is %s, and only LOFAR packets and VDIF are sent", f.path,
			f.file.Recording.Describe().Name)
	case f.reader.MaxDatagramBytes() > maxDatagram:
		return fmt.Errorf("cannot send %q: its frames are longer than a datagram", f.path)
	}
	return nil
}

func (f *framed) first() time.Time {
	d := f.reader.Describe()
	return d.Rate.Time(d.First)
}

func (f *framed) next() (packet, error) {
	for d := f.reader.Describe(); ; {
		frame, err := f.reader.Next()
		if errors.Is(err, io.EOF) || errors.Is(err, recording.ErrCut) {
			return packet{}, io.EOF
		} else if err != nil {
			return packet{}, fmt.Errorf("cannot read %q: %w", f.path, err)
		}
		if frame.Condition == format.Untimed || f.reader.Whole() == nil {
			continue
		}
		if f.frame = append(f.frame[:0], f.reader.Whole()...); f.shift != 0 {
			f.reader.Restamp(f.frame, frame.Index, f.shift)
		}
		// A stamp far ahead sets the pace only once the next agrees, so that a wild one does not.
		length := float64(d.Format.FrameSamples) / d.Rate.Hz() * float64(time.Second)
		at := f.start + time.Duration(float64(frame.Index-d.First)/d.Rate.Hz()*float64(time.Second))
		if at-f.previous < maxSilence+time.Duration(length) {
			f.due, f.end = max(f.due, at), max(f.end, at+time.Duration(length+0.5))
		}
		f.previous, f.sequence = at, f.sequence+1
		return packet{due: int64(f.due), index: f.sequence, payload: f.frame}, nil
	}
}

type framePlayer struct {
	Options
	files  []*framed
	lanes  []*lane
	pacer  pacer
	began  time.Time
	played time.Duration
	result Result
}

// PlayVDIF is Play for VDIF files, each to its own address. With vtp, each frame follows a sequence number.
func PlayVDIF(ctx context.Context, paths []string, library *recording.Library, vtp bool, o Options) (Result, error) {
	p := &framePlayer{Options: o}
	for _, path := range paths {
		p.files = append(p.files, &framed{path: path})
	}
	defer func() {
		for _, l := range p.lanes {
			l.socket.close()
		}
	}()
	err := p.pass(ctx, library, vtp)
	for before := time.Duration(0); err == nil && o.Loop && ctx.Err() == nil && !p.over() && p.played > before; {
		before = p.played
		err = p.pass(ctx, library, vtp)
	}
	p.result.Data, p.result.Elapsed, p.result.Behind = p.played, time.Since(p.began), p.pacer.behind
	return p.result, err
}

func (p *framePlayer) over() bool { return p.Duration > 0 && p.played >= p.Duration }

func (p *framePlayer) wall(d time.Duration) time.Duration { return time.Duration(float64(d) / p.Speed) }

// pass plays all files once, and readies the stamps for another time.
func (p *framePlayer) pass(ctx context.Context, library *recording.Library, vtp bool) error {
	var first time.Time
	for i, f := range p.files {
		err := f.open(library)
		if f.file != nil {
			defer f.file.Close()
		}
		if errors.Is(err, ErrNotVDIF) && i > 0 {
			return fmt.Errorf("%q is VDIF, and %q holds LOFAR packets: send them separately", p.files[0].path, f.path)
		} else if err != nil {
			return err
		}
		if i == 0 || f.first().Before(first) {
			first = f.first()
		}
	}
	if p.lanes == nil {
		if err := p.open(first, vtp); err != nil {
			return err
		}
	}
	for i, f := range p.files {
		f.start = format.Elapsed(first, f.first())
		f.due, f.end, f.previous = f.start, f.start, f.start
		p.lanes[i].source = p.Damage.apply(f, p.lanes[i].random)
		p.lanes[i].advance()
	}
	err := p.play(ctx, vtp)
	var end time.Duration
	for _, f := range p.files {
		end = max(end, f.end)
	}
	for _, f := range p.files {
		f.shift += end
	}
	return err
}

func (p *framePlayer) open(first time.Time, vtp bool) error {
	p.began, p.pacer.slack = time.Now(), time.Millisecond
	for i, f := range p.files {
		size := f.reader.MaxDatagramBytes()
		if !vtp {
			size -= 8
		}
		s, err := openSocket(p.To[i], size, p.Interface)
		if err != nil {
			return err
		}
		if p.lanes = append(p.lanes, &lane{socket: s, random: p.Damage.random(i)}); p.Now {
			// Whole seconds, because only those are whole frames at every station.
			f.shift = format.Elapsed(first, p.began).Round(time.Second)
		}
	}
	return nil
}

// play sends what is due in each slice of time.
func (p *framePlayer) play(ctx context.Context, vtp bool) error {
	const slice = 250 * time.Microsecond
	var prefix []byte
	for until := time.Duration(0); ctx.Err() == nil; {
		next := int64(never)
		for _, l := range p.lanes {
			if next = min(next, l.ahead.due); l.err != nil {
				return l.err
			}
		}
		if next == never {
			d := p.files[0].reader.Describe()
			p.played += d.Rate.Duration(int64(d.Format.FrameSamples))
			return nil
		}
		step := min(time.Duration(next)-until, maxSilence)
		if until, p.played = time.Duration(next), p.played+step; p.over() {
			p.played = p.Duration
			return nil
		}
		at := p.pacer.schedule(time.Since(p.began), p.wall(p.played), p.wall(step))
		for time.Since(p.began) < at && ctx.Err() == nil {
			sleep(ctx, at-time.Since(p.began))
		}
		limit := until + slice
		if p.Duration > 0 {
			limit = min(limit, until+p.Duration-p.played)
		}
		for _, l := range p.lanes {
			for ; l.err == nil && l.ahead.due < int64(limit); l.advance() {
				if vtp {
					prefix = binary.LittleEndian.AppendUint64(prefix[:0], uint64(l.ahead.index))
				}
				if l.ahead.payload != nil {
					l.err = l.socket.addBytes(prefix, l.ahead.payload, false)
					p.result.Packets, p.result.Bytes = p.result.Packets+1, p.result.Bytes+int64(len(prefix)+len(l.ahead.payload))
				}
			}
			if l.err == nil {
				l.err = l.socket.flush()
			}
		}
	}
	return nil
}
