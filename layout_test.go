package winnow_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/winnowfeed/winnow"

// layers lists the folders from the bottom up. A package may import its own layer and those
// below. The longest folder that matches decides, and "" is the root package.
var layers = [][]string{
	{"pipeline", "internal", "proto"},
	{"featureclient", "dedupclient", "pipeline/telemetry"}, // Telemetry observes the feature client.
	{"ingest"},
	{"stages", "store", "pipeline/server"},
	{""},
	{"cmd", "examples", "docs"},
}

// layerOf returns -1 for a folder that is not in the layout.
func layerOf(dir string) int {
	layer, longest := -1, -1
	for i, folders := range layers {
		for _, folder := range folders {
			if (dir == folder || strings.HasPrefix(dir, folder+"/")) && len(folder) > longest {
				layer, longest = i, len(folder)
			}
		}
	}
	return layer
}

func TestImportsPointOneWay(t *testing.T) {
	noError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		layer := layerOf(strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), "."))
		if layer < 0 {
			t.Errorf("%s is in a folder that the layout lacks", path)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), modulePath)
			if ours && layerOf(strings.TrimPrefix(imported, "/")) > layer {
				t.Errorf("%s imports %s, which is above it", path, spec.Path.Value)
			}
		}
		return nil
	}))
}

func TestInternalStaysSmall(t *testing.T) {
	entries, err := os.ReadDir("internal")
	noError(t, err)
	if folders := slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() }); len(folders) > 16 {
		t.Errorf("internal has %d folders; code that only one folder uses belongs in that folder's own internal", len(folders))
	}
}

func TestTheCommandStaysThin(t *testing.T) {
	files, err := filepath.Glob("cmd/winnow/cli/*.go")
	noError(t, err)
	lines := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		noError(t, err)
		lines += strings.Count(string(text), "\n")
	}
	if lines == 0 || lines >= 2500 {
		t.Errorf("cmd/winnow/cli has %d lines; what a Go service would need belongs in package winnow", lines)
	}
}
