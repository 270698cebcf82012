//go:build integration

package flink_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
)

// A sample is a folder of testdata/savepoints, with what a stopped job left: its savepoint, its
// keyspace and the generated records of its topic. These are the files.
const (
	sampleSavepoint = "savepoint.gz"
	sampleKeyspace  = "keyspace.cql.gz"
	sampleRecords   = "records.json.gz"
	sampleConfig    = "config.yaml"
)

// standIn takes the place of the name of the keyspace and the topic in a sample. The savepoint
// has the name after its length, so every sampleName is as long as this.
const standIn = "sample_xxxxxxxxxxxxxxxxxxxx"

func sampleName() string { return "sample_" + strings.ToLower(rand.Text()[:20]) }

// erasedUser has events, and then an erasure as the last record of a sample.
const erasedUser = "999"

// A sampleRecord is a record of the topic, in JSON.
type sampleRecord struct {
	Partition int32
	Type      string `json:",omitempty"`
	Value     sampleValue
}

type sampleValue struct {
	ID         string            `json:"id"`
	User       string            `json:"user,omitempty"`
	Item       string            `json:"item,omitempty"`
	Action     string            `json:"action,omitempty"`
	Time       time.Time         `json:"time,omitzero"`
	Value      float64           `json:"value,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// produce writes records to their partitions of a topic.
func produce(t testing.TB, shared servers, topic string, records []sampleRecord) {
	client := must(kgo.NewClient(kgo.SeedBrokers(shared.broker), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	defer client.Close()
	batch := make([]*kgo.Record, len(records))
	for i, r := range records {
		batch[i] = &kgo.Record{Topic: topic, Partition: r.Partition, Value: must(json.Marshal(r.Value))}
		if r.Type != "" {
			batch[i].Headers = []kgo.RecordHeader{{Key: "winnow-type", Value: []byte(r.Type)}}
		}
	}
	must(0, client.ProduceSync(t.Context(), batch...).FirstErr())
}

func truthOf(records []sampleRecord) truth {
	t := truth{genres: map[string]string{}}
	for _, r := range records {
		switch v := r.Value; r.Type {
		case "item":
			t.genres[v.ID] = v.Attributes["genres"]
		case "":
			t.events = append(t.events, ingest.Event{ID: v.ID, User: v.User, Item: v.Item, Action: v.Action, Time: v.Time, Value: v.Value, HasValue: true})
		}
	}
	return t
}

func readSample(dir, file, name string) []byte {
	data := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(filepath.Join(dir, file))))))))
	return bytes.ReplaceAll(data, []byte(standIn), []byte(name))
}

func plainSession(t testing.TB, shared servers) *gocql.Session {
	config := gocql.NewCluster(shared.cql)
	config.Timeout, config.ConnectTimeout = time.Minute, time.Minute
	session := must(config.CreateSession())
	t.Cleanup(session.Close)
	return session
}

// runScript runs CQL as winnow migrate prints it, less the options that only ScyllaDB has.
func runScript(session *gocql.Session, script []byte) {
	script = regexp.MustCompile(`\n */\* ScyllaDB only \*/[^;\n]*`).ReplaceAll(script, nil)
	for statement := range strings.SplitSeq(strings.TrimSuffix(string(script), ";\n"), ";\n") {
		must(0, session.Query(statement).Exec())
	}
}

func restoreSamples(t *testing.T, shared servers, flink *cluster) {
	if *keep != "" {
		generateSample(t, shared, flink, filepath.Join("testdata/savepoints", *keep))
	}
	for _, version := range must(os.ReadDir("testdata/savepoints")) {
		t.Run(version.Name(), func(t *testing.T) {
			flink.lendTo(t)
			restoreSample(t, shared, flink, filepath.Join("testdata/savepoints", version.Name()))
		})
	}
}

// restoreSample upgrades as a user would: it migrates the keyspace, makes a new plan, and starts
// today's job from the savepoint. Old events then come again, along with new ones.
func restoreSample(t *testing.T, shared servers, flink *cluster, dir string) {
	name, savepoint := sampleName(), t.TempDir()
	must(0, os.WriteFile(filepath.Join(savepoint, "_metadata"), readSample(dir, sampleSavepoint, name), 0o600))
	runScript(plainSession(t, shared), readSample(dir, sampleKeyspace, name))
	s := openSite(t, shared.sections(name, name, kafka.JSON)+string(must(os.ReadFile(filepath.Join(dir, sampleConfig)))))
	var old []sampleRecord
	must(0, json.Unmarshal(readSample(dir, sampleRecords, name), &old))
	produce(t, shared, name, old)

	stored := pipeline.Data{Name: "events_all"}
	all := truthOf(old)
	must(0, s.features().Read(t.Context(), "item", []pipeline.ID{1}, time.Now(), &stored))
	if n := len(all.group("item")[1]); stored.Floats[0] == 0 || stored.Floats[0] >= float64(n) {
		t.Fatalf("the keyspace has %v of the %d events of item 1, but some must be there and some only in the savepoint", stored.Floats[0], n)
	}

	fresh := generateRecords(2, time.Now())
	repeats := slices.DeleteFunc(slices.Clone(old), func(r sampleRecord) bool { return r.Type != "" })
	produce(t, shared, name, slices.Concat(fresh, repeats))
	const shortfalls = "short-counters,unmoved-events"
	_, err := flink.submit(s.plan, 2, "file://"+savepoint)
	wantText(t, err, "An earlier release counted genres.stars_30d, genres.events, user+genres.loves,")
	wantText(t, err, "--accept "+shortfalls)
	// The horizon is so long that the job knows the sample's events however old it gets.
	j := must(flink.submit(s.plan, 2, "file://"+savepoint, "--repeat-horizon=36500d", "--accept="+shortfalls))
	s.settle(j)
	j.await("the counters that the sample lacks", s.built)
	s.eventually(j, func() []string { return truthOf(slices.Concat(old, fresh)).wrongCounts(s) })

	// This item's events all came after the upgrade, so they move.
	move := []sampleRecord{{Type: "item", Value: sampleValue{ID: "21", Attributes: attributes("genres", "a0|moved")}}}
	produce(t, shared, name, move)
	s.eventually(j, func() []string { return truthOf(slices.Concat(old, fresh, move)).wrongCounts(s) })

	for _, e := range truthOf(fresh).events[:20] {
		if !slices.Contains(slices.Concat(s.rows(e.User, dedupclient.Viewed)...), pipeline.IDOf(e.Item)) {
			t.Errorf("%s has not viewed %s", e.User, e.Item)
		}
	}
	r := newReader(s, time.Now())
	r.histories(erasedUser)
	if r.recent(erasedUser); r.foundAny {
		t.Errorf("the erased user has %v", r.readings)
	}
	if failures := j.failures(); len(failures) > 0 {
		t.Error(failures)
	}
}
