//go:build integration && knn

package search_test

import "testing"

// This test has a build tag of its own because it needs the k-NN plugin, which the OpenSearch of .ci/server lacks.
func TestIntegrationNearestNeighbours(t *testing.T) {
	testVectorQuery(t, `, "index.knn": true`,
		`{"type": "knn_vector", "dimension": 2, "method": {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}}`, `[%f, %f]`,
		`{"knn": {"embedding": {"vector": {"$vector": "taste"}, "k": {"$request": "limit"}, "filter": {"term": {"kind": {"$attribute": "kind"}}}}}}`)
}
