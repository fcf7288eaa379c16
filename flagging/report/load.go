package report

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/skyledger/skyledger/flagging"
)

const (
	ledgerFolder = "ledger"
	folderAdvice = "give the folder that was the run's --out"
)

// Load reads the ledger of a run, during or after it. outDir is the run's output folder, or the ledger's own.
func Load(outDir string) (*Report, error) { return LoadPart(outDir, Filter{}) }

// LoadPart is Load for the part of a run that a filter leaves.
func LoadPart(outDir string, filter Filter) (*Report, error) {
	s := newSurvey(outDir, filter)
	if err := s.read(); err != nil {
		return nil, err
	}
	return s.report(), nil
}

func ledgerOf(outDir string) string {
	if info, err := os.Stat(filepath.Join(outDir, ledgerFolder)); err == nil && info.IsDir() {
		return filepath.Join(outDir, ledgerFolder)
	}
	return outDir
}

// read takes in all that the ledger holds now.
func (s *survey) read() error {
	if err := s.filter.check(); err != nil {
		return err
	}
	dir := ledgerOf(s.folder)
	if info, err := os.Stat(dir); err != nil {
		return fmt.Errorf("%s holds no run; %s: %w", s.folder, folderAdvice, err)
	} else if !info.IsDir() {
		return fmt.Errorf("%s is a file and holds no run; %s", s.folder, folderAdvice)
	}
	extent, err := flagging.Skim(dir, s.add)
	if err != nil {
		return err
	}
	// An empty ledger folder is a run that was killed as it began.
	if extent.Segments == 0 && filepath.Base(dir) != ledgerFolder {
		return fmt.Errorf("%s holds no run, as it has no ledger; %s", s.folder, folderAdvice)
	}
	for _, l := range s.lanes {
		s.fill(l, extent.Steps, extent.Samples)
	}
	if s.err == nil && (s.filter.From != "" || s.filter.To != "") && s.covered.length() == 0 {
		s.err = refusef("the run has no data yet")
		if start, end := s.timeline.bounds(span{0, extent.Samples}); start != nil {
			s.err = refusef("the run has no data in that span: it lasts from %s UTC", period(*start, *end))
		}
	}
	if s.err != nil {
		return fmt.Errorf("%s: %w", s.folder, s.err)
	}
	return nil
}
