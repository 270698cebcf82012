//go:build integration

package packagetest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")
	fileComment = regexp.MustCompile(`^(?://|#) (\S+)\n`)
)

// A reader follows the tutorial in a folder of their own.
type reader struct {
	t       *testing.T
	dir     string
	address string // of the JSON API
	stop    func() // stops the service, if one is running
}

// followTutorial does what docs/tutorial.md says, block by block, in an empty folder. Only
// the ports are changed, to free ones. docs/internals/testing.md says what each kind of
// block stands for.
func followTutorial(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(checkout, "docs", "tutorial.md"))
	check(t, err)
	r := &reader{t: t, dir: t.TempDir(), address: testproc.FreeAddr(t), stop: func() {}}
	t.Cleanup(func() { r.stop() })
	ports := strings.NewReplacer("localhost:8080", r.address, "localhost:9090", testproc.FreeAddr(t), "localhost:9100", testproc.FreeAddr(t))

	var command, printed string
	compared := 0
	for _, block := range fencedBlock.FindAllStringSubmatch(ports.Replace(string(page)), -1) {
		switch kind, text := block[1], block[2]; {
		case kind == "go file" || kind == "yaml file":
			r.save(text)
		case kind == "sh" && text == "go run .\n":
			r.restart(text)
		case kind == "sh":
			command, printed = text, run(t, r.dir, "bash", "-e", "-o", "pipefail", "-c", text)
		case kind == "text":
			if compared++; !shows(text, printed) {
				t.Errorf("%sprinted\n%s\nbut the tutorial shows\n%s", command, printed, text)
			}
		default:
			t.Fatalf("cannot follow a block of %q:\n%s", kind, text)
		}
	}
	if compared == 0 {
		t.Error("the tutorial shows no output to compare")
	}
}

// save writes a block to the file that its first line names.
func (r *reader) save(text string) {
	name := fileComment.FindStringSubmatch(text)
	if name == nil {
		r.t.Fatalf("the block does not begin with the name of its file:\n%s", text)
	}
	check(r.t, os.WriteFile(filepath.Join(r.dir, name[1]), []byte(text), 0o600))
}

// restart presses Ctrl-C on the running service, starts command, and waits until it listens.
func (r *reader) restart(command string) {
	r.stop()
	cmd := exec.Command("bash", "-c", command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, r.t.Output(), r.t.Output()
	// A terminal interrupts a whole process group. "go run" does not pass the signal on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(r.t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // "go run" reports an interrupt as a failure
		close(ended)
	}()
	r.stop = func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) // it may have ended already
		<-ended
		r.stop = func() {}
	}
	for {
		if conn, err := net.Dial("tcp", r.address); err == nil {
			check(r.t, conn.Close())
			return
		}
		select {
		case <-ended:
			r.t.Fatal("the service ended before it listened")
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// shows reports whether shown is what was printed. White space is ignored, and "..."
// stands for any text.
func shows(shown, printed string) bool {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	pattern := strings.ReplaceAll(regexp.QuoteMeta(squeeze(shown)), `\.\.\.`, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(squeeze(printed))
}
