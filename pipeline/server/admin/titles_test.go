package admin

import (
	"fmt"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestASearchStopsAtItsBounds(t *testing.T) {
	noError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := embedded.Open("", embedded.InMemory())
	noError(err)
	defer store.Close()
	features, err := featureclient.New(store, featureclient.DefaultSchema())
	noError(err)
	writer, err := ingest.NewWriter(t.Context(), store, features)
	noError(err)
	items := make([]ingest.Item, 2*titlesPerRead)
	for i := range items {
		items[i] = ingest.Item{ID: fmt.Sprint(i), Attributes: map[string]string{"title": "Video"}}
	}
	noError(writer.PutItems(t.Context(), items))

	for _, c := range []struct {
		skip, count    int
		timeLeft       time.Duration
		searched, next int
	}{
		{0, 10, time.Hour, 10, 10},
		{0, len(items), -time.Hour, titlesPerRead, titlesPerRead},
		{len(items) - 10, 10, time.Hour, 10, 0},
	} {
		search := titleSearch{features, time.Now(), []*pipeline.Data{{Name: "title", Type: pipeline.TypeLabel}}, []string{"absent"}, time.Now().Add(c.timeLeft)}
		found, err := search.run(t.Context(), c.skip, c.count)
		noError(err)
		if found.Searched != c.searched || found.Next != c.next || found.Complete != (c.next == 0) {
			t.Errorf("%+v gives %+v", c, found)
		}
	}
}
