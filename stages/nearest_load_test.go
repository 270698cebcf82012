package stages_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages"
)

// storedVectors is a store of one vector feature, which counts the rows that are read.
type storedVectors struct {
	vectors map[pipeline.ID][]float32
	reads   int
}

func (*storedVectors) Schema() featureclient.Schema { return featureclient.Schema{} }

func (*storedVectors) TypeOf(string, string) (pipeline.Type, error) { return pipeline.TypeVector, nil }

func (*storedVectors) Names(_ context.Context, ids []pipeline.ID) ([]string, error) {
	return make([]string, len(ids)), nil
}

func (s *storedVectors) Read(_ context.Context, _ string, ids []pipeline.ID, _ time.Time, into ...*pipeline.Data) error {
	into[0].Reset(len(ids))
	for i, id := range ids {
		into[0].Vectors[i] = s.vectors[id]
	}
	s.reads += len(ids)
	return nil
}

func TestRefreshFollowsTheStore(t *testing.T) {
	const items, rereads = 100_000, 65_536
	store, index := &storedVectors{vectors: map[pipeline.ID][]float32{}}, stages.NewIndex(stages.ByDot)
	var ids []pipeline.ID
	for id := range pipeline.ID(items) {
		sin, cos := math.Sincos(float64(id))
		ids, store.vectors[id] = append(ids, id), []float32{float32(sin), float32(cos)}
	}
	refresh := func(wantReads int) {
		t.Helper()
		store.reads = 0
		if check(index.Refresh(t.Context(), store, "v", ids, time.Now())); store.reads != wantReads {
			t.Errorf("%d rows were read, want %d", store.reads, wantReads)
		}
	}
	wantBest := func(query []float32, want ...string) {
		t.Helper()
		wantIDs(t, pipelinetest.Run(t, pipeline.Request{Limit: len(want)}, pipelinetest.Set(nearestQuery, query),
			stages.Nearest(index, nearestQuery), bySourceScore()), want...)
	}
	refresh(items)

	// New items are read at once. One has no vector yet, one has no text, and one is too long.
	nameless := pipeline.IDOf("nameless")
	ids = append(ids, items, items+1, items+2, nameless)
	store.vectors[items], store.vectors[items+2], store.vectors[nameless] = []float32{2, 0}, []float32{9, 9, 9}, []float32{9, 0}
	store.vectors[items-1] = []float32{3, 0}
	refresh(rereads + 4)
	wantBest([]float32{1, 0}, "100000")

	// The next refresh comes to the item that changed.
	store.vectors[items+1] = []float32{4, 0}
	refresh(rereads + 3)
	wantBest([]float32{1, 0}, "100001", "99999", "100000")

	ids = ids[:items]
	refresh(rereads)
	wantBest([]float32{1, 0}, "99999")

	// A new model replaces every vector in one refresh, though they are of another length.
	for _, id := range ids {
		store.vectors[id] = []float32{float32(id)}
	}
	refresh(items)
	wantBest([]float32{1}, "99999", "99998")
	wantBest([]float32{-1}, "0", "1")
}
