package config

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
)

// ReadText reads a text file that a config names, as UTF-8 with plain line ends, however it was saved.
func ReadText(path string, limitBytes int) (string, error) {
	data, err := readHead(path, int64(limitBytes)+1)
	if err != nil {
		return "", err
	}
	if len(data) > limitBytes {
		return "", fmt.Errorf("%s is over the limit of %d MiB; is it the right file?", path, limitBytes>>20)
	}
	text := toUTF8(data)
	if strings.Contains(text, "\x00") {
		return "", fmt.Errorf("%s is not plain text; unpack it, or save it as text or CSV", path)
	}
	return text, nil
}

// toUTF8 undoes what editors do on saving: UTF-16, a byte-order mark, and CRLF or CR line ends.
func toUTF8(data []byte) string {
	var order binary.ByteOrder
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		order = binary.BigEndian
	}
	text := string(data)
	if order != nil && len(data)%2 == 0 {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\ufeff"))
}

func isBinary(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' }

// tidy refuses binary data and indentation by tabs, and drops white space that means nothing but trips the parser.
// Other tabs become spaces, because the parser would delete them and read 1<tab>6 as 16.
func tidy(text string, at origin) (string, error) {
	isJSON := strings.HasPrefix(strings.TrimSpace(text), "{")
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if strings.ContainsFunc(line, isBinary) {
			return "", at.onLine(i+1).errorf("", "holds control characters; a config is YAML text")
		}
		body := strings.TrimLeft(line, " \t")
		indent := line[:len(line)-len(body)]
		if strings.Contains(indent, "\t") && !isJSON && body != "" && body[0] != '#' {
			return "", at.onLine(i+1).errorf("", "is indented with a tab; YAML needs spaces")
		}
		lines[i] = strings.TrimRight(strings.ReplaceAll(line, "\t", " "), " ")
	}
	return strings.Join(lines, "\n"), nil
}
