//go:build integration

package search_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/search"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationAVectorInAScript(t *testing.T) {
	testVectorQuery(t, "", `{"type": "object"}`, `{"x": %f, "y": %f}`, `{"script_score": {
		"query": {"term": {"kind": {"$attribute": "kind"}}},
		"script": {"params": {"v": {"$vector": "taste"}},
			"source": "2 + params.v[0] * doc['embedding.x'].value + params.v[1] * doc['embedding.y'].value"}}}`)
}

// testVectorQuery checks a query for the items of one kind that are nearest to the vector taste.
// mapping is that of the field embedding, and format writes its two numbers.
func testVectorQuery(t *testing.T, settings, mapping, format, query string) {
	client, index := connect(t, search.ClientConfig{URL: "http://" + storetest.OpenSearch(t).Addr}), storetest.Name(t)
	check(t, client.Do(t.Context(), http.MethodPut, "/"+index, []byte(`{
		"settings": {"number_of_replicas": 0`+settings+`},
		"mappings": {"properties": {"id": {"type": "long"}, "kind": {"type": "keyword"}, "embedding": `+mapping+`}}
	}`), nil))
	t.Cleanup(func() {
		check(t, client.Do(context.WithoutCancel(t.Context()), http.MethodDelete, "/"+index, nil, nil))
	})
	// Each item is turned a little further from [1, 0] than the last.
	var lines []byte
	for id := range 100 {
		sin, cos := math.Sincos(float64(id) / 40)
		lines = fmt.Appendf(lines, "{\"index\":{\"_id\":\"%d\"}}\n{\"id\":%[1]d,\"kind\":%q,\"embedding\":%s}\n",
			id, []string{"even", "odd"}[id%2], fmt.Sprintf(format, cos, sin))
	}
	check(t, client.Do(t.Context(), http.MethodPost, "/"+index+"/_bulk?refresh=true", lines, nil))

	source := search.Source(client, search.Config{Index: index, Limit: 3, Query: query})
	for _, c := range []struct {
		taste         []float32
		blocked, want []string
	}{
		{[]float32{2, 0}, []string{"0"}, []string{"1", "3", "5"}},
		{[]float32{-1, 0}, []string{"97"}, []string{"99", "95", "93"}},
		{[]float32{2, 0}, []string{"1", "3", "5", "7", "9"}, []string{"11", "13", "15"}}, // It takes a second call.
		{[]float32{0, 0}, []string{"0"}, nil},
		{nil, []string{"0"}, nil},
	} {
		feed := build(t, pipelinetest.Set(pipeline.NewValue[[]float32]("taste"), c.taste), source, stages.Block(c.blocked...))
		page, err := feed.Run(t.Context(), pipeline.Request{User: "u", Limit: 3, Attributes: map[string]string{"kind": "odd"}})
		check(t, err)
		if got := pipelinetest.IDs(page); !slices.Equal(got, c.want) || len(page.Degraded) > 0 {
			t.Errorf("%v without %v: got %v, degraded by %v; want %v", c.taste, c.blocked, got, page.Degraded, c.want)
		}
	}
}
