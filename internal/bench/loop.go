package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording"
)

const (
	clockMHz     = 200
	startSeconds = 1_700_000_000 // since 1970

	loopsBytes = 2 << 30 // of all sources: many times any processor's caches
	lendBytes  = 128 << 10

	// loopPackets, nearly a second, is the longest loop. It is prime, so that integrations differ.
	loopPackets = 12203
)

func origin() int64 { return lofar.Rate(clockMHz).Count(startSeconds * time.Second) }

// loop is one source's recording: random payloads that repeat, under time stamps that do not.
type loop struct {
	path            string
	memory          []byte // a period of packets, and then its start again for one loan
	size            int64  // of a packet
	period, packets int64
}

// packetsOver is the most packets that so many bytes touch.
func (l *loop) packetsOver(bytes int) int64 { return int64(bytes)/l.size + 2 }

func (l *loop) bytes() int64 {
	return min(l.period+l.packetsOver(lofar.BufferBytes), l.packets) * l.size
}

func (l *loop) fill(h lofar.Header, random *rand.PCG) {
	for i := range int64(len(l.memory)) / l.size {
		packet := l.memory[i*l.size:][:l.size]
		if i >= l.period {
			copy(packet, l.memory[(i-l.period)*l.size:])
			continue
		}
		for rest := packet[len(h.Append(packet[:0])):]; len(rest) > 0; rest = rest[8:] {
			binary.LittleEndian.PutUint64(rest, random.Uint64())
		}
	}
}

func (l *loop) payload(packet int64) []byte {
	return l.memory[packet%l.period*l.size:][lofar.HeaderBytes:l.size]
}

// reading is one pass through a loop. No two may overlap in time, since each writes its stamps into the loop.
type reading struct {
	*loop
	origin int64
}

// Lend stamps the packets that it lends, as lofar.Lender wants them.
func (r reading) Lend(offset int64, n int) ([]byte, error) {
	const stampAt, wholeSecond = 8, clockMHz * 1e6 / 1024.0
	first := offset / r.size
	place := first % r.period
	count := min(r.packetsOver(max(n, lendBytes)), r.packets-first)
	lent := r.memory[place*r.size:][:count*r.size]
	var h lofar.Header
	for i := range count {
		if h.Sequence += lofar.PacketSamples; i == 0 || float64(h.Sequence+1) > wholeSecond {
			h = lofar.NewHeader(r.origin+(first+i)*lofar.PacketSamples, clockMHz, 0, 0)
		}
		binary.LittleEndian.PutUint64(lent[i*r.size+stampAt:], uint64(h.Sequence)<<32|uint64(h.Seconds))
		if next := (place + count + i) * r.size; next < int64(len(r.memory)) {
			bulk.Prefetch(&r.memory[next]) // for the next loan
		}
	}
	if lent = lent[offset%r.size:]; first+count == r.packets {
		return lent, io.EOF
	}
	return lent, nil
}

// save writes the whole recording to its path.
func (l *loop) save() error {
	file, err := os.Create(l.path)
	if err != nil {
		return err
	}
	r := reading{l, origin()}
	for offset := int64(0); offset < l.packets*l.size && err == nil; {
		lent, _ := r.Lend(offset, 0)
		_, err = file.Write(lent)
		offset += int64(len(lent))
	}
	return errors.Join(err, file.Close())
}

// loops is the recordings of an array, whose subbands fill its lanes in order.
type loops struct {
	all   []*loop // [station][lane], flat
	lanes int
	bytes int64 // of memory
}

func newLoops(dir string, s Shape, packets int64) *loops {
	full := lofar.MaxBeamlets(s.Bits)
	ls := &loops{lanes: (s.Subbands + full - 1) / full}
	step := int64(s.Stations) * int64(ls.lanes*lofar.HeaderBytes+s.Subbands*lofar.Format(s.Bits).SlotBytes())
	period := min(loopsBytes/step|1, loopPackets, packets)
	var headers []lofar.Header
	for i := range s.Stations * ls.lanes {
		station, lane := i/ls.lanes, i%ls.lanes
		h := lofar.NewHeader(origin(), clockMHz, s.Bits, min(full, s.Subbands-lane*full))
		h.Station = uint16(station << 5) // the low bits are not part of its id
		l := &loop{path: filepath.Join(dir, fmt.Sprint(stationName(station), ".", lane)), size: int64(h.PacketBytes()),
			period: period, packets: packets}
		ls.all, headers, ls.bytes = append(ls.all, l), append(headers, h), ls.bytes+l.bytes()
	}
	var filling errgroup.Group
	filling.SetLimit(runtime.GOMAXPROCS(0))
	memory := bulk.Make[byte](int(ls.bytes)) // in one piece, for the sake of huge pages
	for i, l := range ls.all {
		l.memory, memory = memory[:l.bytes()], memory[l.bytes():]
		filling.Go(func() error {
			l.fill(headers[i], rand.NewPCG(uint64(i), 0))
			return nil
		})
	}
	_ = filling.Wait()
	return ls
}

func (ls *loops) of(station int) []*loop { return ls.all[station*ls.lanes:][:ls.lanes] }

func (ls *loops) save() error {
	var writing errgroup.Group
	writing.SetLimit(runtime.GOMAXPROCS(0))
	for _, l := range ls.all {
		writing.Go(l.save)
	}
	return writing.Wait()
}

// opener opens the recordings from memory.
func (ls *loops) opener() func(string) (*recording.File, error) {
	byPath := map[string]*loop{}
	for _, l := range ls.all {
		byPath[l.path] = l
	}
	return func(path string) (*recording.File, error) {
		l := byPath[path]
		return recording.InMemory(reading{l, origin()}, l.packets*l.size)
	}
}
