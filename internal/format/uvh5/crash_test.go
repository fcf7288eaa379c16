package uvh5

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/uv"
)

type writeFunc func([]byte, int64) (int, error)

func (f writeFunc) WriteAt(b []byte, at int64) (int, error) { return f(b, at) }

// crashHeader has so many subbands that the chunk index gains a level in the third integration.
func crashHeader() uv.Header { return header(2, 2, 1, make([]int, 22)...) }

// prefixes copies the file before every write call, and halfway through all but the superblock's, which lies
// within one page. It checks each copy, and returns their folder.
func prefixes(t *testing.T) string {
	h, dir, path := crashHeader(), t.TempDir(), filepath.Join(t.TempDir(), "v.uvh5")
	saved, copies := 0, 0
	snapshot := func() {
		b, err := os.ReadFile(path)
		if saved == 0 && errors.Is(err, os.ErrNotExist) {
			return
		}
		must(t, err)
		copies++
		name := filepath.Join(dir, fmt.Sprintf("%04d.uvh5", copies))
		must(t, os.WriteFile(name, b, 0o600))
		if n := verify(t, name, h); n != saved {
			t.Fatalf("copy %d has %d integrations, want %d", copies, n, saved)
		}
	}
	w, err := create(path, h, func(f *os.File) io.WriterAt {
		return writeFunc(func(b []byte, at int64) (int, error) {
			snapshot()
			if len(b) > 512 {
				_, err := f.WriteAt(b[:len(b)/2], at)
				must(t, err)
				snapshot()
			}
			n, err := f.WriteAt(b, at)
			if at == 0 {
				saved++
			}
			return n, err
		})
	})
	must(t, err)
	for n := range 4 {
		must(t, w.Write(observe(h, n)))
		must(t, w.Checkpoint())
	}
	must(t, w.Close())
	snapshot()
	return dir
}

func TestFileIsWholeBetweenAnyTwoWrites(t *testing.T) {
	t.Parallel()
	judge(t, "prefixes", prefixes(t))
}

func TestFullDiskLeavesTheLastCheckpoint(t *testing.T) {
	h, dir := header(2, 2, 1, 0), t.TempDir()
	for failAt := 0; ; failAt++ {
		path, calls, saved := filepath.Join(dir, fmt.Sprint(failAt)), 0, 0
		w, err := create(path, h, func(f *os.File) io.WriterAt {
			return writeFunc(func(b []byte, at int64) (int, error) {
				if calls++; calls == failAt+1 {
					return 0, syscall.ENOSPC
				}
				if at == 0 {
					saved++
				}
				return f.WriteAt(b, at)
			})
		})
		if err == nil {
			err = errors.Join(w.Write(observe(h, 0)), w.Write(observe(h, 1)), w.Close())
		}
		if calls <= failAt {
			must(t, err)
			return
		}
		left, _ := filepath.Glob(path + "*")
		if !errors.Is(err, syscall.ENOSPC) || len(left) != min(saved, 1) || saved > 0 && verify(t, path, h) != saved {
			t.Fatalf("failing write %d after %d checkpoints gave %v, and left %v", failAt, saved, err, left)
		}
		for _, name := range left {
			must(t, os.Remove(name))
		}
	}
}

func TestKilledWriterLeavesItsCheckpoints(t *testing.T) {
	const variable, limit = "SKYLEDGER_TEST_UVH5_CHILD", 2000
	h := crashHeader()
	if path := os.Getenv(variable); path != "" {
		w, err := Create(path, h)
		must(t, err)
		for n := range limit {
			must(t, w.Write(observe(h, n)))
			must(t, w.Checkpoint())
			fmt.Println()
		}
		time.Sleep(time.Minute)
	}
	t.Parallel()
	dir := t.TempDir()
	for _, wait := range []int{1, 3, 20} {
		path := filepath.Join(dir, fmt.Sprintf("%04d.uvh5", wait))
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+path)
		out, err := child.StdoutPipe()
		must(t, err)
		must(t, child.Start())
		lines := bufio.NewScanner(out)
		for range wait {
			lines.Scan()
		}
		must(t, child.Process.Kill())
		if err := child.Wait(); err == nil {
			t.Fatal("the child ended by itself")
		}
		if n := verify(t, path, h); n < wait {
			t.Errorf("%d integrations, after %d checkpoints", n, wait)
		}
	}
	judge(t, "opens", dir)
}
