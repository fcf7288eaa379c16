package send

import (
	"errors"
	"io"
	"math/rand/v2"
)

// reorderReach is the most packets by which a reordered one comes late.
const reorderReach = 8

// Damage is the chance that a packet is lost, repeated or held back. The same seed damages the same packets.
type Damage struct {
	Loss, Repeat, Reorder float64
	Seed                  uint64
}

// random is a source's own generator, apart from those of Noise with the same seed.
func (d Damage) random(source int) *rand.Rand {
	return rand.New(rand.NewPCG(d.Seed, 1<<32+uint64(source)))
}

func (d Damage) apply(s source, random *rand.Rand) source {
	if d.Loss == 0 && d.Repeat == 0 && d.Reorder == 0 {
		return s
	}
	return &damaged{Damage: d, source: s, random: random, wait: -1}
}

// damaged spoils a source. It holds back one packet at a time.
type damaged struct {
	Damage
	source source
	random *rand.Rand

	last   packet
	again  bool
	held   packet
	wait   int // packets still to pass the held one; negative if none is held
	buffer []byte
}

func (d *damaged) next() (packet, error) {
	if d.again {
		d.again = false
		return d.last, nil
	}
	if d.wait == 0 {
		return d.release(), nil
	}
	p, err := d.source.next()
	switch {
	case errors.Is(err, io.EOF) && d.wait > 0:
		return d.release(), nil
	case err != nil || p.payload == nil:
		return p, err
	}
	if d.wait > 0 {
		d.wait--
	}
	switch {
	case d.random.Float64() < d.Loss:
		p.payload = nil
	case d.wait < 0 && d.random.Float64() < d.Reorder:
		d.buffer = append(d.buffer[:0], p.payload...)
		d.held, d.wait = p, 1+d.random.IntN(reorderReach)
		d.held.payload, p.payload = d.buffer, nil
	default:
		d.again = d.random.Float64() < d.Repeat
	}
	d.last = p
	return p, nil
}

func (d *damaged) release() packet {
	d.held.due, d.wait = d.last.due, -1
	return d.held
}
