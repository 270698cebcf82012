package flink_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/internal/vectors"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decimal(id pipeline.ID) string { return strconv.FormatUint(uint64(id), 10) }

func TestVectorsOfValues(t *testing.T) {
	vectors.Check(t, "ids", func(text string) string { return decimal(pipeline.IDOf(text)) })
	vectors.Check(t, "actions", tile.FoldAction)
	vectors.Check(t, "attributeRows", func(values map[string]string) string { return hex.EncodeToString(attr.Encode(values)) })
	vectors.Check(t, "historyRows", func(items []string) string {
		var ids []pipeline.ID
		for _, item := range items {
			ids = append(ids, pipeline.IDOf(item))
		}
		row := dedupclient.NewRow("u", dedupclient.Viewed, time.Time{}, ids)
		return fmt.Sprintf("%x %x", row.Tie, row.Items)
	})
	vectors.Check(t, "windows", func(in struct {
		Sizes       []int64
		Length, Now int64
	},
	) (terms []string) {
		for _, term := range tile.Plan(nil, in.Sizes, in.Length, in.Now, true) {
			terms = append(terms, fmt.Sprint(term.Size, term.Start, term.Minus))
		}
		return terms
	})
	vectors.Check(t, "lists", func(in struct {
		Minute int64
		Counts map[string]float64
	},
	) map[string]any {
		list, shards := ranking.List{Minute: in.Minute}, map[string]int{}
		for item, count := range in.Counts {
			list.Entries = append(list.Entries, ranking.Entry{ID: pipeline.IDOf(item), Score: count})
			shards[item] = ranking.Shard(pipeline.IDOf(item))
		}
		slices.SortFunc(list.Entries, ranking.Compare)
		return map[string]any{"list": hex.EncodeToString(list.Encode()), "shards": shards}
	})
	// For each type that the text fits, the ids that it then stands for as an entity.
	vectors.Check(t, "attributeTexts", func(text string) map[string][]string {
		out := map[string][]string{}
		for typ := pipeline.TypeFloat; typ <= pipeline.TypeVector; typ++ {
			d := pipeline.Data{Type: typ}
			if d.Reset(1); attr.Set(&d, 0, text) {
				out[typ.String()] = []string{}
				for _, id := range attr.AppendKeys(nil, &d, 0) {
					out[typ.String()] = append(out[typ.String()], decimal(id))
				}
			}
		}
		return out
	})
}

func TestVectorsOfAttributeRules(t *testing.T) {
	vectors.Check(t, "attributeLists", attr.List)
	// The attribute's kind after each of a series of writes.
	vectors.Check(t, "attributeKinds", func(texts []string) (kinds []int) {
		kind := attr.Empty
		for _, text := range texts {
			kind = kind.Admit(attr.KindOf(text))
			kinds = append(kinds, int(kind))
		}
		return kinds
	})
	vectors.Check(t, "attributeEdits", func(in struct {
		Declared, Read []string
		Stored, Edit   map[string]string
	},
	) (texts []string) {
		var declared attr.Declared
		for _, name := range in.Declared {
			declared.Add(name, pipeline.TypeLabel)
		}
		declared.Merge(in.Stored, in.Edit)
		for _, text := range must(declared.Picker(in.Read...).Pick(attr.Encode(in.Stored))) {
			texts = append(texts, string(text))
		}
		return texts
	})
}

func TestVectorsOfWeights(t *testing.T) {
	vectors.Check(t, "weights", func(in struct {
		HalfLife tile.HalfLife
		Time     int64
		Value    float64
	},
	) string {
		epoch, weight := in.HalfLife.Weigh(in.Time, in.Value)
		return fmt.Sprintf("%d %.12e %.6f", epoch, weight.Float(), tile.Decayed{Epoch: epoch, Total: weight.Float()}.Rank())
	})
}

