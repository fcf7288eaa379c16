// Package testenv finds what some tests need beside Go: recordings, outside readers, namespaces and a GPU.
// A test that lacks one skips, unless SKYLEDGER_REQUIRE names it ("data,judges,gpu"); then it fails.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Lack ends a test that cannot run for lack of something: "data", "judges", "namespaces" or "gpu".
func Lack(t testing.TB, kind, reason string) {
	t.Helper()
	if slices.Contains(strings.Split(os.Getenv("SKYLEDGER_REQUIRE"), ","), kind) {
		t.Fatalf("SKYLEDGER_REQUIRE names %s, but %s", kind, reason)
	}
	t.Skipf("skipped: %s", reason)
}

// Root is the folder that holds go.mod, found from the working directory.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("no go.mod above the working directory")
	return ""
}

// Shared is the path of a public test file, such as "data/sky/truth.json". Those live outside the project, in
// $SKYLEDGER_SHARED or else in ../shared.
func Shared(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("SKYLEDGER_SHARED")
	if dir == "" {
		dir = filepath.Join(Root(t), "..", "shared")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		Lack(t, "data", "the test file "+path+" is absent")
	}
	return path
}

// Python returns a command that runs $SKYLEDGER_PYTHON, an interpreter with numpy, pyarrow and pyuvdata.
func Python(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Judge(t, "SKYLEDGER_PYTHON", args...)
}

// Judge returns a command that runs the outside program named by an environment variable.
func Judge(t testing.TB, variable string, args ...string) *exec.Cmd {
	t.Helper()
	program := os.Getenv(variable)
	if program == "" {
		Lack(t, "judges", variable+" does not name an outside reader")
	}
	return exec.CommandContext(t.Context(), program, args...)
}
