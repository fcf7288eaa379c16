// Package demo is the observation of pipeline demo, and the picture that is made from its output folder.
package demo

import (
	_ "embed"
	"fmt"
	"path/filepath"

	"github.com/skyledger/skyledger/internal/config"
)

// Config is the observation, as YAML.
//
//go:embed demo.yaml
var Config string

// FaultBlock is the block in which the demo injects its fault.
const FaultBlock = 6

// Results is what a run of the demo found.
type Results struct {
	Sky   *Image
	Pulse *Pulse
	Flags *Flags
}

// Analyse reads the products and the ledger in a folder. Of the simulated sky, it uses only the places to mark
// and the pulsar's DM and period.
func Analyse(cfg *config.Config, dir string) (r Results, err error) {
	if r.Sky, err = makeImage(cfg, filepath.Join(dir, "visibilities.arrows")); err != nil {
		return r, fmt.Errorf("cannot make the image: %w", err)
	}
	if r.Pulse, err = dedisperse(cfg.Simulate.Pulsars[0], filepath.Join(dir, "beams", "pulsar.fil")); err != nil {
		return r, fmt.Errorf("cannot find the pulse: %w", err)
	}
	if r.Flags, err = readFlags(filepath.Join(dir, "ledger")); err != nil {
		return r, fmt.Errorf("cannot read the flags: %w", err)
	}
	return r, nil
}
