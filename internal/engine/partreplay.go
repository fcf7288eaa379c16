package engine

import (
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
)

const gainsFile = "gains.csv"

// narrowReplay makes the config of a node's recordings that of an observation with only the node's subbands. Gains
// and changes count subbands too, so they get copies beside it.
func (l *Live) narrowReplay(cfg *config.Config, dir string) error {
	s := l.ledger.share
	cfg.Nodes, cfg.Changes = config.Default().Nodes, changesFile
	cfg.Input.Subbands, cfg.Input.FrequenciesHz = pick(cfg.Input.Subbands, s.subbands), pick(cfg.Input.FrequenciesHz, s.subbands)
	narrowPointings(cfg, l.array)
	if path := cfg.Calibration.Gains; path != "" {
		text, err := config.ReadText(path, 1<<30) // it has been read before
		if err == nil {
			text, err = array.NarrowGains(s.whole, text, s.subbands)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, gainsFile), []byte(text), 0o666)
		}
		if cfg.Calibration.Gains = gainsFile; err != nil {
			return err
		}
	}
	return writeFile(filepath.Join(dir, changesFile), func(w io.Writer) error {
		return l.steering.Narrow(w, filepath.Join(l.options.Out, changesFile), s.subbands)
	})
}

// narrowPointings gives them the subbands of a share's array, and leaves out those with none, and their beams.
func narrowPointings(cfg *config.Config, a *array.Array) {
	all, _ := cfg.AllPointings()
	cfg.Pointing, cfg.Pointings = nil, nil
	for i, p := range all {
		if p.Name, p.Subbands = a.Pointings[i].Title, a.Pointings[i].Subbands; len(p.Subbands) > 0 {
			cfg.Pointings = append(cfg.Pointings, p)
		} else if cfg.Beamformer != nil {
			f := *cfg.Beamformer
			f.Beams = slices.DeleteFunc(slices.Clone(f.Beams), func(b config.Beam) bool { return b.Pointing == p.Name })
			if cfg.Beamformer = &f; len(f.Beams) == 0 {
				cfg.Beamformer = nil
			}
		}
	}
}
