//go:build integration

package packagetest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// release is the commit whose users' programs must keep working.
const release = "32dd5c5"

func TestIntegrationReleasedExamplesBuildUnchanged(t *testing.T) {
	// The files are laid over the checkout, so that they build against today's module.
	root, err := filepath.Abs(checkout)
	check(t, err)
	dir := t.TempDir()
	overlay := map[string]string{}
	for name := range strings.FieldsSeq(run(t, root, "git", "ls-tree", "-r", "--name-only", release, "examples")) {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			copied := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
			check(t, os.WriteFile(copied, []byte(run(t, root, "git", "show", release+":"+name)), 0o600))
			overlay[filepath.Join(root, "released", name)] = copied
		}
	}
	text, err := json.Marshal(map[string]any{"Replace": overlay})
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "overlay.json"), text, 0o600))

	command := []string{"go", "build", "-overlay", filepath.Join(dir, "overlay.json")}
	for _, example := range []string{"integration", "matches", "movies", "quickstart"} {
		command = append(command, "./released/examples/"+example)
	}
	run(t, root, command...)
}
