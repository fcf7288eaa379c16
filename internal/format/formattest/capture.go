package formattest

import (
	"encoding/binary"
	"slices"
)

// Packet is a UDP datagram.
type Packet struct {
	Host, Port int // the sender's last byte, and the receiver's port
	Payload    []byte
}

// Capture describes how datagrams were captured. The zero value is pcap of IPv4 on Ethernet.
type Capture struct {
	NG, BigEndian, IPv6 bool
	Cooked              int // 1 or 2: that version of Linux's header, in place of Ethernet's
	VLANs               int
	MTU, Snap           int // 0: none. Fragments are written last first
}

func be16(value int) []byte { return []byte{byte(value >> 8), byte(value)} }

func (c Capture) link() (linkType uint32, header []byte) {
	inner := be16(0x0800)
	if c.IPv6 {
		inner = be16(0x86dd)
	}
	for range c.VLANs {
		inner = slices.Concat(be16(0x8100), be16(7), inner)
	}
	switch c.Cooked {
	case 1:
		return 113, slices.Concat(make([]byte, 14), inner)
	case 2:
		return 276, slices.Concat(inner[:2], make([]byte, 18), inner[2:])
	default:
		return 1, slices.Concat(make([]byte, 12), inner)
	}
}

func (c Capture) frames(p Packet, id int) (frames [][]byte) {
	_, link := c.link()
	whole := slices.Concat(be16(999), be16(p.Port), be16(8+len(p.Payload)), be16(0), p.Payload)
	size := len(whole)
	if c.MTU > 0 {
		size = (c.MTU - 48) &^ 7
	}
	for at := 0; at < len(whole); at += size {
		data, more := whole[at:min(at+size, len(whole))], 0
		if at+size < len(whole) {
			more = 1
		}
		ip := slices.Concat([]byte{0x45, 0}, be16(20+len(data)), be16(id), be16(more<<13|at/8),
			[]byte{64, 17, 0, 0, 192, 0, 2, byte(p.Host), 192, 0, 2, 200})
		if c.IPv6 {
			ip = slices.Concat([]byte{0x60, 0, 0, 0}, be16(8+len(data)), []byte{44, 64}, make([]byte, 15), []byte{byte(p.Host)},
				make([]byte, 16), []byte{17, 0}, be16(at|more), be16(0), be16(id))
		}
		frames = slices.Insert(frames, 0, slices.Concat(link, ip, data))
	}
	return frames
}

// File is the capture of some datagrams.
func (c Capture) File(packets ...Packet) (data []byte) {
	order, version := binary.AppendByteOrder(binary.LittleEndian), func(major, minor int) int { return minor<<16 | major }
	if c.BigEndian {
		order, version = binary.BigEndian, func(major, minor int) int { return major<<16 | minor }
	}
	words := func(values ...int) {
		for _, v := range values {
			data = order.AppendUint32(data, uint32(v))
		}
	}
	if linkType, _ := c.link(); c.NG {
		words(0x0a0d0d0a, 28, 0x1a2b3c4d, version(1, 0), -1, -1, 28, 1, 20, version(int(linkType), 0), c.Snap, 20)
	} else {
		words(0xa1b2c3d4, version(2, 4), 0, 0, 1<<18, int(linkType))
	}
	for id, p := range packets {
		for _, frame := range c.frames(p, id) {
			kept := len(frame)
			if c.Snap > 0 {
				kept = min(kept, c.Snap)
			}
			if c.NG {
				words(6, 32+kept+-kept&3, 0)
			}
			words(1, id, kept, len(frame))
			if data = append(data, frame[:kept]...); c.NG {
				data = append(data, make([]byte, -kept&3)...)
				words(32 + kept + -kept&3)
			}
		}
	}
	return data
}
