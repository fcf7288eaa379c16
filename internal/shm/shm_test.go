package shm

import (
	"os"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestAnExtentMeansTheSameInAnotherMapping(t *testing.T) {
	arena, parts, err := New(100, 5000)
	if err != nil {
		t.Fatal(err)
	}
	defer arena.Close()
	fd, err := unix.Dup(int(arena.File().Fd()))
	if err != nil {
		t.Fatal(err)
	}
	other, err := Map(os.NewFile(uintptr(fd), "copy"))
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	copy(parts[1][4990:], "0123456789")
	extent := arena.Extent(parts[1][4995:])
	if got := string(other.Slice(extent)); got != "56789" || extent.Offset != os.Getpagesize()+4995 {
		t.Errorf("read %q at %+v", got, extent)
	}
}

func TestAvailableMemoryObeysControlGroups(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no groups": {nil, 1024000},
		"version 2, limited by a parent": {map[string]string{
			"proc/self/cgroup":                  "0::/job/step\n",
			"sys/fs/cgroup/job/step/memory.max": "max\n",
			"sys/fs/cgroup/job/memory.max":      "5000\n",
			"sys/fs/cgroup/job/memory.current":  "3000\n",
			"sys/fs/cgroup/job/memory.stat":     "anon 2000\ninactive_file 700\nactive_file 300\n",
		}, 3000},
		"version 1 in a container": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/x\n4:memory:/docker/abc\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
		}, 8000},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 2000 kB\nMemAvailable:   1000 kB\n")}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got, err := Available(root); err != nil || got != c.want {
			t.Errorf("%s: %d, %v; want %d", name, got, err, c.want)
		}
	}
}
