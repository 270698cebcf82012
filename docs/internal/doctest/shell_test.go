package doctest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/cmd/winnow/cli"
)

// A command is a simple command in a shell block.
type command struct {
	at    passage
	words []string
}

var (
	array  = regexp.MustCompile(`(\w+)=\(([^)]*)\)`)
	word   = regexp.MustCompile(`(?:[^\s'"]|'[^']*'|"[^"]*")+`)
	quoted = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
)

// commands knows as much of the shell as the manual uses: quotes, comments, continued
// lines, arrays, and operators with spaces around them.
func commands(t *testing.T) (found []command) {
	arrays := map[string][]string{}
	for _, block := range blocks(t, "sh") {
		for _, m := range array.FindAllStringSubmatch(block.text, -1) {
			arrays["${"+m[1]+"[@]}"] = strings.Fields(m[2])
		}
		at := block
		for line := range strings.Lines(strings.ReplaceAll(block.text, "\\\n", "\f")) {
			found = append(found, command{at: at})
			for _, w := range word.FindAllString(line, -1) {
				if w[0] == '#' {
					break
				}
				if slices.Contains([]string{"|", "&", "&&", "||", ">", "<"}, w) {
					found = append(found, command{at: at})
					continue
				}
				c, w := &found[len(found)-1], quoted.ReplaceAllString(w, "$1$2")
				if elements, ok := arrays[w]; ok {
					c.words = append(c.words, elements...)
				} else if len(c.words) > 0 || !strings.Contains(w, "=") { // not NAME=value before the command
					c.words = append(c.words, w)
				}
			}
			at.line += 1 + strings.Count(line, "\f")
		}
	}
	return found
}

// argsOf returns the arguments of the commands that begin in one of the given ways.
func argsOf(t *testing.T, beginnings ...string) (found []command) {
	for _, c := range commands(t) {
		for _, beginning := range beginnings {
			if strings.HasPrefix(strings.Join(c.words, " "), beginning+" ") {
				found = append(found, command{c.at, c.words[len(strings.Fields(beginning)):]})
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("the manual has no command that begins with %q", beginnings)
	}
	return found
}

func TestWinnowCommandsParse(t *testing.T) {
	for _, c := range argsOf(t, "winnow", ".bin/winnow", "go run ./cmd/winnow", "go run ./examples/movies") {
		cmd, args, err := cli.Command().Find(c.words)
		if err == nil {
			err = cmp.Or(cmd.ParseFlags(args), cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		}
		if err != nil {
			t.Errorf("%s: %v", c.at, err)
		}
	}
}

// A call in an http block is "POST /path body", and then perhaps "-> answer".
var call = regexp.MustCompile(`POST (\S+) +(.*(?:\n +[^-\s].*)*)`)

func TestCallsSucceed(t *testing.T) {
	server := serve(t)
	for _, c := range argsOf(t, "curl") {
		var path, body string
		for i, w := range c.words {
			if _, after, ok := strings.Cut(w, "localhost:8080/"); ok {
				path = "/" + after
			} else if i > 0 && c.words[i-1] == "-d" {
				body = w
			}
		}
		if path != "" {
			send(t, c.at, server+path, body)
		}
	}
	for _, block := range blocks(t, "http") {
		calls := call.FindAllStringSubmatch(block.text, -1)
		if len(calls) == 0 {
			t.Errorf("%s: the block has no call", block)
		}
		for _, m := range calls {
			send(t, block, server+m[1], m[2])
		}
	}
}

// serve runs `winnow serve` until the test ends, and returns the URL of its JSON API.
func serve(t *testing.T) string {
	t.Setenv("WINNOW_TOKEN", "")
	out, printed := io.Pipe()
	cmd := cli.Command()
	cmd.SetArgs([]string{"serve", "--data", t.TempDir(), "--config", "testdata/features.yaml", "--http", ":0", "--grpc", "", "--admin", ""})
	cmd.SetOut(printed)
	cmd.SetErr(t.Output())
	ended := make(chan error, 1)
	go func() { ended <- errors.Join(cmd.ExecuteContext(t.Context()), printed.Close()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	go func() { _, _ = io.Copy(io.Discard, out) }()
	m := regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(line)
	if m == nil {
		t.Fatalf("serve printed %q", line)
	}
	return "http://" + m[1]
}

func send(t *testing.T, at fmt.Stringer, url, body string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	req.Close = true // or the server waits for the connection when it stops
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		t.Errorf("%s: %s answered %s: %s", at, req.URL.Path, resp.Status, answer)
	}
}
