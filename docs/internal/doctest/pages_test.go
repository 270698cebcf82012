package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	root = "../../.."
	// The tutorial's blocks build on each other, so examples/internal/packagetest runs them in order.
	tutorial = "docs/tutorial.md"
)

// A passage is text from a page, and where it begins.
type passage struct {
	file string // from the root
	line int
	text string
}

func (p passage) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

// A page is a Markdown file.
type page struct {
	file   string
	prose  []passage            // the lines outside fences
	blocks map[string][]passage // by what follows the opening fence
}

func readPage(t *testing.T, file string) page {
	p := page{file: file, blocks: map[string][]passage{}}
	var (
		open *passage
		kind string
	)
	for i, line := range strings.Split(read(t, filepath.Join(root, file)), "\n") {
		info, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open, kind = &passage{file: file, line: i + 2}, info
		case fence:
			p.blocks[kind], open = append(p.blocks[kind], *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			p.prose = append(p.prose, passage{file, i + 1, line})
		}
	}
	if open != nil {
		t.Errorf("%s: the block is never closed", open)
	}
	return p
}

func manual(t *testing.T) (pages []page) {
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md", "examples/*/README.md"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern))
		if len(paths) == 0 {
			t.Fatalf("no file matches %s", pattern)
		}
		for _, path := range paths {
			pages = append(pages, readPage(t, strings.TrimPrefix(filepath.ToSlash(path), root+"/")))
		}
	}
	return pages
}

// blocks returns the manual's fenced blocks of the given kinds, less the tutorial's.
func blocks(t *testing.T, kinds ...string) (found []passage) {
	for _, p := range manual(t) {
		if p.file == tutorial {
			continue
		}
		for _, kind := range kinds {
			found = append(found, p.blocks[kind]...)
		}
	}
	if len(found) == 0 {
		t.Fatalf("the manual has no block of %q", kinds)
	}
	return found
}

// A misspelt kind would otherwise exempt a block from its check.
func TestBlocksAreOfKnownKinds(t *testing.T) {
	known := []string{"go", "yaml", "yaml foreign", "sh", "http", "", "text", "json", "python", "sql", "promql"}
	for _, p := range manual(t) {
		for kind, found := range p.blocks {
			if p.file != tutorial && !slices.Contains(known, kind) {
				t.Errorf("%s: a block of %q; the kinds are %q", found[0], kind, known)
			}
		}
	}
}

var (
	codeSpan   = regexp.MustCompile("`[^`]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading    = regexp.MustCompile(`^#+ +(.*)`)
	notInSlugs = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, line := range p.prose {
			for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line.text, ""), -1) {
				if strings.Contains(m[1], "://") {
					continue
				}
				path, anchor, _ := strings.Cut(m[1], "#")
				target := line.file
				if path != "" {
					target = filepath.Join(filepath.Dir(line.file), path)
				}
				if _, err := os.Stat(filepath.Join(root, target)); err != nil {
					t.Errorf("%s: there is no %s", line, target)
				} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
					t.Errorf("%s: %s has no heading for #%s", line, target, anchor)
				}
			}
		}
	}
}

// anchors returns the names that GitHub gives to the page's headings.
func (p page) anchors() (names []string) {
	for _, line := range p.prose {
		if m := heading.FindStringSubmatch(line.text); m != nil {
			names = append(names, strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
		}
	}
	return names
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
