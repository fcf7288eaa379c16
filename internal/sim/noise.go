// Package sim makes recordings.
package sim

import (
	"bufio"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"

	"github.com/skyledger/skyledger/internal/format/lofar"
)

// Noise is a LOFAR recording of uniformly random samples, which is as fast to make as it is to write.
type Noise struct {
	Seed                     uint64
	ClockMHz, Bits, Beamlets int
	First                    int64 // the sample index of packet 0
	Packets                  int

	// Order, if set, lists the packets to write by number, and so can lose, repeat and reorder them.
	// A packet's samples depend only on its number and the seed.
	Order []int
}

// Write makes the recording.
func (n Noise) Write(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w, count := bufio.NewWriterSize(file, 1<<20), n.Packets
	if n.Order != nil {
		count = len(n.Order)
	}
	var packet []byte
	for i := range count {
		if n.Order != nil {
			i = n.Order[i]
		}
		header := lofar.NewHeader(n.First+int64(i*lofar.Format(n.Bits).FrameSamples), n.ClockMHz, n.Bits, n.Beamlets)
		packet = header.Append(packet[:0])
		for random := rand.NewPCG(n.Seed, uint64(i)); len(packet) < header.PacketBytes(); {
			packet = binary.LittleEndian.AppendUint64(packet, random.Uint64())
		}
		_, _ = w.Write(packet) // Flush reports the error
	}
	return errors.Join(w.Flush(), file.Close())
}
