package beam

import (
	"cmp"
	"fmt"
	"os"
)

// blockBytes is how much of a file its writer arranges at once.
const blockBytes = 256 << 10

// BlockSamples is how many samples of so many float32 values a writer should arrange at once.
func BlockSamples(values int) int { return max(1, blockBytes/(4*values)) }

// CreateMasked starts a beam file with its header's bytes, and its mask, replacing any others.
func CreateMasked(path string, prefix []byte, h Header, g Grid) (*os.File, *Mask, error) {
	mask, err := CreateMask(path, h, g)
	if err != nil {
		return nil, nil, Failed(path, err)
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, nil, Failed(path, cmp.Or(err, mask.Close()))
	}
	if _, err := file.Write(prefix); err != nil {
		return nil, nil, Failed(path, cmp.Or(err, mask.Close(), file.Close()))
	}
	return file, mask, nil
}

// Failed names the beam file in an error, if there is one.
func Failed(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the beam %s: %w", path, err)
}
