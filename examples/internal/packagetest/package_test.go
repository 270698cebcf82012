//go:build integration

package packagetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

const (
	modulePath = "github.com/winnowfeed/winnow"
	checkout   = "../../.."
	strip      = "-ldflags=-s" // links faster, and leaves what is compiled as it is
)

// The builds here share the user's module cache, because the build cache knows a
// package by its folder: with another, every dependency would be compiled again. What
// they add to it is one pseudo-version, of a commit that no other run makes, so nothing
// can mistake it for a release; and each subtest removes it.
func TestIntegrationOutsideTheCheckout(t *testing.T) {
	t.Setenv("GOWORK", "off")
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GONOPROXY", "none")
	repo := commitCheckout(t)
	version, fromGit := fetchFromGit(t, repo)
	fromZip := publishZip(t, repo, version)

	t.Run("git", func(t *testing.T) {
		useProxy(t, fromGit, version)
		serveQuickstart(t, version)
	})
	t.Run("zip", func(t *testing.T) {
		useProxy(t, fromZip, version)
		serveQuickstart(t, version)
	})
	t.Run("tutorial", func(t *testing.T) {
		useProxy(t, fromZip, version)
		followTutorial(t)
	})
	t.Run("install", func(t *testing.T) {
		useProxy(t, fromZip, version)
		bin := t.TempDir()
		t.Setenv("GOBIN", bin)
		run(t, bin, "go", "install", strip, modulePath+"/cmd/winnow@"+version)
		demo := testproc.Program(filepath.Join(bin, "winnow")).Start(t, `curl (\S+)/v1/feed`, "demo", "--http", ":0", "--grpc", ":0", "--admin", ":0")
		if page, err := testproc.API(demo.Match[1]).Feed("u42", 5); err != nil || len(page) != 5 {
			t.Errorf("the demo's page is %q, %v; want 5 items", page, err)
		}
	})
}

// commitCheckout returns a new git repository of the checkout's files as they are now,
// less those that git ignores. For the rest of the test, git has an empty config.
func commitCheckout(t *testing.T) (repo string) {
	repo = t.TempDir()
	for _, entry := range os.Environ() {
		// In a git hook, these would lead to the checkout's own index.
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GIT_") {
			t.Setenv(name, "")
			check(t, os.Unsetenv(name))
		}
	}
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(t.TempDir(), "gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_ALLOW_PROTOCOL", "file")
	run(t, repo, "git", "init")
	run(t, checkout, "git", "--git-dir", filepath.Join(repo, ".git"), "--work-tree", ".", "add", ".")
	run(t, repo, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", repo)
	return repo
}

// fetchFromGit has the go command clone repo as a private module, and returns the
// version that it found and a proxy folder of what it fetched. The clone goes to a
// module cache of its own, so that it cannot mix with a clone of the real repository.
func fetchFromGit(t *testing.T, repo string) (version, proxy string) {
	cache := t.TempDir()
	run(t, repo, "git", "config", "--global", "url.file://"+repo+".insteadOf", "https://"+modulePath)
	out := run(t, cache, "env", "GOMODCACHE="+cache, "GOPRIVATE="+modulePath, "GONOPROXY="+modulePath, "GOPROXY=direct",
		"go", "mod", "download", "-modcacherw", "-json", modulePath+"@latest")
	var fetched struct{ Version string }
	check(t, json.Unmarshal([]byte(out), &fetched))
	if !module.IsPseudoVersion(fetched.Version) {
		t.Fatalf("want a pseudo-version, got\n%s", out)
	}
	return fetched.Version, filepath.Join(cache, "cache", "download")
}

// publishZip returns a proxy folder that has repo as a module zip.
func publishZip(t *testing.T, repo, version string) (proxy string) {
	proxy = t.TempDir()
	dir := filepath.Join(proxy, modulePath, "@v")
	check(t, os.MkdirAll(dir, 0o700))
	var archive bytes.Buffer
	check(t, zip.CreateFromVCS(&archive, module.Version{Path: modulePath, Version: version}, repo, "HEAD", ""))
	for name, text := range map[string]string{
		"list":            version + "\n",
		version + ".info": fmt.Sprintf(`{"Version":%q}`, version),
		version + ".mod":  run(t, repo, "git", "show", "HEAD:go.mod"),
		version + ".zip":  archive.String(),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return proxy
}

// useProxy has the go command take the module from proxy and its dependencies from the
// module cache, and takes the module out of that cache when the test ends.
func useProxy(t *testing.T, proxy, version string) {
	cache := strings.TrimSpace(run(t, ".", "go", "env", "GOMODCACHE"))
	downloads := filepath.Join(cache, "cache", "download")
	t.Setenv("GOPROXY", "file://"+proxy+",file://"+downloads)
	t.Cleanup(func() {
		source := filepath.Join(cache, modulePath+"@"+version)
		_ = filepath.WalkDir(source, func(path string, _ fs.DirEntry, _ error) error {
			return os.Chmod(path, 0o700) // if this fails, RemoveAll says so
		})
		check(t, os.RemoveAll(source))
		dir := filepath.Join(downloads, modulePath, "@v")
		files, _ := filepath.Glob(filepath.Join(dir, version+".*"))
		for _, file := range files {
			check(t, os.Remove(file))
		}
		if list, err := os.ReadFile(filepath.Join(dir, "list")); err == nil {
			check(t, os.WriteFile(filepath.Join(dir, "list"), bytes.ReplaceAll(list, []byte(version+"\n"), nil), 0o600))
		}
	})
}

// serveQuickstart copies examples/quickstart into a new module, with only its ports
// changed, and asks it for a feed.
func serveQuickstart(t *testing.T, version string) {
	dir, addr := t.TempDir(), testproc.FreeAddr(t)
	source, err := os.ReadFile(filepath.Join(checkout, "examples", "quickstart", "main.go"))
	check(t, err)
	before, after, ok := strings.Cut(string(source), `serve(ctx, "data"`)
	if !ok {
		t.Fatal("the quickstart has no call of serve to add ports to")
	}
	main := before + `serve(ctx, "data", server.WithGRPC(""), server.WithHTTP(os.Args[1])` + after
	check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(main), 0o600))
	run(t, dir, "go", "mod", "init", "example.com/feed")
	run(t, dir, "go", "get", modulePath+"@"+version, ".")
	run(t, dir, "go", "build", strip)

	cmd := exec.CommandContext(t.Context(), "./feed", addr)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it is killed when the test's context ends

	api := testproc.API("http://" + addr)
	events := json.RawMessage(`{"events":[{"id":"e1","user":"ann","item":"intro","action":"view"}]}`)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err = api.Post("/v1/events", events, nil); err == nil || time.Now().After(deadline) {
			break
		}
	}
	check(t, err)
	for _, want := range [][]string{{"intro"}, {}} {
		if page, err := api.Feed("bob", 5); err != nil || !slices.Equal(page, want) {
			t.Errorf("the page is %q, %v; want %q", page, err, want)
		}
	}
}

// run runs a command in dir, and returns its standard output.
func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &errs
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, &out, &errs)
	}
	return out.String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
