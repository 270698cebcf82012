//go:build integration

package winnow_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/store/storetest"
)

const skewedConfig = `
feature_store: {staleness: 0s}
features:
  counters: [{name: user_plays, entity: user}]
  families: [{name: taste, entity: user, features: [{name: spend, type: float}]}]
feeds:
  home: {timeout: 1m, pipeline: [newest, drop_seen, top, mark_sent]}
  picks: {timeout: 1m, pipeline: [{stage: list, list: "picks/{user}"}, top]}
`

// A skewedReplica is a service on a machine whose clock is wrong.
type skewedReplica struct {
	*winnow.Service
	ahead time.Duration
}

func (r skewedReplica) now() time.Time { return time.Now().Add(r.ahead) }

func (r skewedReplica) page(t *testing.T, user, requestID string, limit int) []string {
	t.Helper()
	page, err := r.Feeds().Run(t.Context(), pipeline.Request{Feed: "home", User: user, ID: requestID, Limit: limit})
	noError(t, err)
	return pipelinetest.IDs(page)
}

func (r skewedReplica) value(t *testing.T, entity, id, name string) float64 {
	t.Helper()
	d := &pipeline.Data{Name: name, Type: pipeline.TypeFloat}
	noError(t, r.Features().Read(t.Context(), entity, []pipeline.ID{pipeline.IDOf(id)}, r.now(), d))
	return d.Floats[0]
}

// known describes all that the stores have of a user.
func (r skewedReplica) known(t *testing.T, user string) string {
	t.Helper()
	day := dedupclient.Window{MaxItems: 100, MaxAge: 24 * time.Hour}
	seen, err := r.History().Read(t.Context(), dedupclient.Query{User: user, Now: r.now(), Sent: day, Viewed: day})
	noError(t, err)
	lists, err := r.Features().Lists(t.Context(), "picks/"+user)
	noError(t, err)
	return fmt.Sprintf("%d seen, %v plays, %v spent, %d picks", len(seen.IDs()),
		r.value(t, featureclient.User, user, "user_plays"), r.value(t, featureclient.User, user, "spend"), len(lists[0]))
}

// settle returns once the topic's reader has done all that was published before.
func (r skewedReplica) settle(t *testing.T) {
	t.Helper()
	// The second is published only after the first is counted, so it is in a later batch.
	for range 2 {
		marker := storetest.Name(t)
		_, err := r.Events().Write(t.Context(), []ingest.Event{{User: marker, Item: "0", Action: "play"}})
		noError(t, err)
		for giveUp := time.Now().Add(time.Minute); r.value(t, featureclient.User, marker, "user_plays") != 1; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(giveUp) {
				t.Fatal("the topic is not being read")
			}
		}
	}
}

const skewedItems = 12

func skewedCatalogue() (items []ingest.Item) {
	for i := range skewedItems {
		items = append(items, ingest.Item{ID: fmt.Sprint(i), Published: time.Now().Add(-time.Duration(1+i) * time.Hour)})
	}
	return items
}

// Two replicas share CQL and Kafka. The one that counts is wrong by 5 s, first one way with families
// on CQL, and then the other way with families on Redis. Each case runs in both directions.
func TestIntegrationClocksFiveSecondsApart(t *testing.T) {
	for ahead, families := range map[time.Duration]string{
		5 * time.Second:  "",
		-5 * time.Second: fmt.Sprintf("redis: {hosts: [%q], prefix: %s}\n", storetest.Redis(t).Addr, storetest.Name(t)),
	} {
		t.Run(ahead.String(), func(t *testing.T) {
			config := func(data string, consume bool, name string) winnow.Config {
				cfg, _ := configFile(t, data+families+fmt.Sprintf(`
scylla: {hosts: [%q], keyspace: %s, replication: 1, timeout: 30s}
kafka: {brokers: [%q], topic: %[2]s, group: %[2]s, partitions: 1, consume: %[4]t}`,
					storetest.CQL(t).Addr, name, storetest.Kafka(t).Addr, consume)+skewedConfig)
				return cfg
			}
			name := storetest.Name(t)
			counting := config("data: store\n", true, name)
			_, err := winnow.Migrate(t.Context(), counting)
			noError(t, err)
			wrong := skewedReplica{startService(t, counting, winnow.WithClockAhead(ahead)), ahead}
			right := skewedReplica{Service: startService(t, config("", false, name))}
			noError(t, right.Events().PutItems(t.Context(), skewedCatalogue()))
			right.settle(t)
			for direction, pair := range map[string][2]skewedReplica{"WrongThenRight": {wrong, right}, "RightThenWrong": {right, wrong}} {
				for _, test := range []struct {
					name string
					run  func(t *testing.T, a, b skewedReplica)
				}{{"Pages", skewedPages}, {"History", skewedErasure}, {"User", skewedUserDeletion}, {"Item", skewedItemDeletion}} {
					t.Run(direction+"/"+test.name, func(t *testing.T) { test.run(t, pair[0], pair[1]) })
				}
			}
		})
	}
}

