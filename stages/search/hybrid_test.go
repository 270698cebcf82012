package search_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
	"github.com/winnowfeed/winnow/stages/search"
)

const hybridQuery = `{"hybrid": {"queries": [{"match": {"title": {"$request": "user"}}}, {"match_all": {}}]}}`

// hybridEngine stands in for OpenSearch's neural-search plugin, on items 0 to 99, best first.
// As there, a sort is refused, and scores are normalised among the hits of a call.
func hybridEngine(t *testing.T) *search.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Size  int
			Sort  []any
			After []any `json:"search_after"`
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Sort != nil || body.After != nil {
			answering(http.StatusBadRequest, `{"error": {"type": "illegal_argument_exception", "reason": "this cannot be sorted"}}`)(w, r)
			return
		}
		hits := make([]map[string]any, min(body.Size, 100))
		for i := range hits {
			hits[i] = map[string]any{"_id": strconv.Itoa(i)}
			if strings.Contains(r.URL.Query().Get("filter_path"), "hits.hits._score") {
				hits[i]["_score"] = 1 - float64(i)/float64(len(hits))
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"_shards": map[string]int{"total": 1, "successful": 1}, "hits": map[string]any{"hits": hits}})
	}))
	t.Cleanup(server.Close)
	return connect(t, search.ClientConfig{URL: server.URL})
}

func TestHybridReadsPastWhatWasSeen(t *testing.T) {
	for maxHits, want := range map[int]int{0: 100, 40: 40} {
		history := newSignals(t)
		feed := build(t, search.Source(hybridEngine(t), search.Config{Index: "i", Query: hybridQuery, Limit: 7, MaxHits: maxHits}),
			stages.DropSeen(history), stages.WeightedSum(stages.Weight(pipeline.SourceScore("search"), 1)), stages.Top(), stages.MarkSent(history))
		var got, inOrder []string
		var last *pipeline.Page
		for range 20 {
			page, err := feed.Run(t.Context(), pipeline.Request{User: "u", Limit: 6})
			check(t, err)
			got, last = append(got, pipelinetest.IDs(page)...), page
		}
		for i := range want {
			inOrder = append(inOrder, fmt.Sprint(i))
		}
		if !slices.Equal(got, inOrder) || (last.Degraded != nil) != (want < 100) {
			t.Errorf("with at most %d hits: got %v, and the last page is degraded by %v", maxHits, got, last.Degraded)
		}
	}
}

func TestHybridSaysWhatItNeeds(t *testing.T) {
	uncombined := stub(t, answering(http.StatusOK, `{"_shards": {"total": 1, "successful": 1}, "hits": {"hits": [{"_id": "a", "_score": -9.549512E9}]}}`))
	_, err := build(t, search.Source(uncombined, search.Config{Index: "i", Query: hybridQuery})).Run(t.Context(), pipeline.Request{User: "u"})
	if err == nil || !strings.Contains(err.Error(), "index.search.default_pipeline") {
		t.Errorf("with no search pipeline: got %v", err)
	}
	err = search.Source(nil, search.Config{Index: "i", Query: hybridQuery, Pools: &search.Pools{}}).Spec().Err
	if err == nil || !strings.Contains(err.Error(), "pools cannot order a hybrid query") {
		t.Errorf("with pools: got %v", err)
	}
}
