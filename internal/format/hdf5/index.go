package hdf5

const (
	nodeEntries    = 64 // fixed by a version 0 superblock
	nodeHeaderSize = 24
	nodeStart      = "TREE\x01"
)

// index is the right edge of a series' B-tree. Chunks come in key order, so a full node is final: it is written
// once and forgotten. Nodes name no siblings, since those move; readers descend from the root.
type index struct {
	chunks int
	levels []level // leaves first
}

type level struct {
	entries []entry
	homes   [2]uint64 // where checkpoints, by turns, put this unfinished node
}

// entry is a chunk or a node, with the numbers of the chunks in it: first up to end.
type entry struct {
	first, end int
	address    uint64
}

func keySize(rank int) int { return 8 + 8*(rank+1) }

func nodeSize(rank int) int { return nodeHeaderSize + nodeEntries*8 + (nodeEntries+1)*keySize(rank) }

func (s *Series) appendKey(b []byte, chunk, bytes int) []byte {
	b = appendWords(b, uint64(bytes), uint64(chunk/s.Columns*s.chunk[0])) // the size's upper half: no filters
	if len(s.chunk) > 1 {
		b = appendWords(b, uint64(chunk%s.Columns*s.chunk[1]))
	}
	for range max(1, len(s.chunk)-1) {
		b = appendWords(b, 0)
	}
	return b
}

// writeNode stores a node and returns its entry for the level above.
func (w *Writer) writeNode(s *Series, height int, entries []entry, address uint64) entry {
	b := append(append(w.scratch[:0], nodeStart...), byte(height))
	b = appendWords(le.AppendUint16(b, uint16(len(entries))), undefined, undefined)
	bytes := s.chunk[0] * s.rowBytes()
	for _, e := range entries {
		b = appendWords(s.appendKey(b, e.first, bytes), e.address)
	}
	end := entries[len(entries)-1].end
	b = s.appendKey(b, end, 0)
	w.scratch = append(b, make([]byte, nodeSize(len(s.chunk))-len(b))...)
	w.write(w.scratch, address)
	return entry{entries[0].first, end, address}
}

func (w *Writer) addChunk(s *Series, address uint64) {
	x, size := &s.index, nodeSize(len(s.chunk))
	e := entry{x.chunks, x.chunks + 1, address}
	x.chunks++
	for height := 0; ; height++ {
		if height == len(x.levels) {
			// Written now, so that the file is never shorter than its superblock says.
			home := w.add(make([]byte, 2*size))
			x.levels = append(x.levels, level{make([]entry, 0, nodeEntries), [2]uint64{home, home + uint64(size)}})
		}
		l := &x.levels[height]
		if l.entries = append(l.entries, e); len(l.entries) < nodeEntries {
			return
		}
		e = w.writeNode(s, height, l.entries, w.reserve(size))
		l.entries = l.entries[:0]
	}
}

// writeEdge stores the unfinished nodes in the homes that the superblock does not lead to, and returns the root.
func (w *Writer) writeEdge(s *Series) uint64 {
	below := entry{address: undefined}
	for height, l := range s.index.levels {
		entries := l.entries
		if below.address != undefined {
			entries = append(entries, below)
		}
		if len(entries) > 0 {
			below = w.writeNode(s, height, entries, l.homes[w.turn])
		}
	}
	return below.address
}
