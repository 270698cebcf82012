package stages_test

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/expression"
	"github.com/winnowfeed/winnow/store/embedded"
)

// A patchyStore fails each read of attributes that asks for item 999.
type patchyStore struct{ featureclient.Store }

func (s patchyStore) ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(int, []byte) error) error {
	if slices.Contains(ids, 999) {
		return pipeline.ErrUnavailable
	}
	return s.Store.ReadAttributes(ctx, entity, ids, yield)
}

func TestAPartialReadDropsOnlyWhatFailed(t *testing.T) {
	noError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := embedded.Open("", embedded.InMemory())
	noError(err)
	defer store.Close()
	schema := featureclient.DefaultSchema()
	schema.Attributes = []featureclient.Attribute{{Name: "rating", Type: pipeline.TypeLabel}}
	schema.Counters = append(schema.Counters, featureclient.Counter{Name: "reports", Entity: "author", Actions: []string{"report"}})
	features, err := featureclient.New(patchyStore{store}, schema)
	noError(err)
	writer, err := ingest.NewWriter(t.Context(), store, features)
	noError(err)

	// The first 256 ids are read together, and have no attributes. The last is read alone.
	var readable []string
	items := []ingest.Item{{ID: "999", Attributes: map[string]string{"rating": "adult", "author": "ann"}}}
	for id := range 256 {
		readable, items = append(readable, strconv.Itoa(id)), append(items, ingest.Item{ID: strconv.Itoa(id)})
	}
	noError(writer.PutItems(t.Context(), items))

	rating, reports := pipeline.Label("rating"), pipeline.Float("reports")
	for name, rest := range map[string][]pipeline.Stage{
		"an attribute":          {stages.Fetch(features, rating), stages.Where(rating, func(r string) bool { return r != "adult" })},
		"an attribute's counts": {stages.Fetch(features, reports), expression.Filter("default(reports, 0) < 3")},
		"the catalogue":         {stages.Known(features)},
	} {
		source := pipelinetest.Items(append(slices.Clone(readable), "999")...)
		page := pipelinetest.Run(t, pipeline.Request{Limit: 300}, append([]pipeline.Stage{source}, rest...)...)
		if got := pipelinetest.IDs(page); !slices.Equal(got, readable) || len(page.Degraded) == 0 {
			t.Errorf("a filter on %s kept %d items, and the page is degraded by %q", name, len(got), page.Degraded)
		}
	}
}
