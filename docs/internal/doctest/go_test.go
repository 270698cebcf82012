package doctest

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var errorCheck = regexp.MustCompile(`\tif err != nil \{\n.*\n\t*\}\n`)

func TestGoBlocksAreInTheCode(t *testing.T) {
	var sources []string
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		switch name := entry.Name(); {
		case entry.IsDir() && (name == "testdata" || name[0] == '.' || name[0] == '_'):
			return fs.SkipDir // as the go command does
		case strings.HasSuffix(name, ".go"):
			sources = append(sources, read(t, path))
		}
		return nil
	}))
	for _, block := range blocks(t, "go") {
		first := strings.Fields(block.text)[0] // rules out most files cheaply
		if !slices.ContainsFunc(sources, func(source string) bool {
			return strings.Contains(source, first) && quotes(block.text, source)
		}) {
			t.Errorf("%s: no Go file has this block; copy it from an Example function", block)
		}
	}
}

// quotes reports whether block is whole lines of source. It may leave out checks of
// err, and any lines where it says "// ...".
func quotes(block, source string) bool {
	rest := bareLines(source)
	for piece := range strings.SplitSeq(bareLines(block), "// ...\n") {
		_, after, found := strings.Cut(rest, "\n"+strings.TrimPrefix(piece, "\n"))
		if !found {
			return false
		}
		rest = "\n" + after
	}
	return true
}

// bareLines returns code without blank lines, indentation or checks of err, and with a
// line break at each end.
func bareLines(code string) string {
	var out strings.Builder
	out.WriteByte('\n')
	for line := range strings.Lines(errorCheck.ReplaceAllString(code, "")) {
		if line = strings.TrimSpace(line); line != "" {
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

func TestQuotes(t *testing.T) {
	const source = "func f() {\n\ta, err := g()\n\tif err != nil {\n\t\treturn\n\t}\n\n\th(a)\n\tk(a)\n}\n"
	for block, want := range map[string]bool{
		"a, err := g()\nh(a)\n":         true,
		"a, err := g()\n// ...\nk(a)\n": true,
		"a, err := g()\nk(a)\n":         false,
		"k(a)\n// ...\nh(a)\n":          false,
		"err := g()\n":                  false,
	} {
		if got := quotes(block, source); got != want {
			t.Errorf("quotes(%q) = %v", block, got)
		}
	}
}
