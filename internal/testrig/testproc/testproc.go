// Package testproc runs the project's programs as real processes, for tests.
package testproc

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/bytedance/sonic"
)

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// Data returns the path of a public data file, under WINNOW_TEST_DATA.
func Data(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("WINNOW_TEST_DATA")
	if dir == "" {
		t.Fatal("WINNOW_TEST_DATA is not set; see docs/internals/testing.md")
	}
	return filepath.Join(dir, name)
}

// A Program is the path of an executable.
type Program string

// Build compiles the main package pkg into dir, without cgo as the image has it.
func Build(dir, pkg string) (Program, error) {
	path := filepath.Join(dir, "program")
	cmd := exec.Command("go", "build", "-ldflags=-w", "-o", path, pkg) // debug tables are slow to link
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return Program(path), nil
}

// Run runs the program to its end, and returns its standard output.
func (p Program) Run(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), string(p), args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v", args, err)
	}
	return string(out)
}

// A Process is a running program. It is killed when the test ends.
type Process struct {
	*os.Process
	// Output is what it printed up to the line that showed it ready.
	Output string
	// Match holds the submatches in that line.
	Match []string
	// Wait waits for it to end, and returns how it did.
	Wait func() error
}

// Start starts the program, and waits until it prints a line that matches ready.
func (p Program) Start(t testing.TB, ready string, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(string(p), args...)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	proc := &Process{Process: cmd.Process, Wait: sync.OnceValue(cmd.Wait)}
	t.Cleanup(proc.Kill)
	pattern := regexp.MustCompile(ready)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		proc.Output += lines.Text() + "\n"
		if proc.Match = pattern.FindStringSubmatch(lines.Text()); proc.Match != nil {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return proc
		}
	}
	t.Fatalf("%v ended before it was ready: %v\n%s", args, proc.Wait(), proc.Output)
	return nil
}

// Kill is kill -9, and waits for the process to end.
func (p *Process) Kill() { _, _ = p.Process.Kill(), p.Wait() }

// A Server is a running `serve` command.
type Server struct {
	*Process
	API
	GRPC string
}

// Serve runs the program's serve command on free ports.
func (p Program) Serve(t testing.TB, args ...string) *Server {
	t.Helper()
	proc := p.Start(t, `http=(\S+) grpc=(\S+)`, append([]string{"serve", "--http", ":0", "--grpc", ":0"}, args...)...)
	return &Server{proc, API("http://" + proc.Match[1]), proc.Match[2]}
}

// An API is the base URL of a JSON API.
type API string

// Post sends body to path and decodes the answer into out, unless that is nil.
func (a API) Post(path string, body, out any) error {
	text, err := sonic.Marshal(body)
	if err != nil {
		return err
	}
	resp, err := http.Post(string(a)+path, "application/json", bytes.NewReader(text))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if text, err = io.ReadAll(resp.Body); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, text)
	}
	if out == nil {
		return nil
	}
	return sonic.ConfigStd.Unmarshal(text, out)
}

// Feed returns the ids of the user's next page.
func (a API) Feed(user string, limit int) ([]string, error) {
	var page struct{ Items []struct{ ID string } }
	err := a.Post("/v1/feed", map[string]any{"user": user, "limit": limit}, &page)
	ids := make([]string, len(page.Items))
	for i, item := range page.Items {
		ids[i] = item.ID
	}
	return ids, err
}
