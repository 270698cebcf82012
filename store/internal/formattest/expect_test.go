package formattest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

// What the sample means. It is the same in every version and every store.

// column reads a feature, with nil for a missing value.
func column(t *testing.T, c *featureclient.Client, entity, feature string, ids []pipeline.ID, at time.Time) (values []any) {
	d := &pipeline.Data{Name: feature}
	check(c.Read(t.Context(), entity, ids, at, d))
	for row := range ids {
		values = append(values, d.Value(row))
	}
	return values
}

func named(t *testing.T, c *featureclient.Client, entries []featureclient.Entry) (texts []string) {
	for _, e := range entries {
		texts = append(texts, fmt.Sprintf("%s:%.10g", must(c.Names(t.Context(), []pipeline.ID{e.ID}))[0], e.Score))
	}
	return texts
}

func expectFeatures(t *testing.T, c *featureclient.Client) {
	t.Helper()
	items, users := idsOf("1", "2", "sku-é"), idsOf("ann", "bob")
	pairs := []pipeline.ID{featureclient.PairID(users[0], items[1]), featureclient.PairID(pipeline.IDOf("eve"), items[1])}
	for _, f := range []struct {
		entity, name string
		ids          []pipeline.ID
		want         string
	}{
		{"item", "today", items, "[2 1 2]"},
		{"item", "ever", items, "[3 2 2]"},
		{"item", "stars", items, "[0 2.5 0]"},
		{"item", "best", items, "[<nil> 4.5 <nil>]"},
		{"user", "active", users, "[2 3]"},
		{"genres", "in_genre", idsOf("7", "8"), "[3 5]"},
		{"user+item", "own", pairs, "[1 0]"},
		{"item", "year", items, "[1995 2001 <nil>]"},
		{"item", "genres", items, "[[7 8] [8] <nil>]"},
		{"item", "title", items, "[One <nil> Été]"},
		{"user", "country", users, "[de <nil>]"},
	} {
		prints(t, f.name, column(t, c, f.entity, f.name, f.ids, now), f.want)
	}
	prints(t, "today, 22 hours on", column(t, c, "item", "today", items, now.Add(22*time.Hour)), "[2 0 2]")

	for counter, want := range map[string]string{"today": "[1:2 sku-é:2 2:1]", "ever": "[1:3 2:2 900:2 sku-é:2]"} {
		prints(t, "top of "+counter, named(t, c, slices.Collect(must(c.Top(t.Context(), counter, now)))), want)
	}
	for list, want := range map[string]string{
		"picks":                         "[2:7 pick-x:0.25]",
		featureclient.NewestList:        "[sku-é:3792311430 2:3792139230 1:3792052830 900:1767225600]",
		featureclient.RecentList("ann"): "[sku-é:3792311430 2:3792301230 1:3791448030]",
		featureclient.RecentList("eve"): "[]",
		featureclient.SimilarList(2):    "[1:2 sku-é:2]",
	} {
		prints(t, list, named(t, c, must(c.Lists(t.Context(), list))[0]), want)
	}
}

func expectHistory(t *testing.T, store dedupclient.Store) {
	t.Helper()
	prints(t, "ann", historyOf(t, store, "ann"), "map[intrigued:[sku-é] sent:[1 sku-é] viewed:[2 sku-é]]")
	prints(t, "bob", historyOf(t, store, "bob"), "map[ignored:[1] viewed:[1 2 sku-é]]")
	prints(t, "eve", historyOf(t, store, "eve"), "map[]")
}

func extendHistory(t *testing.T, store dedupclient.Store) {
	t.Helper()
	check(dedupclient.New(store).MarkSent(t.Context(), "ann", now, idsOf("3")))
	prints(t, "sent, with a new page", historyOf(t, store, "ann")["sent"], "[1 3 sku-é]")
}

// extendCounts sends the sample's events again, and a new one.
func extendCounts(t *testing.T, w *ingest.Writer, c *featureclient.Client) {
	t.Helper()
	more := append(events(), ingest.Event{ID: "new", User: "ann", Item: "2", Action: "rate", Time: now.Add(-3 * time.Hour), Value: 5, HasValue: true})
	prints(t, "accepted, duplicates and too old", must(w.Write(t.Context(), more)), "{1 7 0}")
	for feature, want := range map[string]string{"today": "[2 2]", "ever": "[3 3]", "stars": "[0 7.5]", "best": "[<nil> 5]"} {
		prints(t, feature+", with a new event", column(t, c, "item", feature, idsOf("1", "2"), now), want)
	}
}

// expectFamilies reads both layouts, and then writes an older row and a newer.
func expectFamilies(t *testing.T, c *featureclient.Client) {
	t.Helper()
	items := idsOf("1", "sku-é")
	for _, name := range []string{"packed", "hash"} {
		for typ, want := range map[string]string{
			"float": "[0.5 -1.25]", "int": "[-7 <nil>]", "label": "[é <nil>]", "list": "[[5 3] <nil>]", "vector": "[[1.5 -2] <nil>]",
		} {
			prints(t, name+" "+typ, column(t, c, "item", name+"_"+typ, items, now), want)
		}
		float := name + "_float"
		prints(t, name+", once expired", column(t, c, "item", float, items, now.Add(day)), "[<nil> <nil>]")
		check(c.PutFamily(t.Context(), name, now, []featureclient.FamilyRow{
			{ID: "1", Time: now.Add(-2 * time.Hour), Values: map[string]any{float: 8}},
			{ID: "sku-é", Time: now, Values: map[string]any{float: 9}},
		}))
		prints(t, name+", written again", column(t, c, "item", float, items, now), "[0.5 9]")
	}
}
