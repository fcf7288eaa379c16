package pcap

import (
	"encoding/binary"
	"net/netip"

	"github.com/gopacket/gopacket/layers"
)

const (
	udpHeaderBytes = 8
	protocolUDP    = 17
)

// flow is where datagrams come from and go to.
type flow struct {
	from, to netip.Addr
	port     int // at the receiver
}

// datagram is one of UDP. Its payload is shorter than its size if the capture snapped it.
type datagram struct {
	flow
	payload []byte
	size    int
}

// network takes frames apart as far as UDP. gopacket's layers refuse snapped packets, whose time stamps are wanted.
type network struct {
	fragments   fragments
	unknownLink *layers.LinkType
}

func be16(b []byte) int { return int(binary.BigEndian.Uint16(b)) }

func (n *network) decode(link layers.LinkType, frame []byte) (d datagram, ok bool) {
	packet := n.unwrap(link, frame)
	var p piece
	switch {
	case len(packet) >= 20 && packet[0]>>4 == 4:
		p, ok = ip4(packet)
	case len(packet) >= 40 && packet[0]>>4 == 6:
		p, ok = ip6(packet)
	}
	if ok && (p.more || p.offset > 0) {
		p.data, ok = n.fragments.add(p)
	}
	if !ok || len(p.data) < udpHeaderBytes || be16(p.data[4:]) < udpHeaderBytes {
		return d, false
	}
	length := be16(p.data[4:])
	return datagram{flow{p.from, p.to, be16(p.data[2:])}, p.data[udpHeaderBytes:min(length, len(p.data))],
		length - udpHeaderBytes}, true
}

// unwrap returns the IP packet in a frame, if there is one.
func (n *network) unwrap(link layers.LinkType, frame []byte) []byte {
	const (
		vlan, outerVLAN, oldOuterVLAN = 0x8100, 0x88a8, 0x9100
		rawOnBSD, rawOnOpenBSD        = 12, 14
	)
	var typeAt, size int
	switch link {
	case layers.LinkTypeEthernet:
		typeAt, size = 12, 14
	case layers.LinkTypeLinuxSLL:
		typeAt, size = 14, 16
	case layers.LinkTypeLinuxSLL2:
		typeAt, size = 0, 20
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		return frame[min(4, len(frame)):]
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6, rawOnBSD, rawOnOpenBSD:
		return frame
	default:
		n.unknownLink = new(link)
		return nil
	}
	for ; len(frame) >= size; typeAt, size = size+2, size+4 {
		switch layers.EthernetType(be16(frame[typeAt:])) {
		case vlan, outerVLAN, oldOuterVLAN:
		case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
			return frame[size:]
		default:
			return nil
		}
	}
	return nil
}

func ip4(packet []byte) (p piece, ok bool) {
	header, total := 4*int(packet[0]&15), be16(packet[2:])
	if total == 0 { // left to the network card
		total = len(packet)
	}
	if packet[9] != protocolUDP || header < 20 || header > min(total, len(packet)) {
		return p, false
	}
	p.from, p.to, p.id = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:])), uint32(be16(packet[4:]))
	p.offset, p.more = 8*(be16(packet[6:])&0x1fff), packet[6]&0x20 != 0
	p.data, p.size = packet[header:min(total, len(packet))], total-header
	return p, true
}

func ip6(packet []byte) (p piece, ok bool) {
	const hopByHop, routing, fragment, options = 0, 43, 44, 60
	p.from, p.to = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	p.size = be16(packet[4:])
	p.data = packet[40:min(40+p.size, len(packet))]
	for next := packet[6]; next != protocolUDP; {
		if len(p.data) < 8 {
			return p, false
		}
		length := 8
		switch next {
		case hopByHop, routing, options:
			length += 8 * int(p.data[1])
		case fragment:
			p.offset, p.more, p.id = be16(p.data[2:])&^7, p.data[3]&1 != 0, binary.BigEndian.Uint32(p.data[4:])
		default:
			return p, false
		}
		next, p.data, p.size = p.data[0], p.data[min(length, len(p.data)):], p.size-length
	}
	return p, p.size > 0
}
