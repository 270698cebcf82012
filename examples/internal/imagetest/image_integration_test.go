//go:build integration

package imagetest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/store/storetest"
)

const token = "0123456789abcdef0123456789abcdef"

// docker returns all that a command printed. It also works during a test's cleanup.
func docker(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 15*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, cmp.Or(os.Getenv("WINNOW_TEST_DOCKER"), "docker"), args...)
	cmd.Env = append(os.Environ(), "DOCKER_BUILDKIT=1", "WINNOW_TOKEN="+token)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q is not in:\n%s", want, got)
	}
}

func TestIntegrationImage(t *testing.T) {
	image := storetest.Name(t)
	build := []string{"build", "-t", image}
	for _, arg := range []string{"GO_IMAGE", "BASE_IMAGE"} {
		if standIn := os.Getenv("WINNOW_TEST_" + arg); standIn != "" {
			build = append(build, "--build-arg", arg+"="+standIn)
		}
	}
	docker(t, append(build, "../../..")...)
	t.Cleanup(func() { docker(t, "rmi", image) })
	wantText(t, docker(t, "inspect", "--format", "{{.Config.User}}", image), "65532:65532")

	t.Run("KeepsItsDataInAVolume", func(t *testing.T) {
		volume := storetest.Name(t)
		t.Cleanup(func() { docker(t, "volume", "rm", volume) })
		for i, want := range []string{`"id":"new"`, `"id":"old"`} {
			t.Run(fmt.Sprint("start ", i+1), func(t *testing.T) {
				container, url := serve(t, image, volume)
				if i == 0 {
					post(t, url+"/v1/items", fmt.Sprintf(`{"items": [{"id": "old", "published": %q}, {"id": "new", "published": %q}]}`,
						time.Now().Add(-48*time.Hour).Format(time.RFC3339), time.Now().Add(-time.Minute).Format(time.RFC3339)))
				}
				wantText(t, post(t, url+"/v1/feed", `{"user": "u", "limit": 1}`), want)
				docker(t, "stop", "-t", "60", container)
				if code := docker(t, "inspect", "--format", "{{.State.ExitCode}}", container); code != "0" {
					t.Errorf("it stopped with the code %s:\n%s", code, docker(t, "logs", container))
				}
			})
		}
	})

	t.Run("ReachesCQLThroughTheFork", func(t *testing.T) {
		config := filepath.Join(t.TempDir(), "feed.yaml")
		text := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", storetest.CQL(t).Addr, storetest.Name(t))
		if err := os.WriteFile(config, []byte(text), 0o644); err != nil { //nolint:gosec // The image's user must read it.
			t.Fatal(err)
		}
		run := func(args ...string) string {
			return docker(t, append([]string{"run", "--rm", "--network", "host", "-v", config + ":/feed.yaml:ro", image}, args...)...)
		}
		wantText(t, run("migrate", "--config", "/feed.yaml"), "created keyspace")
		wantText(t, run("history", "u", "--config", "/feed.yaml"), "ScyllaDB's fork")
	})
}

// serve starts a container, and returns once it is ready.
func serve(t *testing.T, image, volume string) (container, url string) {
	container = storetest.Name(t)
	docker(t, "run", "-d", "--name", container, "-v", volume+":/data", "-p", "127.0.0.1::8080", "-e", "WINNOW_TOKEN",
		image, "serve", "--data", "/data", "--http", "0.0.0.0:8080")
	t.Cleanup(func() { docker(t, "rm", "-f", container) })
	url = "http://" + docker(t, "port", container, "8080")
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if _, err := call(t.Context(), http.MethodGet, url+"/readyz", ""); err == nil {
			return container, url
		} else if time.Now().After(giveUp) {
			t.Fatalf("it never became ready: %v\n%s", err, docker(t, "logs", container))
		}
	}
}

func post(t *testing.T, url, body string) string {
	t.Helper()
	reply, err := call(t.Context(), http.MethodPost, url, body)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func call(ctx context.Context, method, url, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s %s", url, resp.Status, reply)
	}
	return string(reply), err
}
