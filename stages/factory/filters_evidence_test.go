package factory_test

import (
	"fmt"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
)

func TestWhereStatesItsRule(t *testing.T) {
	feed, err := build(t, newEnv(t), []string{"given", "{stage: compute, into: x, expr: '2.5'}", "{stage: where, column: x, min: 3, max: 9}"})
	check(t, err)
	page, err := feed.Run(t.Context(), pipeline.Request{User: "ann", Candidates: []string{"1"}, Follow: "1"})
	check(t, err)
	last := page.Trail[len(page.Trail)-1]
	if got, want := fmt.Sprint(last.Reads, last.Notes), "[x] [Its x must be at least 3 and at most 9.]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
