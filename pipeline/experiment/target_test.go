package experiment_test

import (
	"strings"
	"testing"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

func TestTargetsCanMatch(t *testing.T) {
	feed, err := pipeline.New("home", pipelinetest.Items())
	if err != nil {
		t.Fatal(err)
	}
	parse := func(target string) (*experiment.Set, error) {
		return experiment.Parse("file", []byte("experiments: [{name: e, arms: [{name: a}], target: "+target+"}]"), feed)
	}
	if _, err := parse("{country: []}"); err == nil || !strings.Contains(err.Error(), "lists no values") {
		t.Errorf("an empty target gave %v", err)
	}
	set, err := parse("{user: [ann]}")
	if err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]int{"ann": 1, "bob": 0} {
		if _, arms := set.Assign(t.Context(), &pipeline.Request{User: user}); len(arms) != want {
			t.Errorf("%s is in %v", user, arms)
		}
	}
}
