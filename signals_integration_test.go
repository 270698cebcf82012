//go:build integration

package winnow_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationHistoryOnCQLFollowsTheMeaningOfActions(t *testing.T) {
	ctx, data := t.Context(), t.TempDir()
	stores := fmt.Sprintf("data: %q\nscylla: {hosts: [%q], keyspace: %s, replication: 1}\nfeature_store: {backend: embedded}\npipeline: [given, top]\n",
		data, storetest.CQL(t).Addr, storetest.Name(t))
	open := func(meanings string) *winnow.Service {
		cfg, _ := configFile(t, stores+"events: "+meanings)
		_, err := winnow.Migrate(ctx, cfg)
		noError(t, err)
		return openService(t, cfg)
	}
	const first = "{intrigued: [like, open], ignored: [skip]}"

	// Ann's events share a millisecond, and so a row. So many others come between them that a
	// build meets them in different steps, the one that stays both before and after one that goes.
	svc, at := open(first), time.Now().Add(-time.Hour)
	for i, action := range []string{"open", "like", "open", "skip"} {
		events := []ingest.Event{{User: "ann", Item: fmt.Sprint(i + 1), Action: action, Time: at}}
		for n := range 9000 {
			events = append(events, ingest.Event{ID: fmt.Sprint(i, "-", n), User: "bob", Item: "9", Action: "view", Time: at})
		}
		_, err := svc.Events().Write(ctx, events)
		noError(t, err)
	}
	notFromTheLog := dedupclient.NewRow("ann", dedupclient.Intrigued, at.Add(time.Second), []pipeline.ID{5})
	noError(t, errors.Join(svc.History().Append(ctx, []dedupclient.Row{notFromTheLog}), svc.Close()))

	for _, step := range []struct{ meanings, want string }{
		{"{viewed: [like, view], intrigued: [like], ignored: [open]}", "map[ignored:[1 3] intrigued:[2 5] viewed:[2]]"},
		{first, "map[ignored:[4] intrigued:[1 2 3 5] viewed:[1 2 3 4]]"},
		{"{viewed: [open, view]}", "map[intrigued:[5] viewed:[1 3]]"},
	} {
		svc, day := open(step.meanings), dedupclient.Window{MaxItems: 100, MaxAge: 24 * time.Hour}
		seen, err := svc.History().Read(ctx, dedupclient.Query{User: "ann", Viewed: day, Intrigued: day, Ignored: day})
		noError(t, errors.Join(err, svc.Close()))
		found := map[string][]pipeline.ID{}
		for _, kind := range dedupclient.Kinds() {
			for id := range pipeline.ID(6) {
				if seen.Has(kind, id) {
					found[kind.String()] = append(found[kind.String()], id)
				}
			}
		}
		if got := fmt.Sprint(found); got != step.want {
			t.Errorf("with %s the history is %s, want %s", step.meanings, got, step.want)
		}
	}
}
