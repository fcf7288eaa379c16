package control

import (
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// entriesPerPart bounds a block's message to some tens of kilobytes, however many stations lost data.
const entriesPerPart = 256

// entry is one message of the stream.
type entry struct {
	Version int    `json:"version"`
	Run     string `json:"run"`
	Node    string `json:"node"`
	Index   int64  `json:"index"` // counts this node's messages, from 1
	Kind    string `json:"kind"`
	Record  any    `json:"record"` // null if the server would not take it
}

type blockRecord struct {
	Number   int64            `json:"number"`
	Steps    int64            `json:"steps"`
	Lane     int              `json:"lane"`
	Start    time.Time        `json:"start,omitzero"`
	First    int64            `json:"first"`
	Samples  int64            `json:"samples"`
	Outcome  flagging.Outcome `json:"outcome"`
	Attempts int              `json:"attempts"`
	Backend  string           `json:"backend"`
	Card     string           `json:"card,omitempty"`
	Part     int              `json:"part"`
	Parts    int              `json:"parts"`
	Flags    []flagRecord     `json:"flags,omitempty"`
	Packets  []packetsRecord  `json:"packets,omitempty"`
	Weights  []weightRecord   `json:"weights,omitempty"`
}

type flagRecord struct {
	Station int            `json:"station"`
	Cause   flagging.Cause `json:"cause"`
	Samples int64          `json:"samples"`
	Ranges  [][2]int64     `json:"ranges,omitempty"`
	Omitted int64          `json:"omitted,omitempty"`
}

type packetsRecord struct {
	Station   int   `json:"station"`
	Late      int64 `json:"late"`
	Repeated  int64 `json:"repeated"`
	Reordered int64 `json:"reordered"`
	Invalid   int64 `json:"invalid"`
	JunkBytes int64 `json:"junk_bytes"`
}

type weightRecord struct {
	Product  string `json:"product"`
	Expected int64  `json:"expected"`
	Lost     int64  `json:"lost"`
}

// entriesOf depends on the record alone, so that reading the ledger again gives every message the same index.
func entriesOf(r flagging.Record) []entry {
	switch {
	case r.Run != nil:
		return []entry{{Kind: "run", Record: r.Run}}
	case r.Block != nil:
		return blockEntries(r.Block)
	case r.Fault != nil:
		return []entry{{Kind: "fault", Record: r.Fault}}
	case r.Event != nil:
		return []entry{{Kind: "event", Record: r.Event}}
	case r.Loss != nil:
		return []entry{{Kind: "loss", Record: r.Loss}}
	case r.Closing != nil:
		return []entry{{Kind: "closing", Record: r.Closing}}
	case r.Damage != nil:
		return []entry{{Kind: "damage", Record: r.Damage}}
	}
	return nil
}

func blockEntries(b *flagging.Block) []entry {
	entries := make([]entry, 1+(max(len(b.Flags), len(b.Packets), len(b.Weights), 1)-1)/entriesPerPart)
	for i := range entries {
		entries[i] = entry{Kind: "block", Record: blockRecord{
			Number: b.Number, Steps: b.Steps, Lane: b.Lane, Start: b.Start, First: b.First, Samples: b.Samples,
			Outcome: b.Outcome, Attempts: b.Attempts, Backend: b.Backend, Card: b.Card,
			Part: i + 1, Parts: len(entries),
			Flags:   part(b.Flags, i, flagOf),
			Packets: part(b.Packets, i, func(p flagging.Packets) packetsRecord { return packetsRecord(p) }),
			Weights: part(b.Weights, i, func(w flagging.Weight) weightRecord { return weightRecord(w) }),
		}}
	}
	return entries
}

func part[From, To any](items []From, index int, convert func(From) To) (out []To) {
	for i := index * entriesPerPart; i < min(len(items), (index+1)*entriesPerPart); i++ {
		out = append(out, convert(items[i]))
	}
	return out
}

func flagOf(f flagging.Flag) flagRecord {
	out := flagRecord{Station: f.Station, Cause: f.Cause, Samples: f.Samples, Omitted: f.Omitted}
	for _, r := range f.Ranges {
		out.Ranges = append(out.Ranges, [2]int64{r.From, r.To})
	}
	return out
}
