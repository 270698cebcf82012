package doctest

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/winnowfeed/winnow/cmd/winnow/cli"
	"github.com/winnowfeed/winnow/internal/testrig/testcert"
)

const secret = "a-stand-in-that-is-long-enough-for-a-token"

var (
	variable = regexp.MustCompile(`\$\{(\w+)\}`)
	fileKey  = regexp.MustCompile(`(\w+)_file: [^\s,}]+`)
)

func TestYAMLBlocksPassWinnowCheck(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	check(t, os.WriteFile(filepath.Join(dir, "secret"), []byte(secret), 0o600))
	cert, key := testcert.New(t)
	standIns := map[string]string{"ca": cert, "client_ca": cert, "cert": cert, "key": key}

	for _, block := range blocks(t, "yaml") {
		for _, m := range variable.FindAllStringSubmatch(block.text, -1) {
			t.Setenv(m[1], secret)
		}
		text := fileKey.ReplaceAllStringFunc(block.text, func(entry string) string {
			what := fileKey.FindStringSubmatch(entry)[1]
			return what + "_file: " + cmp.Or(standIns[what], "secret")
		})
		// The blank lines make the loader's line numbers those of the page.
		flag, text := complete(t, strings.Repeat("\n", block.line-1)+text)
		path := filepath.Join(dir, "block.yaml")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		cmd := cli.Command()
		cmd.SetArgs([]string{"check", flag, path})
		cmd.SetOut(io.Discard)
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			t.Errorf("%s: %s", block, strings.ReplaceAll(err.Error(), path, block.file))
		}
	}
}

// complete returns a whole file for a block that follows blank lines, and the flag that
// takes it.
func complete(t *testing.T, text string) (flag, whole string) {
	if strings.Contains(text, "\nexperiments:") {
		return "--experiments", text
	}
	if strings.HasPrefix(strings.TrimSpace(text), "- ") {
		text = "pipeline:\n  - similar" + text[1:]
	}
	if !strings.Contains(text, "\nfeatures:") {
		text += read(t, "testdata/features.yaml")
	}
	return "--config", text
}

func TestForeignYAMLBlocksParse(t *testing.T) {
	for _, block := range blocks(t, "yaml foreign") {
		if err := yaml.Unmarshal([]byte(block.text), new(any)); err != nil {
			t.Errorf("%s: %v", block, err)
		}
	}
}
