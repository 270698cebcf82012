//go:build integration

package formattest

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/kafka"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/store/embedded"
	"github.com/winnowfeed/winnow/store/scylla"
)

var keep = flag.String("keep", "", "keep the generated fixtures in testdata, as this new `version`")

// TestIntegrationGenerate writes the sample with today's code, so that the generator
// works on the day that it is needed.
func TestIntegrationGenerate(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "next")
	if *keep != "" {
		dir = filepath.Join("testdata", *keep)
	}
	if err := generate(t, dir); err != nil {
		t.Fatal(err)
	}
	if err := generate(t, dir); !errors.Is(err, fs.ErrExist) {
		t.Errorf("generating a version again: %v", err)
	}
	testEmbedded(t, dir)
	testExposures(t, dir)
}

func generate(t *testing.T, dir string) error {
	if err := os.Mkdir(dir, 0o750); err != nil {
		return fmt.Errorf("a version's fixtures are written once: %w", err)
	}
	ctx, ledgerDir := t.Context(), filepath.Join(dir, "embedded")
	config, session := keyspace(t)
	shared := &severable{Store: openCQL(t, config)}
	var ledger *embedded.Store
	start := func() *ingest.Writer {
		ledger = must(embedded.Open(ledgerDir))
		return newWriter(t, must(ingest.Mirror(ctx, ledger, shared, "the generator")), newClient(shared))
	}

	w, all := start(), events()
	check(w.PutItems(ctx, []ingest.Item{
		{ID: "1", Published: now.Add(-3 * day), Attributes: map[string]string{"genres": "7|8", "year": "1995", "title": "One"}},
		{ID: "2", Published: now.Add(-2 * day), Attributes: map[string]string{"genres": "8", "year": "2001"}},
		{ID: "sku-é", Attributes: map[string]string{"title": "Été"}},
	}))
	check(w.PutUsers(ctx, []ingest.User{{ID: "ann", Attributes: map[string]string{"country": "de"}}}))
	must(w.Write(ctx, all[:len(all)-1]))
	check(newClient(ledger).PutList(ctx, "picks", []featureclient.Scored{{ID: "2", Score: 7}, {ID: "pick-x", Score: 0.25}}))
	check(ledger.Close())

	w = start() // what came before is now in a table, and the rest will be in the write-ahead log
	check(w.Erase(ctx, "eve"))
	writeKafka(t, dir, w)
	check(dedupclient.New(ledger).MarkSent(ctx, "ann", now.Add(-time.Hour), idsOf("1", "sku-é")))
	putFamilies(t, newClient(ledger))
	putFamilies(t, newClient(shared))
	writeRedis(t, dir, ledger)
	shared.severed = true
	if _, err := w.Write(ctx, all); !errors.Is(err, errSevered) {
		t.Fatalf("the last event should stay in the outbox: %v", err)
	}
	copyHistory(t, ledger, shared)
	check(shared.WriteFeatures(ctx, featureclient.Update{Lists: map[string][]byte{"long": longList()}}))
	writeCQL(dir, config, session)
	writeExposures(t, dir)
	return ledger.Close()
}

var errSevered = errors.New("out of reach")

// A severable is a shared store that its writer can lose touch with.
type severable struct {
	*scylla.Store
	severed bool
}

func (s *severable) SwapOwner(ctx context.Context, old, next ingest.Owner) (ingest.Owner, error) {
	if s.severed {
		return old, errSevered
	}
	return s.Store.SwapOwner(ctx, old, next)
}

func putFamilies(t *testing.T, c *featureclient.Client) {
	for _, name := range []string{"packed", "hash"} {
		check(c.PutFamily(t.Context(), name, now, []featureclient.FamilyRow{
			{ID: "1", Time: now.Add(-time.Hour), Values: map[string]any{
				name + "_float": 0.5, name + "_int": -7, name + "_label": "é", name + "_list": []string{"5", "3"}, name + "_vector": []float32{1.5, -2},
			}},
			{ID: "sku-é", Time: now.Add(-time.Hour), Values: map[string]any{name + "_float": -1.25, name + "_int": nil}},
		}))
	}
}

func copyHistory(t *testing.T, from, to dedupclient.Store) {
	for _, user := range []string{"ann", "bob"} {
		for _, kind := range dedupclient.Kinds() {
			check(from.ScanHistory(t.Context(), user, kind, time.Time{}, 1, func(row dedupclient.Row) bool {
				check(to.AppendHistory(t.Context(), []dedupclient.Row{row}))
				return true
			}))
		}
	}
}

func writeFile(dir, name string, data []byte) {
	path := filepath.Join(dir, name)
	check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, data, 0o600)))
}

func writeJSON(dir, name string, v any) {
	writeFile(dir, name, append(must(json.MarshalIndent(v, "", "  ")), '\n'))
}

