//go:build integration

package kserve_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/kserve"
)

// startMLServer serves the models in dir, and returns its gRPC address.
func startMLServer(t *testing.T, python, dir string) (addr string, kill func()) {
	addr = testproc.FreeAddr(t)
	_, grpcPort, _ := net.SplitHostPort(addr)
	_, httpPort, _ := net.SplitHostPort(testproc.FreeAddr(t))
	settings := fmt.Sprintf(`{"host": "127.0.0.1", "grpc_port": %s, "http_port": %s, "metrics_endpoint": null, "parallel_workers": 0, "debug": false}`, grpcPort, httpPort)
	if err := os.WriteFile(filepath.Join(dir, "settings.json"), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(python, "-c", "from mlserver.cli import main; main()", "start", dir)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, t.Output(), t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(kill)
	return addr, kill
}

// addTensorsModel puts the model of testdata/tensors.py in dir.
func addTensorsModel(t *testing.T, dir string) {
	dir = filepath.Join(dir, "tensors")
	code, err := os.ReadFile("testdata/tensors.py")
	if err := errors.Join(err, os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "tensors.py"), code, 0o600),
		os.WriteFile(filepath.Join(dir, "model-settings.json"), []byte(`{"name": "tensors", "implementation": "tensors.Tensors"}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
}

func TestIntegrationMLServer(t *testing.T) {
	python, dir := os.Getenv("WINNOW_TEST_MLSERVER_PYTHON"), t.TempDir()
	if python == "" {
		t.Fatal("WINNOW_TEST_MLSERVER_PYTHON is not set; see docs/guides/scoring.md")
	}
	var predicted map[string][]float64
	if err := json.Unmarshal([]byte(testproc.Program(python).Run(t, "testdata/train.py", dir)), &predicted); err != nil {
		t.Fatal(err)
	}
	addTensorsModel(t, dir)
	addr, kill := startMLServer(t, python, dir)
	value, click := config(), config()
	value.Model = "value"
	click.Model, click.Version, click.Output, click.Index = "click", "1", "predict_proba", new(1)
	for _, c := range []kserve.Config{value, click} {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(250 * time.Millisecond) {
			if _, err := feed(t, kserve.Scorer(dial(t, addr), c))(); err == nil {
				break
			} else if time.Now().After(deadline) {
				t.Fatal(err)
			}
		}
	}
	conn := dial(t, addr)
	for _, c := range []kserve.Config{value, click} {
		for _, c.Datatype = range []string{"FP32", "FP64"} {
			for _, c.Raw = range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%s/raw=%v", c.Model, c.Datatype, c.Raw), func(t *testing.T) {
					wantScores(t, feed(t, kserve.Scorer(conn, c)), false, func(x float64) float64 { return predicted[c.Model][int(x)] })
				})
			}
		}
	}
	tensors := tensorConfig()
	tensors.Model = "tensors"
	for _, tensors.Raw = range []bool{false, true} {
		feed, err := tensorFeed(kserve.Scorer(conn, tensors))
		if err != nil {
			t.Fatal(err)
		}
		run := func() (*pipeline.Page, error) { return feed.Run(t.Context(), pipeline.Request{User: "u"}) }
		wantScores(t, run, false, func(i float64) float64 {
			if i == 0 {
				return -1
			}
			return i + 10*2*i + 100*i
		})
	}
	click.Index = nil
	for want, c := range map[string]kserve.Config{"index of the score": click, "not found": config()} {
		if _, err := feed(t, kserve.Scorer(conn, c))(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	kill()
	value.Fallback = withFallback().Fallback
	wantScores(t, feed(t, kserve.Scorer(conn, value)), true, doubled)
}
