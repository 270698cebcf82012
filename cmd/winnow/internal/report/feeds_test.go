package report

import (
	"slices"
	"strings"
	"testing"
)

func TestFeedsArePooledOrReportedAlone(t *testing.T) {
	w := &world{}
	for _, feed := range []string{"related", "home"} {
		r := w.serve(0, "ann", armOf("control", 1), feed+"-item")
		r.Feed, r.RequestID = feed, "r-1"
	}
	if e := w.report(t).Experiments[0]; e.Arms[0].Requests != 2 || !strings.HasSuffix(period(e), "on home, related") {
		t.Errorf("pooled: %d requests, %s", e.Arms[0].Requests, period(e))
	}
	alone, err := Build(t.Context(), Input{Records: all(w.records), Events: all(w.events), Feed: "home"})
	if err != nil {
		t.Fatal(err)
	}
	if e := alone.Experiments[0]; e.Arms[0].Requests != 1 || !slices.Equal(e.Feeds, []string{"home"}) {
		t.Errorf("alone: %d requests on %q", e.Arms[0].Requests, e.Feeds)
	}
	if _, err := Build(t.Context(), Input{Records: all(w.records), Events: all(w.events), Feed: "hoem"}); err == nil || !strings.Contains(err.Error(), `["home" "related"]`) {
		t.Errorf("an unknown feed got %v", err)
	}
}
