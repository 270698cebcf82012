package server

import (
	"encoding/json"
	"math"
	"testing"

	"github.com/winnowfeed/winnow/ingest/message"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// The codec is encoding/json on processors and versions of Go that sonic does not know.
func TestAnswersAreTheSameUnderEitherCodec(t *testing.T) {
	nan := math.NaN()
	for want, answer := range map[string]any{
		`{"request_id":"","items":[{"id":"a","score":null,"sources":[],"fields":{"n":null}}],"exhausted":false,"degraded":[],"experiments":{}}`: feedResponse(
			&winnowv1.GetFeedResponse{Items: []*winnowv1.FeedItem{{
				Id: "a", Score: math.Inf(1), Fields: map[string]*winnowv1.FieldValue{"n": {Kind: &winnowv1.FieldValue_Number{Number: nan}}},
			}}}),
		`{"columns":{"f":[1.5,null],"l":[[],null],"v":[[0.1,null]]}}`: featuresResponse(&winnowv1.ReadFeaturesResponse{Columns: []*winnowv1.Column{
			{Name: "f", Values: &winnowv1.Column_Floats{Floats: &winnowv1.FloatColumn{Values: []float64{1.5, nan}}}},
			{Name: "l", Values: &winnowv1.Column_Lists{Lists: &winnowv1.ListColumn{Lengths: []int32{0, -1}}}},
			{Name: "v", Values: &winnowv1.Column_Vectors{Vectors: &winnowv1.VectorColumn{Lengths: []int32{2}, Values: []float32{0.1, float32(nan)}}}},
		}}),
	} {
		for _, marshal := range []func(any) ([]byte, error){json.Marshal, message.JSON().Marshal} {
			if got, err := marshal(answer); string(got) != want {
				t.Errorf("got %s, error %v, want %s", got, err, want)
			}
		}
	}
}
