package stages

import (
	"context"
	"math"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// UserVector sets into to the user's vector feature, such as an embedding that a
// job of yours writes. For a user with none, into stays unset.
func UserVector(features Features, feature string, into pipeline.Value[[]float32]) pipeline.Loader {
	spec := pipeline.Spec{Name: "user_vector", Writes: keys(into), Catalogue: catalogueOf(features), Err: wantType(features, featureclient.User, feature, pipeline.TypeVector)}
	return pipeline.LoaderFunc(spec, func(ctx context.Context, req *pipeline.Request) error {
		user := pipeline.Data{Name: feature, Type: pipeline.TypeVector}
		if err := features.Read(ctx, featureclient.User, []pipeline.ID{pipeline.IDOf(req.User)}, req.Now, &user); err != nil {
			return err
		}
		if vector := user.Vectors[0]; len(vector) > 0 {
			into.Set(req, vector)
		}
		return nil
	})
}

// A Similarity scores each candidate by comparing its vector with one of the
// request, such as that of [UserVector] or [Pool]. The result is missing where
// either vector is, or their lengths differ.
type Similarity struct {
	name    string
	measure func(a, b []float32) float64
	query   pipeline.Value[[]float32]
	vectors pipeline.Column[[]float32]
}

// Dot scores by the dot product.
func Dot(query pipeline.Value[[]float32], vectors pipeline.Column[[]float32]) Similarity {
	return Similarity{"dot", dot, query, vectors}
}

// Cosine scores by the cosine, which is also missing for a vector of zeros.
func Cosine(query pipeline.Value[[]float32], vectors pipeline.Column[[]float32]) Similarity {
	return Similarity{"cosine", cosine, query, vectors}
}

// Spec implements [pipeline.Stage].
func (s Similarity) Spec() pipeline.Spec {
	return pipeline.Spec{Name: s.name, Reads: keys(s.query, s.vectors)}
}

// Score implements [pipeline.Scorer].
func (s Similarity) Score(_ context.Context, req *pipeline.Request, b *pipeline.Batch, scores []float64) error {
	query, _ := s.query.Get(req)
	for row, vector := range s.vectors.In(b) {
		scores[row] = s.measure(query, vector)
	}
	return nil
}

// Into returns a stage that fills column, and leaves the scores alone.
func (s Similarity) Into(column pipeline.Column[float64]) pipeline.Hydrator {
	spec := s.Spec()
	spec.Writes = keys(column)
	return pipeline.HydratorFunc(spec, func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch) error {
		return s.Score(ctx, req, b, column.In(b))
	})
}

// dot is NaN if a vector is missing, or their lengths differ.
func dot(a, b []float32) float64 {
	if len(a) == 0 || len(a) != len(b) {
		return math.NaN()
	}
	var s0, s1, s2, s3 float64 // four sums, so that no addition waits for the last
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		s0 += float64(a[0]) * float64(b[0])
		s1 += float64(a[1]) * float64(b[1])
		s2 += float64(a[2]) * float64(b[2])
		s3 += float64(a[3]) * float64(b[3])
	}
	for i, x := range a {
		s0 += float64(x) * float64(b[i])
	}
	return s0 + s1 + s2 + s3
}

// cosine is NaN if a vector is missing or all zeros, or their lengths differ.
func cosine(a, b []float32) float64 {
	if len(a) != len(b) {
		return math.NaN()
	}
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return ab / math.Sqrt(aa*bb)
}
