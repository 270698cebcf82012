//go:build integration

package flink_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/ingest/kafka"
)

var (
	keep    = flag.String("keep", "", "add a sample of this `version` to testdata/savepoints")
	release = flag.String("release", "../..", "the `checkout` whose job makes that sample, after make flink")
)

// generateRecords returns one round of generated records: 10 items, and then 200 events of 12 users
// for the items of this round and the earlier ones, within 30 days before a time.
func generateRecords(round int, now time.Time) (records []sampleRecord) {
	rng := rand.New(rand.NewPCG(uint64(round), 0))
	itemID := func(n int) string { // Some ids are hashed.
		return strings.Repeat("sku-", n%2) + strconv.Itoa(n+1)
	}
	for n := 10 * round; n < 10*(round+1); n++ {
		genres := fmt.Sprintf("a%d|b%d", rng.IntN(3), rng.IntN(3))
		records = append(records, sampleRecord{int32(n % 4), "item", sampleValue{ID: itemID(n), Attributes: attributes("genres", genres)}})
	}
	for i := range 200 {
		user := rng.IntN(12)
		records = append(records, sampleRecord{Partition: int32(user % 4), Value: sampleValue{
			ID: fmt.Sprint(round, "-", i), User: strconv.Itoa(user + 1), Item: itemID(rng.IntN(10 * (round + 1))),
			Action: []string{"view", "like", "hate", "wave", "skip"}[rng.IntN(5)], Value: float64(1+rng.IntN(10)) / 2,
			Time: now.Add(-time.Duration(rng.Int64N(int64(30 * day)))).Truncate(time.Millisecond).UTC(),
		}})
	}
	return records
}

// generateSample runs a release's job and stops it. The first round of records is then in the
// keyspace. The second is only in the savepoint, as are an erasure, and an event that waits for its item.
func generateSample(t *testing.T, shared servers, flink *cluster, dir string) {
	if err := os.Mkdir(dir, 0o750); err != nil {
		t.Fatalf("a version's sample is written once: %v", err)
	}
	name, config := sampleName(), filepath.Join(t.TempDir(), "feed.yaml")
	must(0, os.WriteFile(config, []byte(shared.sections(name, name, kafka.JSON)+siteConfig), 0o600))
	command := func(args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"run", "./cmd/winnow"}, args, []string{"--config", config})...)
		cmd.Dir, cmd.Stderr = *release, os.Stderr
		return must(cmd.Output())
	}
	command("migrate")
	flink.upload(filepath.Join(*release, "ingest/flink/target/winnow-flink.jar"))
	defer flink.upload("target/winnow-flink.jar")
	plan := json.RawMessage(command("flink-plan"))

	now := time.Now().Truncate(time.Second).UTC()
	first := append(generateRecords(0, now),
		sampleRecord{Value: sampleValue{ID: "erased", User: erasedUser, Item: "1", Action: "wave", Time: now, Value: 1}})
	second := append(generateRecords(1, now),
		sampleRecord{Value: sampleValue{ID: "early", User: "1", Item: "never-put", Action: "view", Time: now, Value: 1}},
		sampleRecord{Type: "erase", Value: sampleValue{ID: erasedUser}})
	produce(t, shared, name, first)
	j := must(flink.submit(plan, 1, ""))
	j.await("the first round", func() bool { return j.metric("dedup.winnow.accepted") == float64(len(truthOf(first).events)) })
	var checkpoints struct{ Counts struct{ Completed int } }
	completed := func() int { j.get("/jobs/"+j.id+"/checkpoints", &checkpoints); return checkpoints.Counts.Completed }
	enough := completed() + 4
	j.await("its writes", func() bool { return completed() >= enough })
	between := j.stop()
	// The second run may or may not write as it stops. This is the keyspace if it does not.
	keyspace := append(command("migrate", "--print"), dumpRows(t, shared, name)...)

	// This run takes no checkpoints, and keeps all of its savepoint in one file.
	produce(t, shared, name, second)
	j = must(flink.submit(plan, 1, between, "execution.checkpointing.interval=1000h", "execution.checkpointing.data-inline-threshold=1mb"))
	j.await("the second round", func() bool {
		return j.metric("sort.numRecordsIn") == float64(len(second)) && j.metric("dedup.winnow.accepted") == float64(len(truthOf(second).events))
	})
	savepoint := strings.TrimPrefix(j.stop(), "file:")
	if files := must(os.ReadDir(savepoint)); len(files) != 1 {
		t.Fatalf("the savepoint has the files %v, want one", files)
	}

	write := func(file string, data []byte) {
		var small bytes.Buffer
		zip := gzip.NewWriter(&small)
		must(zip.Write(bytes.ReplaceAll(data, []byte(name), []byte(standIn))))
		must(0, zip.Close())
		must(0, os.WriteFile(filepath.Join(dir, file), small.Bytes(), 0o600))
	}
	write(sampleSavepoint, must(os.ReadFile(filepath.Join(savepoint, "_metadata"))))
	write(sampleKeyspace, keyspace)
	write(sampleRecords, must(json.Marshal(slices.Concat(first, second))))
	must(0, os.WriteFile(filepath.Join(dir, sampleConfig), []byte(strings.TrimPrefix(siteConfig, "\n")), 0o600))
}

// dumpRows returns statements that insert every row of a keyspace. The rows are given no lifetime,
// and a write time before that of any job.
func dumpRows(t *testing.T, shared servers, keyspace string) (script []byte) {
	session := plainSession(t, shared)
	for _, table := range must(session.Query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", keyspace).Iter().SliceMap()) {
		name := fmt.Sprint(keyspace, ".", table["table_name"])
		for _, row := range must(session.Query("SELECT JSON * FROM " + name).Iter().SliceMap()) {
			script = fmt.Appendf(script, "INSERT INTO %s JSON '%s' USING TIMESTAMP 1;\n", name, row["[json]"])
		}
	}
	return script
}