// After each put or deletion of an item, the job must store the shard of the schedule that a writer does.
func TestVectorsOfSchedules(t *testing.T) {
	type step struct {
		Now, Published, Expires int64
		Delete                  bool
	}
	at := func(millis int64) (zero time.Time) {
		if millis == 0 {
			return zero
		}
		return time.UnixMilli(millis)
	}
	vectors.Check(t, "schedules", func(in struct {
		Item  string
		Steps []step
	},
	) (shards []string) {
		local := must(embedded.Open("", embedded.InMemory()))
		defer local.Close()
		var now atomic.Int64
		clock := ingest.WithClock(func() time.Time { return time.UnixMilli(now.Load()) })
		writer := must(ingest.NewWriter(t.Context(), local, must(featureclient.New(local, featureclient.Schema{})), clock))
		for _, s := range in.Steps {
			if now.Store(s.Now); s.Delete {
				must(0, writer.DeleteItems(t.Context(), []string{in.Item}))
			} else {
				must(0, writer.PutItems(t.Context(), []ingest.Item{{ID: in.Item, Published: at(s.Published), Expires: at(s.Expires)}}))
			}
			head := must(schedule.ReadHead(t.Context(), local))
			name := schedule.ShardName(slices.IndexFunc(head[:], func(hash uint64) bool { return hash != 0 }))
			shards = append(shards, fmt.Sprintf("%s %x", name, must(local.ReadLists(t.Context(), []string{name}))[0]))
		}
		return shards
	})
}

// A tap is a shared history that keeps its rows, and the tiles that a shared store is sent.
type tap struct {
	rows  []dedupclient.Row
	tiles []featureclient.TileRow
}

func (t *tap) Append(_ context.Context, rows []dedupclient.Row) error {
	t.rows = append(t.rows, rows...)
	return nil
}

func (t *tap) send(_ context.Context, u featureclient.Update) error {
	t.tiles = append(t.tiles, u.Tiles...)
	return nil
}

// From one config and the same events, the job must make the rows that a writer does.
func TestVectorsOfCounting(t *testing.T) {
	type input struct {
		Config []string
		Now    int64
		Items  map[string]map[string]string
		Events []struct {
			User, Item, Action string
			Time               int64
			Value              *float64
		}
	}
	vectors.Check(t, "counting", func(in input) map[string]any {
		cfg := must(winnow.ParseConfig("feed.yaml", []byte(strings.Join(in.Config, "\n"))))
		local := must(embedded.Open("", embedded.InMemory()))
		defer local.Close()
		sent, clock := &tap{}, ingest.WithClock(func() time.Time { return time.UnixMilli(in.Now) })
		writer := must(ingest.NewWriter(t.Context(), local, must(featureclient.New(local, cfg.Schema())), append(cfg.Events.WriterOptions(), clock, ingest.WithSharedHistory(sent))...))
		must(local.CopyTo(t.Context(), sent.send))
		for id, attributes := range in.Items {
			must(0, writer.PutItems(t.Context(), []ingest.Item{{ID: id, Attributes: attributes}}))
		}
		events := make([]ingest.Event, len(in.Events))
		for i, e := range in.Events {
			events[i] = ingest.Event{ID: strconv.Itoa(i), User: e.User, Item: e.Item, Action: e.Action, Time: time.UnixMilli(e.Time)}
			if e.Value != nil {
				events[i].Value, events[i].HasValue = *e.Value, true
			}
		}
		must(writer.Write(t.Context(), events))

		rows := map[string]string{}
		for _, r := range sent.tiles {
			rows[fmt.Sprint(r.Entity, " ", decimal(r.ID), " ", r.Tile.Size, r.Tile.Start)] = fmt.Sprintf("%x %d", r.Row, max(r.Expires.UnixMilli(), 0))
		}
		for _, r := range sent.rows {
			rows[fmt.Sprint(r.Kind, " ", r.User, " ", r.Time.UnixMilli())] = hex.EncodeToString(r.Items)
		}
		return map[string]any{"plan": must(winnow.FlinkPlan(t.Context(), cfg)), "rows": rows}
	})
}

func TestPlanRefusals(t *testing.T) {
	const features = "feature_store: {backend: scylla}\n"
	for text, want := range map[string]string{
		"scylla: {hosts: [a]}": "needs a config with a kafka section",
		features + "scylla: {hosts: [a], username: u, password: '${PATH}'}\nkafka: {brokers: [b]}":         "holds no secrets",
		features + "scylla: {hosts: [a]}\nkafka: {brokers: [b], sasl: {username: u, password: '${PATH}'}}": "holds no secrets",
		features + "scylla: {hosts: [a]}\nkafka: {brokers: [b], format: avro}":                             "must be json or protobuf",
	} {
		_, err := winnow.FlinkPlan(t.Context(), must(winnow.ParseConfig("feed.yaml", []byte(text))))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}
