// Package arrowstream is what our Arrow IPC formats share: a stream that can be read from the moment it is
// created, and a reader that tells a cut or damaged file from a whole one.
package arrowstream

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/apache/arrow/go/v15/arrow"
)

// Format describes a kind of file with headers H and rows R.
type Format[H, R any] struct {
	Name, Version string
	Noun          string // what messages call its content

	// Describe gives a header's columns and metadata.
	Describe func(H) ([]arrow.Field, map[string]string)
	// Parse gives a valid header or an error.
	Parse func(Metadata) (H, error)
	// Rows unpacks a batch whose columns have the right types, but may have any lengths.
	Rows func(H, arrow.Record) ([]R, error)
}

// Metadata is a file's keys and values.
type Metadata map[string]string

// Decode reads each key's value as JSON, into its pointer.
func (m Metadata) Decode(into map[string]any) error {
	for key, pointer := range into {
		if err := json.Unmarshal([]byte(m[key]), pointer); err != nil {
			return fmt.Errorf("its metadata %s: %w", key, err)
		}
	}
	return nil
}

// Schema is a header's schema, with the format's name and version.
func (f Format[H, R]) Schema(h H) *arrow.Schema {
	fields, own := f.Describe(h)
	all := map[string]string{"format": f.Name, "version": f.Version}
	maps.Copy(all, own)
	metadata := arrow.MetadataFrom(all)
	return arrow.NewSchema(fields, &metadata)
}

func (f Format[H, R]) header(schema *arrow.Schema) (h H, err error) {
	metadata := Metadata{}
	for i, key := range schema.Metadata().Keys() {
		metadata[key] = schema.Metadata().Values()[i]
	}
	if metadata["format"] != f.Name {
		return h, fmt.Errorf("it is an Arrow stream, but not of Skyledger's %s", f.Noun)
	}
	if version := metadata["version"]; version != f.Version {
		return h, fmt.Errorf("its version is %q, and this program reads %s: use a newer one", version, f.Version)
	}
	if h, err = f.Parse(metadata); err != nil {
		return h, err
	}
	fields, _ := f.Describe(h)
	for i, want := range fields {
		if i >= schema.NumFields() || schema.Field(i).Name != want.Name ||
			!arrow.TypeEqual(schema.Field(i).Type, want.Type) {
			return h, fmt.Errorf("its column %d is not %s of type %s", i, want.Name, want.Type)
		}
	}
	return h, nil
}
