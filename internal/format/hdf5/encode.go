package hdf5

const (
	signature      = "\x89HDF\r\n\x1a\n"
	superblockSize = 96
	undefined      = ^uint64(0) // no address, and also no limit to an axis
	maxRank        = 8

	// Version 0 throughout, 8-byte addresses and lengths, the default sizes of group nodes, no flags.
	superblockStart = signature + "\x00\x00\x00\x00\x00\x08\x08\x00" + "\x04\x00\x10\x00" + "\x00\x00\x00\x00"
	endAt, rootAt   = 40, 64 // places in the superblock
)

// Kinds of message in an object header.
const (
	dataspaceMessage = 0x01
	linkInfoMessage  = 0x02
	datatypeMessage  = 0x03
	fillMessage      = 0x05
	linkMessage      = 0x06
	layoutMessage    = 0x08
	groupInfoMessage = 0x0a
)

// Version and class of a layout message.
const contiguousLayout, chunkedLayout = "\x03\x01", "\x03\x02"

type message struct {
	kind uint16
	body []byte
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, w := range words {
		b = le.AppendUint64(b, w)
	}
	return b
}

func superblock(root, end uint64) []byte {
	return appendWords([]byte(superblockStart), 0, undefined, end, undefined, 0, root, 0, 0, 0)
}

func appendObjectHeader(b []byte, messages []message) []byte {
	start := len(b)
	b = le.AppendUint16(append(b, 1, 0), uint16(len(messages)))
	b = appendWords(le.AppendUint32(b, 1), 0) // one link leads here; the size follows below
	for _, m := range messages {
		padding := -len(m.body) & 7
		b = le.AppendUint16(le.AppendUint16(b, m.kind), uint16(len(m.body)+padding))
		b = append(append(le.AppendUint32(b, 0), m.body...), zeros7[:padding]...)
	}
	le.PutUint32(b[start+8:], uint32(len(b)-start-16))
	return b
}

func groupMessages() []message {
	return []message{
		{linkInfoMessage, appendWords([]byte{0, 0}, undefined, undefined)},
		{groupInfoMessage, []byte{0, 0}},
	}
}

func link(name string, address uint64) message {
	return message{linkMessage, appendWords(append([]byte{1, 0, byte(len(name))}, name...), address)}
}

func dataspace(shape []int, grows bool) message {
	b := []byte{1, byte(len(shape)), 0, 0, 0, 0, 0, 0}
	for _, n := range shape {
		b = appendWords(b, uint64(n))
	}
	if grows {
		b[2] = 1 // the limits follow: none to the first axis, and the others as they are
		b = append(appendWords(b, undefined), b[16:]...)
	}
	return message{dataspaceMessage, b}
}

func arrayMessages(a *Array, data uint64) []message {
	return []message{
		dataspace(a.Shape, false),
		{datatypeMessage, []byte(a.Type)},
		{fillMessage, []byte{2, 2, 2, 0}}, // allocated late, no fill value
		{layoutMessage, appendWords([]byte(contiguousLayout), data, uint64(len(a.Data)))},
	}
}

func seriesMessages(s *Series, steps int, root uint64) []message {
	layout := appendWords(append([]byte(chunkedLayout), byte(len(s.chunk)+1)), root)
	for _, n := range s.chunk {
		layout = le.AppendUint32(layout, uint32(n))
	}
	return []message{
		dataspace(append([]int{steps * s.Rows}, s.Shape...), true),
		{datatypeMessage, []byte(s.Type)},
		{fillMessage, []byte{2, 3, 2, 0}}, // allocated by chunk, no fill value
		{layoutMessage, le.AppendUint32(layout, uint32(s.Type.Size()))},
	}
}
