package stages_test

import (
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages"
)

func TestGivenOffersTheCallersCandidates(t *testing.T) {
	w := newWorld(t)
	w.view("user", "seen")
	req := pipeline.Request{Candidates: []string{"b", "0042", "seen", "42", "b"}, Budget: 0.25}
	wantIDs(t, w.page(req, stages.Given(), stages.DropSeen(w.history)), "b", "0042", "42")
	wantIDs(t, w.page(pipeline.Request{}, stages.Given()))
}

func TestSimilarToSeedsLeavesTheSeedsOut(t *testing.T) {
	w := newWorld(t)
	w.view("p", "a", "b", "near-both")
	w.view("q", "a", "near-a")
	w.view("user", "other", "near-other")
	similar := stages.SimilarToSeeds(w.features)
	wantIDs(t, w.page(pipeline.Request{Seeds: []string{"a", "b", "unknown", "a"}}, similar), "near-both", "near-a")
	wantIDs(t, w.page(pipeline.Request{}, similar))
}
