package report

import (
	"errors"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestAVisitorsEventsCountInTheirOwnArmAfterAMerge(t *testing.T) {
	ctx, dir, w := t.Context(), t.TempDir(), &world{}
	w.serve(0, "member", armOf("control", 0.5), "a")
	w.serve(0, "visitor", armOf("week", 0.5), "a")
	w.do(1, "member", "like", "a")
	w.do(2, "visitor", "like", "a")
	w.do(3, "visitor", "like", "b") // It arrives after the merge.

	store, err := embedded.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	features, err := featureclient.New(store, featureclient.DefaultSchema())
	if err != nil {
		t.Fatal(err)
	}
	writer, err := ingest.NewWriter(ctx, store, features)
	if err != nil {
		t.Fatal(err)
	}
	write := func(events []ingest.Event) error {
		_, err := writer.Write(ctx, events)
		return err
	}
	err = errors.Join(write(w.events[:2]), writer.MergeUser(ctx, "visitor", "guest"), writer.MergeUser(ctx, "guest", "member"), write(w.events[2:]))
	if err != nil {
		t.Fatal(err)
	}

	report, err := Build(ctx, Input{Records: all(w.records), Events: embedded.ReadEvents(ctx, dir)})
	if err != nil {
		t.Fatal(err)
	}
	if likes := find(report.Experiments[0], "like per user"); *likes[0].Value != 1 || *likes[1].Value != 2 {
		t.Errorf("the member has %v likes and the visitor %v, want 1 and 2", *likes[0].Value, *likes[1].Value)
	}
}