func skewedPages(t *testing.T, a, b skewedReplica) {
	user := storetest.Name(t)
	var all []string
	for i := range skewedItems/2 + 1 {
		page := a.page(t, user, fmt.Sprint(i), 2)
		if retry := b.page(t, user, fmt.Sprint(i), 2); !slices.Equal(retry, page) {
			t.Errorf("a retry of %v got %v", page, retry)
		}
		all = append(all, page...)
		a, b = b, a
	}
	if slices.Sort(all); len(all) != skewedItems || len(slices.Compact(slices.Clone(all))) != skewedItems {
		t.Errorf("the pages had %v, want each item once", all)
	}
}

// skewedErasure checks that an erasure removes the page before it, and not the page after.
func skewedErasure(t *testing.T, a, b skewedReplica) {
	user := storetest.Name(t)
	first := a.page(t, user, "", 3)
	noError(t, winnow.EraseHistoryAlone(t.Context(), b.Service, user))
	if again := a.page(t, user, "", 3); !slices.Equal(again, first) {
		t.Errorf("after the erasure the feed begins with %v, want %v", again, first)
	}
	if rest := b.page(t, user, "", skewedItems); len(rest) != skewedItems-3 {
		t.Errorf("the page after the erasure was not kept: next came %v", rest)
	}
}

func skewedUserDeletion(t *testing.T, a, b skewedReplica) {
	ctx, user := t.Context(), storetest.Name(t)
	view := func(id string, at time.Time) {
		t.Helper()
		_, err := a.Events().Write(ctx, []ingest.Event{{ID: user + id, User: user, Item: fmt.Sprint(skewedItems - 1), Action: "view", Time: at}})
		noError(t, err)
		a.settle(t)
	}
	want := func(when, want string) {
		t.Helper()
		for _, r := range []skewedReplica{a, b} {
			if got := r.known(t, user); got != want {
				t.Errorf("%s the user has %s, want %s", when, got, want)
			}
		}
	}
	view("first", time.Time{})
	a.page(t, user, "", 3)
	noError(t, a.Features().PutFamily(ctx, "taste", a.now(), []featureclient.FamilyRow{{ID: user, Values: map[string]any{"spend": 7}}}))
	noError(t, a.Features().PutList(ctx, "picks/"+user, []featureclient.Scored{{ID: "2", Score: 1}}))
	want("at first", "4 seen, 1 plays, 7 spent, 1 picks")

	before := time.Now().Add(-100 * time.Millisecond)
	noError(t, b.DeleteUsers(ctx, []string{user}))
	view("late", before)
	want("after the deletion", "0 seen, 0 plays, NaN spent, 0 picks")

	view("new", time.Time{})
	a.page(t, user, "", 3)
	noError(t, a.Features().PutList(ctx, "picks/"+user, []featureclient.Scored{{ID: "2", Score: 1}}))
	want("on coming back", "4 seen, 1 plays, NaN spent, 1 picks")
}

func skewedItemDeletion(t *testing.T, a, b skewedReplica) {
	for _, published := range []time.Time{a.now(), time.Now().Add(-time.Minute)} {
		item := []ingest.Item{{ID: storetest.Name(t), Published: published}}
		noError(t, a.Events().PutItems(t.Context(), item))
		noError(t, b.Events().DeleteItems(t.Context(), []string{item[0].ID}))
		noError(t, a.Events().PutItems(t.Context(), item)) // as a retry would
		a.settle(t)
		for _, r := range []skewedReplica{a, b} {
			// A minute on, no clock holds the item back as unpublished.
			page, err := r.Feeds().Run(t.Context(), pipeline.Request{Feed: "home", User: "u", Now: r.now().Add(time.Minute), Limit: 100, DryRun: true})
			noError(t, err)
			if ids := pipelinetest.IDs(page); len(ids) != skewedItems || slices.Contains(ids, item[0].ID) {
				t.Errorf("after the deletion of %s the feed has %v", item[0].ID, ids)
			}
		}
	}
}
