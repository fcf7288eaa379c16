package flagging

import (
	"encoding/binary"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/klauspost/compress/zstd"
)

// Values of Arrow's enumerations MetadataVersion, MessageHeader and CompressionType.
const metadataV5, headerRecordBatch, codecZstd = 4, 3, 1

// compress returns an IPC message with the buffers of a plain one in zstd.
func compress(plain []byte, z *zstd.Encoder) []byte {
	le, m := binary.LittleEndian, parseMessage(plain)
	var body, buffers []byte
	for i := range len(m.buffers) / pairBytes {
		data, at := m.buffer(i), len(body)
		if len(data) > 0 {
			body = z.EncodeAll(data, le.AppendUint64(body, uint64(len(data))))
		}
		buffers = le.AppendUint64(le.AppendUint64(buffers, uint64(at)), uint64(len(body)-at))
		body = padded(body)
	}

	b := flatbuffers.NewBuilder(2 * (len(m.nodes) + len(buffers)))
	vector := func(pairs []byte) flatbuffers.UOffsetT {
		b.StartVector(pairBytes, len(pairs)/pairBytes, 8)
		for at := len(pairs) - 8; at >= 0; at -= 8 {
			b.PrependUint64(le.Uint64(pairs[at:]))
		}
		return b.EndVector(len(pairs) / pairBytes)
	}
	nodesAt, buffersAt := vector(m.nodes), vector(buffers)
	b.StartObject(1)
	b.PrependInt8Slot(0, codecZstd, 0)
	compression := b.EndObject()
	b.StartObject(batchCompression + 1)
	b.PrependInt64Slot(batchRows, m.rows, 0)
	b.PrependUOffsetTSlot(batchNodes, nodesAt, 0)
	b.PrependUOffsetTSlot(batchBuffers, buffersAt, 0)
	b.PrependUOffsetTSlot(batchCompression, compression, 0)
	batch := b.EndObject()
	b.StartObject(messageBodyBytes + 1)
	b.PrependInt64Slot(messageBodyBytes, int64(len(body)), 0)
	b.PrependUOffsetTSlot(messageHeader, batch, 0)
	b.PrependInt16Slot(messageVersion, metadataV5, 0)
	b.PrependByteSlot(messageKind, headerRecordBatch, 0)
	b.Finish(b.EndObject())
	metadata := padded(b.FinishedBytes())
	return slices.Concat(le.AppendUint32([]byte(marker), uint32(len(metadata))), metadata, body)
}

func padded(data []byte) []byte { return append(data, make([]byte, -len(data)&7)...) }
