package flagging

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// Version is the version of the format on disk. Additions that an older reader can ignore do not change it.
const Version = 1

// revision counts changes to the schema within a version. It tells a reader whether its own schema can stand in
// for a segment's damaged one, so every added column must raise it.
const revision = 1

// A frame is one Arrow IPC message, with a seal in the padding of its metadata, where Arrow readers do not look:
//
//	marker | metadata length | flatbuffer ... "SKYL" version revision class 0, body length, CRC-32C | body
const (
	marker      = "\xff\xff\xff\xff"
	endOfStream = marker + "\x00\x00\x00\x00"
	sealMagic   = "SKYL"
	prefixBytes = 8
	sealBytes   = 16
)

// class says what a frame holds, so that a summary can pass over blocks without decoding them.
type class byte

const (
	classSchema class = iota
	classBlocks
	classTotals
	classNotes // every other kind of record
)

type frame struct {
	offset            int
	data              []byte
	version, revision byte
	class             class
}

// checksum covers all of a frame but the four bytes that hold it, which end at bodyAt.
func checksum(data []byte, bodyAt int) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Checksum(data[:bodyAt-4], table), table, data[bodyAt:])
}

// seal turns one IPC message into a frame.
func seal(message []byte, c class) []byte {
	le := binary.LittleEndian
	metadata := le.Uint32(message[4:])
	head, body := message[:prefixBytes+metadata], message[prefixBytes+metadata:]
	out := append(make([]byte, 0, len(message)+sealBytes), head...)
	le.PutUint32(out[4:], metadata+sealBytes)
	out = append(out, sealMagic...)
	out = append(out, Version, revision, byte(c), 0)
	out = le.AppendUint32(out, uint32(len(body)))
	out = le.AppendUint32(out, 0)
	bodyAt := len(out)
	out = append(out, body...)
	le.PutUint32(out[bodyAt-4:], checksum(out, bodyAt))
	return out
}

// frameAt returns the frame at offset if its checksum holds. If not, short says that data ends before it would.
func frameAt(data []byte, offset int) (f frame, ok, short bool) {
	le := binary.LittleEndian
	data = data[offset:]
	if len(data) < prefixBytes {
		return f, false, true
	}
	bodyAt := prefixBytes + int64(le.Uint32(data[4:]))
	if string(data[:4]) != marker || bodyAt < prefixBytes+sealBytes {
		return f, false, false
	}
	if bodyAt > int64(len(data)) {
		return f, false, true
	}
	s := data[bodyAt-sealBytes : bodyAt]
	if string(s[:4]) != sealMagic {
		return f, false, false
	}
	end := bodyAt + int64(le.Uint32(s[8:]))
	if end > int64(len(data)) {
		return f, false, true
	}
	if checksum(data[:end], int(bodyAt)) != le.Uint32(s[12:]) {
		return f, false, false
	}
	return frame{offset: offset, data: data[:end], version: s[4], revision: s[5], class: class(s[6])}, true, false
}

// scan splits a segment into its sound frames and the stretches between them. Only the ledger's last segment may
// lack its end-of-stream mark; ended says that the mark is there.
func scan(data []byte, last bool) (frames []frame, damage []Damage, ended bool) {
	for at := 0; at < len(data); {
		if string(data[at:]) == endOfStream {
			return frames, damage, true
		}
		f, ok, short := frameAt(data, at)
		if ok {
			frames = append(frames, f)
			at += len(f.data)
			continue
		}
		next := nextFrame(data, at+1)
		d := Damage{Offset: int64(at), Bytes: int64(next - at), Problem: "the data does not match its checksum"}
		if short && next == len(data) && !bytes.HasSuffix(data, []byte(endOfStream)) {
			d.Torn, d.Problem = last, "the segment ends inside a batch"
		}
		damage = append(damage, d)
		if next == len(data) {
			return frames, damage, false
		}
		at = next
	}
	if !last {
		damage = append(damage, Damage{Offset: int64(len(data)), Problem: "the segment's end is missing"})
	}
	return frames, damage, false
}

// nextFrame searches byte by byte, since damage may have added or removed any number of them.
func nextFrame(data []byte, from int) int {
	for ; ; from++ {
		i := bytes.Index(data[from:], []byte(marker))
		if i < 0 {
			return len(data)
		}
		from += i
		if _, ok, _ := frameAt(data, from); ok || string(data[from:]) == endOfStream {
			return from
		}
	}
}
