// Package pcap reads pcap and pcapng captures of LOFAR or VDIF packets. docs/readers.md describes what it accepts.
package pcap

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const (
	ngMagic        = "\x0a\x0d\x0d\x0a"
	maxRecordBytes = 8 << 20 // of a packet, with whatever comes between it and the one before
)

var errRecordLimit = fmt.Errorf("its length is over the limit of %d MiB", maxRecordBytes>>20)

func isCapture(head []byte) bool {
	return len(head) >= 4 && slices.Contains([]string{ngMagic, "\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1",
		"\xa1\xb2\x3c\x4d"}, string(head[:4]))
}

// capture reads the UDP datagrams in a stream of records.
type capture struct {
	meter    meter
	buffered *bufio.Reader
	records  gopacket.ZeroCopyPacketDataSource
	link     layers.LinkType // of every record, unless each says its own
	offset   int64           // of the latest record
	err      error

	network network
}

// meter counts a stream's bytes, and ends it at a limit so that no record's length decides what is allocated.
type meter struct {
	source      io.Reader
	read, limit int64
	err         error // of the source
}

func (m *meter) Read(p []byte) (int, error) {
	if m.read > m.limit {
		return 0, errRecordLimit
	}
	n, err := m.source.Read(p)
	m.read, m.err = m.read+int64(n), err
	return n, err
}

func newCapture(source io.Reader) *capture {
	c := &capture{meter: meter{source: source, limit: maxRecordBytes}}
	c.buffered = bufio.NewReaderSize(&c.meter, 64<<10) // pcapgo uses it as its own, so the offset is known
	var err error
	if head, _ := c.buffered.Peek(len(ngMagic)); string(head) == ngMagic {
		c.records, err = pcapgo.NewNgReader(c.buffered, pcapgo.NgReaderOptions{WantMixedLinkType: true})
	} else if plain, plainErr := pcapgo.NewReader(c.buffered); plainErr == nil {
		plain.SetSnaplen(1 << 18) // tcpdump's greatest
		c.records, c.link = plain, plain.LinkType()
	} else {
		err = plainErr
	}
	if err != nil {
		c.err = fmt.Errorf("its capture header is cut short or corrupt: %w", err)
	}
	return c
}

func (c *capture) consumed() int64 { return c.meter.read - int64(c.buffered.Buffered()) }

// next returns a datagram that lasts until the next call, or false once err is set.
func (c *capture) next() (datagram, bool) {
	for c.err == nil {
		c.offset = c.consumed()
		c.meter.limit = c.offset + maxRecordBytes
		data, info, err := c.records.ZeroCopyReadPacketData()
		link := c.link
		if len(info.AncillaryData) > 0 {
			link, _ = info.AncillaryData[0].(layers.LinkType)
		}
		switch {
		case err == nil:
			if d, ok := c.network.decode(link, data); ok {
				return d, true
			}
		case c.meter.err != nil && (errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, c.meter.err)):
			c.err = c.meter.err
		default:
			c.err = fmt.Errorf("its capture record at byte %d is corrupt: %w", c.offset, err)
		}
	}
	return datagram{}, false
}

// cut is the bytes of a last record that the stream ended in.
func (c *capture) cut() int64 {
	if c.meter.err == nil || !errors.Is(c.err, c.meter.err) {
		return 0
	}
	return c.meter.read - c.offset
}
