// Package internal_test holds the whole module to its layout.
package internal_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
)

const module = "github.com/skyledger/skyledger/"

func within(dir string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return dir == root || strings.HasPrefix(dir, root+"/") })
}

// stageOf is the stage that a package is part of, if any.
func stageOf(dir string) string {
	if rest, ok := strings.CutPrefix(dir, "stages/"); ok {
		stage, _, _ := strings.Cut(rest, "/")
		return stage
	}
	return ""
}

// mayImport is the layout: whether the package in from may import the one in to.
func mayImport(from, to string) bool {
	switch {
	case within(from, "cmd", "scripts"):
		return true
	case from == "cuda", from == "ptx", from == "kernels", from == "flagging":
		return within(to, from+"/internal")
	case within(from, "kernels/device"):
		return to == "kernels" || within(to, "cuda", "ptx", "kernels/device", "kernels/internal")
	case within(from, "kernels/cpu"):
		return to == "kernels" || within(to, "kernels/cpu", "kernels/internal")
	case within(from, "flagging"):
		return within(to, "flagging")
	case from == "stages":
		return to == "kernels" || to == "flagging"
	case within(to, "cmd"):
		return false
	case stageOf(from) != "":
		return (stageOf(to) == "" || stageOf(to) == stageOf(from)) &&
			!within(to, "internal/engine", "kernels/device", "cuda", "ptx")
	case within(from, "internal/engine", "internal/bench", "internal/qualify"):
		return true
	case within(from, "internal"):
		return stageOf(to) == "" && !within(to, "internal/engine")
	}
	return false // a new top folder needs a rule
}

// eachSource visits every Go file that is not a test, with its path from the module's root.
func eachSource(t *testing.T, visit func(name string, file *ast.File)) {
	t.Helper()
	root, seen := testenv.Root(t), 0
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return filepath.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err == nil {
			seen++
			visit(strings.TrimPrefix(name, root+"/"), file)
		}
		return err
	})
	if err != nil || seen == 0 {
		t.Fatalf("read %d files: %v", seen, err)
	}
}

func eachImport(t *testing.T, visit func(name, to string)) {
	t.Helper()
	eachSource(t, func(name string, file *ast.File) {
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if to, ours := strings.CutPrefix(imported, module); ours {
				visit(name, to)
			}
		}
	})
}

func TestImportsPointDownwards(t *testing.T) {
	eachImport(t, func(name, to string) {
		if !mayImport(path.Dir(name), to) {
			t.Errorf("%s must not import %s", name, to)
		}
	})
}

func TestLayoutForbidsUpwardAndSidewaysImports(t *testing.T) {
	for _, pair := range [][2]string{
		{"stages/output", "stages/gpu"}, {"stages/gpu", "kernels/device"}, {"kernels/cpu", "cuda"}, {"cuda", "kernels"},
		{"flagging", "flagging/report"}, {"internal/config", "internal/engine"}, {"internal/sim", "stages/ingest"},
	} {
		if mayImport(pair[0], pair[1]) {
			t.Errorf("%s may import %s", pair[0], pair[1])
		}
	}
}

// Only a worker may load CUDA: after a fault, the driver refuses that process for good.
func TestNoStageReachesCUDAThroughAnotherPackage(t *testing.T) {
	importers := map[string][]string{}
	eachImport(t, func(name, to string) { importers[to] = append(importers[to], path.Dir(name)) })
	reached := []string{"cuda"}
	for i := 0; i < len(reached); i++ {
		for _, dir := range importers[reached[i]] {
			if within(dir, "stages") {
				t.Errorf("%s reaches cuda through %s", dir, reached[i])
			} else if !slices.Contains(reached, dir) {
				reached = append(reached, dir)
			}
		}
	}
}

func TestOnlyCommandsExit(t *testing.T) {
	eachSource(t, func(name string, file *ast.File) {
		if file.Name.Name == "main" {
			return
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				owner, _ := selector.X.(*ast.Ident)
				call := owner.String() + "." + selector.Sel.Name
				if call == "os.Exit" || strings.HasPrefix(call, "log.Fatal") {
					t.Errorf("%s calls %s: return an error", name, call)
				}
			}
		}
	})
}
