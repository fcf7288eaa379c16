package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/parset"
)

// Version is the newest layout of the config that this build reads, and the one that it writes.
const Version = 1

// Default returns a config with every default and no stations.
func Default() *Config {
	c := new(Config)
	reset(reflect.ValueOf(c).Elem())
	c.origins = map[string]origin{}
	return c
}

// Load reads the config or parset at path, applies sets (each key.path=value) in order, and checks the result.
// Every error is an *Error. Sources are not opened, and need not exist yet.
func Load(path string, sets []string) (*Config, error) {
	at := origin{file: path}
	data, err := readHead(path, maxFileBytes+1)
	if err != nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		}
		return nil, at.errorf("", "cannot read the config: %w", err)
	}
	if len(data) > maxFileBytes {
		return nil, at.errorf("", "is larger than a config's limit of %d MiB; is it a recording?", maxFileBytes>>20)
	}
	dir := "" // a pipe has no folder of its own
	if isRegular(path) && path != "/dev/stdin" {
		dir, _ = filepath.Split(path)
	}
	c := Default()
	c.file = path
	if text := toUTF8(data); parset.Is(text) {
		return c.loadParset(text, dir, sets)
	}
	d := decoder{dir: dir, origins: c.origins}
	if err := d.document(reflect.ValueOf(c).Elem(), data, at); err != nil {
		return nil, err
	}
	return c.finish(sets)
}

func (d *decoder) document(v reflect.Value, data []byte, at origin) error {
	root, err := parse(toUTF8(data), at)
	if err != nil {
		return err
	}
	if root.kind == nullNode {
		return at.errorf("", "is empty; a config needs at least stations: [{name: NAME, sources: [FILE]}]")
	}
	// The version goes first, since a newer config is bound to hold unknown keys.
	if i := slices.IndexFunc(root.entries, func(e entry) bool { return e.key == "version" }); i >= 0 {
		e, found := root.entries[i], 0
		if err := d.scalar(reflect.ValueOf(&found).Elem(), e.value, e.key, `min:"1"`); err != nil {
			return err
		}
		if found > Version {
			return e.at.errorf(e.key, "this config is version %d, and this program reads up to version %d; "+
				"use a newer Skyledger", found, Version)
		}
		root.entries = slices.Delete(root.entries, i, i+1)
	}
	return d.decode(v, root, "", "")
}

// FromFiles describes bare recordings, a file a station, then applies sets as Load does.
func FromFiles(paths, sets []string) (*Config, error) {
	c := Default()
	c.bare = true
	field, _ := reflect.TypeFor[Config]().FieldByName("Stations")
	if err := checkLength(len(paths), field.Tag); err != nil {
		return nil, c.Errorf("stations", "%w, and each file is a station", err)
	}
	taken := map[string]bool{}
	for _, path := range paths {
		source, err := resolvePath(path, "", true)
		if err != nil {
			return nil, c.Errorf("", "%w", err)
		}
		stem := stationName(path)
		name := stem
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s-%d", stem, n)
		}
		taken[name] = true
		c.Stations = append(c.Stations, Station{Name: name, Sources: []string{source}})
	}
	return c.finish(sets)
}

// Bare reports whether the stations are bare recordings, which no config file described.
func (c *Config) Bare() bool { return c.bare }

func stationName(path string) string {
	name := filepath.Base(path)
	if ext := filepath.Ext(name); strings.EqualFold(ext, ".zst") {
		name = strings.TrimSuffix(name, ext)
	}
	name = strings.TrimSpace(strings.TrimSuffix(name, filepath.Ext(name)))
	if name == "" {
		return "station"
	}
	return strings.Map(func(r rune) rune {
		if isControl(r) {
			return '_'
		}
		return r
	}, name)
}

func (c *Config) apply(sets []string) error {
	d := decoder{origins: c.origins}
	for _, arg := range sets {
		if err := d.set(reflect.ValueOf(c).Elem(), arg); err != nil {
			return err
		}
	}
	if c.unfound != nil {
		c.unfound.positions = c.Positions
	}
	return c.takePositions()
}

func (c *Config) finish(sets []string) (*Config, error) {
	if err := c.apply(sets); err != nil {
		return nil, err
	}
	if err := c.validate(); err != nil {
		return nil, err
	}
	return c, nil
}

// recordingText matches the text that starts a DADA or a GUPPI recording.
var recordingText = regexp.MustCompile(`(?m)^(?:HDR_SIZE|HDR_VERSION|UTC_START|TSAMP|NBIT)[ \t]|\A[A-Z][-\w ]{7}=.{160}`)

// IsConfig tells a config or parset from a recording: by its extension, or else by starting with text.
// It opens only regular files, so it never consumes a pipe.
func IsConfig(path string) bool {
	if ext := strings.ToLower(filepath.Ext(path)); ext == ".yaml" || ext == ".yml" || ext == ".parset" {
		return true
	}
	if !isRegular(path) {
		return false
	}
	head, err := readHead(path, 4096)
	text := toUTF8(head)
	// Samples read as UTF-16 can be free of control characters, so look for a key or a comment too.
	return err == nil && !strings.ContainsFunc(text, isBinary) && (strings.ContainsAny(text, ":#") || parset.Is(text)) &&
		!recordingText.MatchString(text)
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func readHead(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit))
	return data, errors.Join(err, f.Close())
}
