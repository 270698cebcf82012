package kserve_test

import (
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/stages/kserve"
)

var (
	embedding = pipeline.Vector("embedding")
	language  = pipeline.Label("language")
	taste     = pipeline.NewValue[[]float32]("taste")
)

func tensorConfig() kserve.Config {
	c := config()
	c.Columns = nil
	c.Tensors = []kserve.Tensor{{From: embedding, Dimension: 2}, {Name: "user", From: taste, Dimension: 2}, {From: language}}
	return c
}

// tensorFeed scores items 0 to 9 for a user whose vector is [1, 10]. Item i has the vector
// [i, 2i] and a label of i letters, but 0 has neither.
func tensorFeed(scorer pipeline.Stage) (*pipeline.Pipeline, error) {
	vectors, labels := make([][]float32, rows), make([]string, rows)
	for i := 1; i < rows; i++ {
		vectors[i], labels[i] = []float32{float32(i), float32(2 * i)}, strings.Repeat("é", i)
	}
	return pipeline.New("p", pipelinetest.Set(taste, []float32{1, 10}), pipelinetest.Items(strings.Split("0123456789", "")...),
		pipelinetest.Fill(embedding, vectors...), pipelinetest.Fill(language, labels...), scorer)
}

func TestTensorMistakes(t *testing.T) {
	conn := serve(t, nil)
	for want, tensor := range map[string]kserve.Tensor{
		"has no From":                            {Name: "x"},
		"needs a dimension":                      {From: embedding},
		"has no dimension":                       {Name: "again", From: language, Dimension: 1},
		`two inputs are named "user"`:            {Name: "user", From: embedding, Dimension: 2},
		"takes a vector or a label":              {From: pipeline.Float("x")},
		`it reads "absent"`:                      {From: pipeline.Label("absent")},
		"has 2 dimensions, and its tensor has 3": {From: embedding, Dimension: 3},
	} {
		c := tensorConfig()
		c.Tensors[0] = tensor
		feed, err := tensorFeed(kserve.Scorer(conn, c))
		if err == nil {
			_, err = feed.Run(t.Context(), pipeline.Request{User: "u"})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
