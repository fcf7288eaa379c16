package sim

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/config"
)

// file is a recording that is being written under a temporary name, so that a half-made one is never replayed.
type file struct {
	station, source int
	path            string
	disk            *os.File
	compressor      *zstd.Encoder // nil for a plain file
	buffer          *bufio.Writer
	err             error
}

// Write simulates the whole observation into the stations' sources, adding to done the bytes of their packets.
// It replaces files only if told to, and not before all the new ones are whole.
func (s *Simulator) Write(ctx context.Context, overwrite bool, done *atomic.Int64) (err error) {
	files, err := s.listFiles(overwrite)
	if err != nil {
		return err
	}
	defer func() {
		for _, f := range files {
			if f.disk != nil && err != nil {
				_, _ = f.disk.Close(), os.Remove(f.disk.Name()) // the first error is the cause
			}
		}
	}()
	each := func(do func(*file) error) error {
		s.inParallel(len(files), func(_ *workspace, i int) { files[i].err = do(files[i]) })
		for _, f := range files {
			if f.err != nil {
				return fmt.Errorf("cannot write %q: %w", f.path, f.err)
			}
		}
		return nil
	}
	err = each((*file).create)
	for err == nil && s.Next() {
		err = cmp.Or(context.Cause(ctx), each(func(f *file) error {
			for packet := range s.Packets(f.station, f.source) {
				if _, err := f.buffer.Write(packet); err != nil {
					return err
				}
			}
			done.Add((s.to - s.from) * int64(s.stations[f.station].lanes[f.source].packetBytes))
			return nil
		}))
	}
	if err == nil {
		err = each((*file).close)
	}
	if err != nil {
		return err
	}
	return each(func(f *file) error { return os.Rename(f.disk.Name(), f.path) })
}

func (s *Simulator) listFiles(overwrite bool) (files []*file, err error) {
	for i, station := range s.cfg.Stations {
		for j, path := range station.Sources {
			key := config.StationKey(i, fmt.Sprintf("sources[%d]", j))
			switch info, err := os.Stat(path); {
			case strings.HasPrefix(path, "udp://"):
				return nil, s.cfg.Errorf(key, "a simulation writes files, and %s is a live source", path)
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return nil, s.cfg.Errorf(key, "%w", err)
			case !info.Mode().IsRegular():
				return nil, s.cfg.Errorf(key, "%q is not a plain file; name one", path)
			case !overwrite:
				return nil, s.cfg.Errorf(key, "%q exists already: name another file, or add --overwrite", path)
			}
			files = append(files, &file{station: i, source: j, path: path})
		}
	}
	return files, nil
}

func (f *file) create() (err error) {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%d.partial", f.path, os.Getpid())
	if f.disk, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return err
	}
	var to io.Writer = f.disk
	if strings.EqualFold(filepath.Ext(f.path), ".zst") {
		// Noise has no matches to find: all the gain is in entropy coding, which a small window serves.
		f.compressor, err = zstd.NewWriter(f.disk, zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17), zstd.WithAllLitEntropyCompression(true))
		to = f.compressor
	}
	f.buffer = bufio.NewWriterSize(to, 1<<17)
	return err
}

func (f *file) close() error {
	err := f.buffer.Flush()
	if f.compressor != nil {
		err = cmp.Or(err, f.compressor.Close())
	}
	return cmp.Or(err, f.disk.Close())
}
