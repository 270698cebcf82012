package cli_test

import (
	"context"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/cmd/winnow/cli"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/store/embedded"
)

const twoUsersEvents = "user,item,action,time\nann,7,view,1600000000\nbob,7,view,1600000000\nbob,8,like,1600000000\n"

// configsByLoss are configs, by the part of their store that the built-in one would discard.
var configsByLoss = map[string]string{
	"counters":       "features: {counters: [{name: likes_7d, actions: [like], window: 7d}]}",
	"viewed history": "events: {viewed: view}",
	"signals":        "events: {intrigued: like}",
	"similar items":  "events: {similar: {actions: like}}",
}

func storeBuiltWith(t *testing.T, config string) (dir string) {
	dir = t.TempDir()
	mustRun(t, twoUsersEvents, "import", "--data", dir, "--events", "-", "--config", writeFile(t, "feed.yaml", config))
	return dir
}

func storedSchema(t *testing.T, dir string) string {
	store, err := embedded.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	stored, err := manifest.Load(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	return string(stored.Encode())
}

// stopOnOutput ends a server as soon as it says that it has started.
type stopOnOutput context.CancelFunc

func (stop stopOnOutput) Write(p []byte) (int, error) {
	stop()
	return len(p), nil
}

func startServer(t *testing.T, args ...string) error {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	cmd := cli.Command()
	cmd.SetArgs(append([]string{"serve", "--http", "127.0.0.1:0", "--grpc", ""}, args...))
	cmd.SetOut(stopOnOutput(stop))
	cmd.SetErr(t.Output())
	return cmd.ExecuteContext(ctx)
}

func TestErasingLeavesTheSchema(t *testing.T) {
	for part, config := range configsByLoss {
		dir := storeBuiltWith(t, config)
		schema, bob := storedSchema(t, dir), mustRun(t, "", "history", "bob", "--data", dir)
		mustRun(t, "", "history", "ann", "--erase", "--data", dir)
		if storedSchema(t, dir) != schema || mustRun(t, "", "history", "bob", "--data", dir) != bob {
			t.Errorf("erasing ann changed the store's %s", part)
		}
		if ann := mustRun(t, "", "history", "ann", "--data", dir); !strings.Contains(ann, "viewed: 0 rows") {
			t.Errorf("ann still has\n%s", ann)
		}
	}
}

func TestWritersWithNoConfigLeaveTheSchema(t *testing.T) {
	for part, config := range configsByLoss {
		dir := storeBuiltWith(t, config)
		schema := storedSchema(t, dir)
		_, importErr := run(t, twoUsersEvents, "import", "--data", dir, "--events", "-")
		for _, err := range []error{importErr, startServer(t, "--data", dir)} {
			if err == nil || !strings.Contains(err.Error(), "would discard its "+part) {
				t.Errorf("got %v, want a refusal that names the %s", err, part)
			}
		}
		if storedSchema(t, dir) != schema {
			t.Errorf("the store's %s changed", part)
		}
		// The way out that the refusal names, after which no config is needed.
		for _, flags := range [][]string{{"--config", writeFile(t, "empty.yaml", "{}")}, nil} {
			if err := startServer(t, append(flags, "--data", dir)...); err != nil {
				t.Error(err)
			}
		}
	}
}
