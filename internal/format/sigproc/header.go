// Package sigproc writes and reads beams as SIGPROC filterbank files. docs/beam-files.md describes them.
package sigproc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// maxTextBytes is what fits the 80-byte buffers of SIGPROC and PRESTO.
const maxTextBytes = 79

const degree = math.Pi / 180

func telescopeID(name string) int {
	return map[string]int{
		"ARECIBO": 1, "NANCAY": 3, "PARKES": 4, "JODRELL": 5, "GBT": 6, "GMRT": 7, "EFFELSBERG": 8, "ATA": 9,
		"LOFAR": 11, "VLA": 12, "CHIME": 20, "FAST": 21, "MWA": 30, "MEERKAT": 64,
	}[strings.ToUpper(name)]
}

func appendText(b []byte, text string) []byte {
	text = strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, text)
	if text = strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], ""); text == "" {
		text = "unnamed"
	}
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(text))), text...)
}

// packAngle turns -12:34:56.7 into the number -123456.7.
func packAngle(sexagesimal string) float64 {
	packed, _ := strconv.ParseFloat(strings.ReplaceAll(sexagesimal, ":", ""), 64) // only digits are left
	return packed
}

// unpackAngle gives hours or degrees.
func unpackAngle(packed float64) float64 {
	whole, minutes := math.Trunc(packed/10000), math.Trunc(math.Mod(packed, 10000)/100)
	return whole + minutes/60 + math.Mod(packed, 100)/3600
}

func encodeHeader(h beam.Header, g beam.Grid) []byte {
	b := appendText(nil, "HEADER_START")
	integer := func(key string, v int) { b = binary.LittleEndian.AppendUint32(appendText(b, key), uint32(v)) }
	double := func(key string, v float64) {
		b = binary.LittleEndian.AppendUint64(appendText(b, key), math.Float64bits(v))
	}
	day, since := beam.MJD(h.Start)
	b = appendText(appendText(b, "source_name"), h.Name)
	b = appendText(appendText(b, "rawdatafile"), h.Observation)
	integer("telescope_id", telescopeID(h.Telescope))
	integer("machine_id", 0)
	integer("data_type", 1)
	integer("barycentric", 0)
	integer("pulsarcentric", 0)
	double("src_raj", packAngle(beam.FormatRA(h.RA)))
	double("src_dej", packAngle(beam.FormatDec(h.Dec)))
	double("az_start", h.Azimuth/degree)
	double("za_start", 90-h.Elevation/degree)
	double("tstart", float64(day)+since.Seconds()/86400)
	double("tsamp", h.SampleSeconds)
	double("fch1", g.HighHz/1e6)
	double("foff", -h.ChannelWidthHz/1e6)
	integer("nchans", g.Channels)
	integer("nifs", h.Components())
	integer("nbits", h.Bits)
	return appendText(b, "HEADER_END")
}

// Header is what a file says of itself, with what its mask adds.
type Header struct {
	Name, Telescope, Observation string
	RA, Dec, Azimuth, Elevation  float64   // radians
	Start                        time.Time // the leading edge of sample 0; within a microsecond without a mask
	SampleSeconds                float64
	FirstHz, StepHz              float64 // the centre of channel 0, and the signed step to the next
	Channels                     int
	Components                   int // 1 for I, 4 for I Q U V
	Bits                         int
	Samples                      int64 // whole ones
}

func readText(r io.Reader) (string, error) {
	const limit = 4096 // other programs store long paths
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return "", err
	}
	if length > limit {
		return "", fmt.Errorf("a string claims %d bytes: it is damaged, or not a filterbank", length)
	}
	text := make([]byte, length)
	_, err := io.ReadFull(r, text)
	return string(text), err
}

// decodeHeader reads no further than the header's end.
func decodeHeader(r io.Reader) (h Header, err error) {
	if start, _ := readText(r); start != "HEADER_START" {
		return h, errors.New("it is not a SIGPROC filterbank")
	}
	numbers := map[string]float64{"nifs": 1}
	for key := ""; key != "HEADER_END"; {
		if key, err = readText(r); err != nil {
			return h, fmt.Errorf("in its header: %w", err)
		}
		switch key {
		case "HEADER_END":
		case "source_name":
			h.Name, err = readText(r)
		case "rawdatafile":
			h.Observation, err = readText(r)
		case "telescope_id", "machine_id", "data_type", "nchans", "nbits", "nifs", "nbeams", "ibeam",
			"barycentric", "pulsarcentric", "nsamples":
			var v int32
			err = binary.Read(r, binary.LittleEndian, &v)
			numbers[key] = float64(v)
		case "tstart", "tsamp", "fch1", "foff", "src_raj", "src_dej", "az_start", "za_start", "refdm":
			var v float64
			if err = binary.Read(r, binary.LittleEndian, &v); !(math.Abs(v) < 1e9) {
				err = fmt.Errorf("%g is out of range", v)
			}
			numbers[key] = v
		default:
			err = errors.New("it is unknown")
		}
		if err != nil {
			return h, fmt.Errorf("its header key %.40q: %w", key, err)
		}
	}
	h.RA, h.Dec = unpackAngle(numbers["src_raj"])*15*degree, unpackAngle(numbers["src_dej"])*degree
	h.Azimuth, h.Elevation = numbers["az_start"]*degree, (90-numbers["za_start"])*degree
	day, fraction := math.Modf(numbers["tstart"])
	h.Start = time.Unix((int64(day)-beam.UnixMJD)*86400, int64(math.Round(fraction*86400e9))).UTC()
	h.SampleSeconds, h.FirstHz, h.StepHz = numbers["tsamp"], numbers["fch1"]*1e6, numbers["foff"]*1e6
	h.Channels, h.Components, h.Bits = int(numbers["nchans"]), int(numbers["nifs"]), int(numbers["nbits"])
	if h.Channels < 1 || h.Channels > beam.MaxChannels || h.Components != 1 && h.Components != 4 ||
		h.Bits != 8 && h.Bits != 32 || h.SampleSeconds <= 0 || h.StepHz == 0 {
		return h, fmt.Errorf("it has nchans %d, nifs %d, nbits %d, tsamp %g and foff %g; this program reads "+
			"1 to %d channels, nifs 1 or 4, and 8 or 32 bits, with steps that are not zero",
			h.Channels, h.Components, h.Bits, h.SampleSeconds, numbers["foff"], beam.MaxChannels)
	}
	return h, nil
}
