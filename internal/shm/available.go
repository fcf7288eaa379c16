package shm

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// Available is how many bytes this process can take without swapping or being killed: the least of what the
// machine has and what each of its control groups allows. root is the file system at "/".
func Available(root fs.FS) (int64, error) {
	kilobytes, ok := field(root, "proc/meminfo", "MemAvailable:")
	if !ok {
		return 0, errors.New("/proc/meminfo does not say how much memory is available")
	}
	available := kilobytes << 10
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // absent: no groups, no limits
	for line := range strings.Lines(string(groups)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		switch {
		case len(parts) < 3:
		case parts[1] == "":
			available = min(available, cgroupV2.room(root, parts[2], available))
		case parts[1] == "memory":
			available = min(available, cgroupV1.room(root, parts[2], available))
		}
	}
	return available, nil
}

// hierarchy names the files of one version of control groups.
type hierarchy struct{ mount, limit, usage, active, inactive string }

var (
	cgroupV1 = hierarchy{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
		"total_active_file", "total_inactive_file"}
	cgroupV2 = hierarchy{"sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"}
)

// room is the least that a group and its ancestors have left. Cached files count as free.
func (h hierarchy) room(root fs.FS, group string, least int64) int64 {
	for group = path.Join("/", group); ; group = path.Dir(group) {
		dir := path.Join(h.mount, group)
		if limit, ok := field(root, path.Join(dir, h.limit), ""); ok {
			usage, _ := field(root, path.Join(dir, h.usage), "")
			active, _ := field(root, path.Join(dir, "memory.stat"), h.active)
			inactive, _ := field(root, path.Join(dir, "memory.stat"), h.inactive)
			least = min(least, max(limit-max(usage-active-inactive, 0), 0))
		}
		if group == "/" {
			return least
		}
	}
}

// field is the number that follows a key at the start of a line, or with no key the file's first number.
func field(root fs.FS, name, key string) (int64, bool) {
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, key); ok && len(strings.Fields(rest)) > 0 {
			n, err := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