func writeCQL(dir string, config scylla.Config, session *gocql.Session) {
	statements := must(scylla.Statements(scylla.Config{Hosts: config.Hosts, Keyspace: standIn, Replication: 1}))
	writeFile(dir, "cql/schema.cql", []byte(strings.Join(statements, "\n")+"\n"))

	var rows, parts bytes.Buffer
	for _, table := range must(session.Query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", config.Keyspace).Iter().SliceMap()) {
		name, out := table["table_name"].(string), &rows
		if name == "list_parts" {
			out = &parts
		}
		from := " FROM " + config.Keyspace + "." + name
		var times []map[string]any
		if name == "cells" { // where the time of a write is the time of its event
			times = must(session.Query("SELECT writetime(value) AS t" + from).Iter().SliceMap())
		}
		for i, row := range must(session.Query("SELECT JSON *" + from).Iter().SliceMap()) {
			fmt.Fprintf(out, "INSERT INTO %s.%s JSON '%s'", standIn, name, row["[json]"])
			if times != nil {
				fmt.Fprint(out, " USING TIMESTAMP ", times[i]["t"])
			}
			out.WriteString(";\n")
		}
	}
	writeFile(dir, "cql/rows.cql", rows.Bytes())
	var small bytes.Buffer
	zip := gzip.NewWriter(&small)
	must(parts.WriteTo(zip))
	check(zip.Close())
	writeFile(dir, "cql/parts.cql.gz", small.Bytes())
}

func writeRedis(t *testing.T, dir string, names featureclient.Store) {
	store, prefix, do := openRedis(t)
	putFamilies(t, newClient(names, featureclient.WithFamilyStore(store)))
	var keys []redisKey
	for _, key := range slices.Sorted(slices.Values(must(do("KEYS", prefix+":*").AsStrSlice()))) {
		k := redisKey{Key: []byte(strings.Replace(key, prefix, standIn, 1))}
		if must(do("TYPE", key).ToString()) == "string" {
			k.Value = must(do("GET", key).AsBytes())
		} else {
			fields := must(do("HGETALL", key).AsStrMap())
			for _, field := range slices.Sorted(maps.Keys(fields)) {
				k.Fields = append(k.Fields, [2][]byte{[]byte(field), []byte(fields[field])})
			}
		}
		keys = append(keys, k)
	}
	writeJSON(dir, "redis.json", keys)
}

// writeKafka publishes a record of each type in each format, and has w read them.
func writeKafka(t *testing.T, dir string, w *ingest.Writer) {
	ctx, then := t.Context(), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) // an event is never later than its record
	for _, format := range []kafka.Format{kafka.JSON, kafka.Protobuf} {
		config, plain := topic(t, format)
		p := must(kafka.NewPublisher(ctx, config, schema()))
		t.Cleanup(p.Close)
		check(p.PutItems(ctx, []ingest.Item{{ID: "900", Published: then, Attributes: map[string]string{"year": "1984"}}}))
		check(p.PutUsers(ctx, []ingest.User{{ID: "kim", Attributes: map[string]string{"country": "nz"}}}))
		must(p.Write(ctx, []ingest.Event{{ID: "k1", User: "lee", Item: "900", Action: "view", Time: then}}))
		check(p.Erase(ctx, "lee"))
		must(p.Write(ctx, []ingest.Event{{ID: "k2", User: "kim", Item: "900", Action: "rate", Time: then, Value: 3.5, HasValue: true}}))

		var records []kafkaRecord
		for len(records) < 5 {
			fetches := plain.PollFetches(ctx)
			check(fetches.Err())
			for r := range fetches.RecordsAll() {
				headers := map[string]string{}
				for _, h := range r.Headers {
					headers[h.Key] = string(h.Value)
				}
				records = append(records, kafkaRecord{string(r.Key), headers, r.Value})
			}
		}
		writeJSON(dir, "kafka/"+string(format)+".json", records)
		if format == kafka.JSON {
			consume(t, config, w, "k2")
			writeJSON(dir, "kafka/topic.json", [2]string{config.Topic, topicID(t, config, plain)})
		}
	}
}

func writeExposures(t *testing.T, dir string) {
	req := pipeline.Request{
		ID: "r1", User: "ann", Now: now, Attributes: map[string]string{"device": "tv"},
		Arms: []pipeline.Arm{{Experiment: "ranker", Name: "old", Weight: 0.5, Control: true, Forced: true}},
	}
	page := &pipeline.Page{
		RequestID: "r1", Degraded: []string{"similar"}, RowsRead: 12,
		Items: []pipeline.Item{{ID: "sku-é", Score: 0.75, Sources: []string{"newest", "picks"}}, {ID: "2", Score: math.NaN(), Sources: []string{"picks"}}},
		Columns: []pipeline.Data{
			{Name: "float", Type: pipeline.TypeFloat, Floats: []float64{2.5, math.NaN()}},
			{Name: "int", Type: pipeline.TypeInt, Ints: []int64{7, pipeline.MissingInt}},
			{Name: "label", Type: pipeline.TypeLabel, Labels: []string{"é", ""}},
			{Name: "list", Type: pipeline.TypeList, Lists: [][]pipeline.ID{{5, 3}, nil}},
			{Name: "vector", Type: pipeline.TypeVector, Vectors: [][]float32{{1.5, -2}, nil}},
		},
	}
	sink := must(exposure.Files(filepath.Join(dir, "exposures")))
	check(sink.Write(t.Context(), []exposure.Line{
		{JSON: must(json.Marshal(exposure.NewRecord(req, page, 1500*time.Microsecond)))},
		{JSON: must(json.Marshal(exposure.NewRecord(pipeline.Request{ID: "r2", User: "bob", Now: now}, nil, time.Second)))},
	}))
	check(sink.Close())
}
