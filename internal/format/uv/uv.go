// Package uv describes visibilities with their geometry, as the formats of astronomers' tools need them.
// The conventions are those of docs/conventions.md.
package uv

import (
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

// Header is what holds for all visibilities of one pointing. UVH5 files store its JSON form.
type Header struct {
	Observation string     `json:"observation"`
	Telescope   string     `json:"telescope"`
	Stations    []Station  `json:"stations"`
	Reference   sky.Vector `json:"reference_m"` // ITRF metres
	Earth       *sky.Earth `json:"earth"`

	Pointing  string         `json:"pointing"`       // its name
	Direction *sky.Direction `json:"direction"`      // nil where no delay was removed
	Scan      int            `json:"scan,omitempty"` // the changes of pointing, and jumps back in time, before it

	// [subband][channel], flat. Subbands may leave gaps, and come in any order.
	FrequenciesHz      []float64 `json:"frequencies_hz"`
	Channels           int       `json:"channels"` // in a subband
	ChannelWidthHz     float64   `json:"channel_width_hz"`
	EdgeChannel        bool      `json:"edge_channel"` // channel 0 holds both of a subband's edges: flag it
	Pols               int       `json:"pols"`
	IntegrationSeconds float64   `json:"integration_s"`
}

// Station is one input of the correlator.
type Station struct {
	Name string     `json:"name"`
	ITRF sky.Vector `json:"itrf_m"` // metres
}

// Integration is the visibilities of one time.
type Integration struct {
	Centre time.Time

	// Subband gives a subband's means, [baseline][channel][XX XY YX YY][re, im], and its weights from 0 to 1,
	// [baseline][channel]. They last until the next call. Baseline b(b+1)/2 + a holds conj(X[a]) X[b].
	Subband func(i int) (means, weights []float32)
}
