package flagging

import (
	"bytes"
	"fmt"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/bitutil"
	"github.com/apache/arrow/go/v15/arrow/ipc"
)

// decodeHeader returns the JSON that describes the run in a schema frame.
func decodeHeader(schema []byte) (string, error) {
	reader, err := ipc.NewReader(bytes.NewReader(schema))
	if err != nil {
		return "", err
	}
	defer reader.Release()
	text, _ := reader.Schema().Metadata().GetValue(keyRun)
	return text, nil
}

// decoder turns batches into rows. It finds columns by name, so that added ones do not matter.
type decoder struct {
	columns
	words []string // the causes, outcomes and so on that it has met

	// A lazy decoder leaves out what the methods ranges and subbands add, and uses its memory again for each batch.
	lazy  bool
	flags []Flag
	rows  []row
}

// guard turns the panic over a malformed column into an error.
func guard(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the batch does not have a ledger's columns: %v", p)
	}
}

// word spares an allocation for each of the few strings that fill a column.
func (d *decoder) word(text []byte) string {
	const maxWords = 32
	for _, w := range d.words {
		if w == string(text) {
			return w
		}
	}
	if len(d.words) == maxWords {
		d.words = d.words[:0]
	}
	d.words = append(d.words, string(text))
	return d.words[len(d.words)-1]
}

// decode takes a batch whose checksum has been verified.
func (d *decoder) decode(schema, batch []byte) (rows []row, err error) {
	defer guard(&err)
	if err := d.open(schema, batch); err != nil {
		return nil, err
	}
	if !d.lazy {
		d.flags, d.rows = nil, nil
	}
	text := func(path string) blobs { return d.blobs(path, arrow.STRING) }
	kind, detail, outcome, backend := text("kind"), text("detail"), text("outcome"), text("backend")
	number, steps, lane := d.numbers("number"), d.numbers("steps"), d.numbers("lane")
	first, samples, attempts := d.numbers("first"), d.numbers("samples"), d.numbers("attempts")
	times, timed := d.times("time")
	flags, packets, weights := d.decodeFlags(), d.decodePackets(), d.decodeWeights()
	flagsAt, packetsAt, weightsAt := d.offsets("flags"), d.offsets("packets"), d.offsets("weights")
	var card blobs
	hasCard := d.has("card") // revision 0 has not
	if hasCard {
		card = text("card")
	}
	d.rows = d.rows[:0]
	for i := range number {
		b := Block{
			Number: number[i], Steps: steps[i], Lane: int(lane[i]), First: first[i], Samples: samples[i],
			Outcome: Outcome(d.word(outcome.at(i))), Attempts: int(attempts[i]), Backend: d.word(backend.at(i)),
			Flags: items(flags, flagsAt, i), Packets: items(packets, packetsAt, i), Weights: items(weights, weightsAt, i),
		}
		if hasCard {
			b.Card = d.word(card.at(i))
		}
		if len(timed) == 0 || bitutil.BitIsSet(timed, i) {
			b.Start = time.Unix(0, times[i]).UTC()
		}
		d.rows = append(d.rows, row{kind: d.word(kind.at(i)), detail: string(detail.at(i)), block: b, index: i})
	}
	return d.rows, nil
}

// items is one row's part of a column of lists; an empty list is nil.
func items[T any](all []T, offsets []int32, i int) []T {
	if from, to := offsets[i], offsets[i+1]; to > from {
		return all[:len(all):len(all)][from:to:to]
	}
	return nil
}

func (d *decoder) decodeFlags() []Flag {
	station, samples := d.numbers("flags.station"), d.numbers("flags.samples")
	causes := d.blobs("flags.cause", arrow.STRING)
	if cap(d.flags) < len(station) {
		d.flags = make([]Flag, len(station))
	}
	flags := d.flags[:len(station)]
	clear(flags)
	var cause string
	for i := range flags {
		if text := causes.at(i); string(text) != cause {
			cause = d.word(text)
		}
		f := &flags[i]
		f.Station, f.Cause, f.Samples = int(station[i]), Cause(cause), samples[i]
	}
	return flags
}

func (d *decoder) decodePackets() []Packets {
	station, late, repeated := d.numbers("packets.station"), d.numbers("packets.late"), d.numbers("packets.repeated")
	reordered, invalid := d.numbers("packets.reordered"), d.numbers("packets.invalid")
	junk := d.numbers("packets.junk_bytes")
	packets := make([]Packets, len(station))
	for i := range packets {
		packets[i] = Packets{int(station[i]), late[i], repeated[i], reordered[i], invalid[i], junk[i]}
	}
	return packets
}

func (d *decoder) decodeWeights() []Weight {
	product := d.blobs("weights.product", arrow.STRING)
	expected, lost := d.numbers("weights.expected"), d.numbers("weights.lost")
	weights := make([]Weight, len(expected))
	for i := range weights {
		weights[i] = Weight{d.word(product.at(i)), expected[i], lost[i]}
	}
	return weights
}

// ranges gives the flags of a row of the latest batch their Ranges and Omitted.
func (d *decoder) ranges(in *row) (err error) {
	defer guard(&err)
	flags := in.block.Flags
	if len(flags) == 0 {
		return nil
	}
	first := d.offsets("flags")[in.index]
	omitted, at := d.numbers("flags.omitted")[first:], d.offsets("flags.ranges")[first:]
	offset, length := d.numbers("flags.ranges.offset")[at[0]:at[len(flags)]], d.numbers("flags.ranges.length")[at[0]:]
	all := make([]Range, len(offset))
	for i := range all {
		all[i] = Range{From: offset[i], To: offset[i] + length[i]}
	}
	for i := range flags {
		flags[i].Ranges, flags[i].Omitted = items(all, []int32{at[i] - at[0], at[i+1] - at[0]}, 0), omitted[i]
	}
	return nil
}

// subbands gives the flags of a row of the latest batch their Subbands, if its lane has n.
func (d *decoder) subbands(in *row, n int) (err error) {
	defer guard(&err)
	if len(in.block.Flags) == 0 || !d.has("flags.subbands") { // revision 0 has not
		return nil
	}
	first, column := int(d.offsets("flags")[in.index]), d.blobs("flags.subbands", arrow.BINARY)
	for i := range in.block.Flags {
		if packed := column.at(first + i); len(packed) > 0 {
			counts := make([]int64, n)
			if err := unpack(counts, packed); err != nil {
				return err
			}
			in.block.Flags[i].Subbands = counts
		}
	}
	return nil
}

// flagSubbands overwrites counts with the Subbands of one flag of a row.
func (d *decoder) flagSubbands(in *row, flag int, counts []int64) (err error) {
	defer guard(&err)
	if !d.has("flags.subbands") {
		return unpack(counts, nil)
	}
	column := d.blobs("flags.subbands", arrow.BINARY)
	return unpack(counts, column.at(int(d.offsets("flags")[in.index])+flag))
}

// spread overwrites counts with a row's spread of one cause.
func (d *decoder) spread(in *row, cause Cause, counts []int64) (err error) {
	defer guard(&err)
	clear(counts)
	if !d.has("spreads") {
		return nil
	}
	at := d.offsets("spreads")
	for i := int(at[in.index]); i < int(at[in.index+1]); i++ {
		causes, column := d.blobs("spreads.cause", arrow.STRING), d.blobs("spreads.subbands", arrow.BINARY)
		if string(causes.at(i)) == string(cause) {
			return unpack(counts, column.at(i))
		}
	}
	return nil
}
