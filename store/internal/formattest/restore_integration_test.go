//go:build integration

package formattest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/storetest"
)

// The release of format 1 writes a ledger, and goes on after a copy of it is taken. Today's code
// then has to put that copy in the place of the ledger.
func TestIntegrationRestoreFromABackupOfFormat1(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	released, backup := filepath.Join(dir, "winnow"), filepath.Join(dir, "backup")
	run(t, releasedSource(t), "go", "build", "-o", released, "./cmd/winnow")
	config := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\nkafka: {brokers: [%q], topic: %[2]s, group: %[2]s, partitions: 2}\n",
		storetest.CQL(t).Addr, storetest.Name(t), storetest.Kafka(t).Addr) +
		"events: {viewed: [view], intrigued: [like]}\nfeature_store: {staleness: 100ms}\npipeline: [popular, top]\n"
	check(os.WriteFile(filepath.Join(dir, "feed.yaml"), []byte(config), 0o600))
	check(os.WriteFile(filepath.Join(dir, "events.csv"), fmt.Appendf(nil, "user,item,action,time\nann,1,view,%d\n", time.Now().Unix()), 0o600))
	run(t, dir, released, "migrate", "--config", "feed.yaml")
	run(t, dir, released, "import", "--config", "feed.yaml", "--data", "lost", "--events", "events.csv")
	check(os.CopyFS(backup, os.DirFS(filepath.Join(dir, "lost"))))

	cfg := must(winnow.LoadConfig(filepath.Join(dir, "feed.yaml")))
	must(winnow.Migrate(ctx, cfg))
	replica := must(winnow.Open(ctx, cfg))
	defer func() { check(replica.Close()) }()
	view := func(user string) {
		must(replica.Events().Write(ctx, []ingest.Event{{ID: user, User: user, Item: "1", Action: "view"}}))
	}
	awaitViews := func(want string) {
		t.Helper()
		views := func() string {
			return fmt.Sprint(column(t, replica.Features(), "item", "events_all", idsOf("1"), time.Now()), column(t, replica.Features(), "item", "events_1d", idsOf("1"), time.Now()))
		}
		for giveUp := time.Now().Add(time.Minute); views() != want && time.Now().Before(giveUp); {
			time.Sleep(50 * time.Millisecond)
		}
		prints(t, "views", views(), want)
	}

	reader := exec.CommandContext(ctx, released, "ingest", "--config", "feed.yaml", "--data", "lost")
	reader.Dir, reader.Stderr = dir, t.Output()
	check(reader.Start())
	view("counted by the lost writer")
	awaitViews("[2] [2]")
	check(reader.Process.Signal(os.Interrupt))
	check(reader.Wait())
	view("waiting in the topic")

	cfg.Data = filepath.Join(dir, "restored")
	if err := winnow.Restore(ctx, cfg, backup); err != nil {
		t.Fatal(err)
	}
	awaitViews("[3] [3]")

	writer := must(winnow.OpenIngester(ctx, cfg))
	defer func() { check(writer.Close()) }()
	check(writer.Start(ctx))
	view("counted by the lost writer") // The new one knows this repeat.
	view("after the restore")
	awaitViews("[4] [4]")
}
