// Package fits writes the parts of FITS that PSRFITS and UVFITS need: headers, binary tables and big-endian numbers.
package fits

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
)

const (
	blockBytes   = 2880
	cardBytes    = 80
	maxTextBytes = 68
)

// Header is a sequence of cards. Its length depends only on their number, so one can overwrite another.
type Header struct{ cards []byte }

func (h *Header) card(key, value string) {
	h.cards = fmt.Appendf(h.cards, "%-8s= %-70s", key, value)
}

// True adds a logical card.
func (h *Header) True(key string) { h.card(key, fmt.Sprintf("%20s", "T")) }

// Int adds an integer card.
func (h *Header) Int(key string, value int) { h.card(key, fmt.Sprintf("%20d", value)) }

// Float adds a finite number, with all its digits.
func (h *Header) Float(key string, value float64) {
	mantissa, exponent, scientific := strings.Cut(strconv.FormatFloat(value, 'G', -1, 64), "E")
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	if scientific {
		mantissa += "E" + exponent
	}
	h.card(key, fmt.Sprintf("%20s", mantissa))
}

// Text adds a string, escaped, and cut to what a card holds.
func (h *Header) Text(key, value string) {
	quoted := ""
	for _, r := range ASCII(value) {
		next := strings.ReplaceAll(string(r), "'", "''")
		if len(quoted)+len(next) > maxTextBytes {
			break
		}
		quoted += next
	}
	h.card(key, fmt.Sprintf("'%-8s'", quoted))
}

// Bytes ends the header and pads it to whole blocks.
func (h *Header) Bytes() []byte {
	b := fmt.Appendf(bytes.Clone(h.cards), "%-*s", cardBytes, "END")
	return append(b, bytes.Repeat([]byte{' '}, len(Padding(int64(len(b)))))...)
}

// ASCII escapes as %XX, like a URL, the bytes that FITS forbids or readers drop. Different texts stay different.
func ASCII(text string) string {
	var b []byte
	for i, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '%' || c == '!' || c == ' ' && i == len(text)-1 {
			b = fmt.Appendf(b, "%%%02X", c)
		} else {
			b = append(b, c)
		}
	}
	return string(b)
}

// Padding is the zeros that follow so many bytes of data.
func Padding(size int64) []byte { return make([]byte, (blockBytes-size%blockBytes)%blockBytes) }

// Column is a field of a binary table.
type Column struct {
	Name      string
	Count     int
	Type      byte // A text, B uint8, J int32, E float32 or D float64
	Unit, Dim string
}

// Table starts the header of a binary table.
func Table(name string, rows int, columns ...Column) *Header {
	rowBytes, sizes := 0, map[byte]int{'A': 1, 'B': 1, 'J': 4, 'E': 4, 'D': 8}
	for _, c := range columns {
		rowBytes += c.Count * sizes[c.Type]
	}
	h := &Header{}
	h.Text("XTENSION", "BINTABLE")
	h.Int("BITPIX", 8)
	h.Int("NAXIS", 2)
	h.Int("NAXIS1", rowBytes)
	h.Int("NAXIS2", rows)
	h.Int("PCOUNT", 0)
	h.Int("GCOUNT", 1)
	h.Int("TFIELDS", len(columns))
	for i, c := range columns {
		n := strconv.Itoa(i + 1)
		h.Text("TTYPE"+n, c.Name)
		h.Text("TFORM"+n, fmt.Sprintf("%d%c", c.Count, c.Type))
		if c.Unit != "" {
			h.Text("TUNIT"+n, c.Unit)
		}
		if c.Dim != "" {
			h.Text("TDIM"+n, c.Dim)
		}
	}
	h.Text("EXTNAME", name)
	h.Int("EXTVER", 1)
	return h
}

// AppendJ appends an int32.
func AppendJ(b []byte, value int) []byte { return binary.BigEndian.AppendUint32(b, uint32(value)) }

// AppendE appends float32 values.
func AppendE(b []byte, values ...float32) []byte {
	for _, v := range values {
		b = binary.BigEndian.AppendUint32(b, math.Float32bits(v))
	}
	return b
}

// AppendD appends float64 values.
func AppendD(b []byte, values ...float64) []byte {
	for _, v := range values {
		b = binary.BigEndian.AppendUint64(b, math.Float64bits(v))
	}
	return b
}

// WriteFile fills a temporary file and renames it, because a FITS file that is cut short cannot be read.
// After an error, whatever was at the path is still there.
func WriteFile(path string, fill func(*os.File) error) error {
	file, err := os.Create(fmt.Sprintf("%s.%d.tmp", path, os.Getpid()))
	if err == nil {
		if err = cmp.Or(fill(file), file.Sync(), file.Close()); err == nil {
			err = os.Rename(file.Name(), path)
		}
		if err != nil {
			_ = os.Remove(file.Name()) // the first error says more
		}
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
