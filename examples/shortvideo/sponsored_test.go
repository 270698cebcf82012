package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

func TestSponsoredFeedKeepsItsLimitsThroughRetries(t *testing.T) {
	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	check(t, err)
	checkSponsored(t, start(t, cfg))
}

func checkSponsored(t *testing.T, api testproc.API) {
	check(t, api.Post("/v1/lists", map[string]any{"name": "ads", "items": []map[string]any{{"id": "ad", "score": 1}}}, nil))
	var adSlots []int
	byCreator := map[string]int{}
	for n := range 6 {
		var page, retry struct{ Items []video }
		req := map[string]any{"feed": "sponsored", "user": "sam", "limit": 5, "request_id": fmt.Sprint("page-", n)}
		check(t, api.Post("/v1/feed", req, &page))
		check(t, api.Post("/v1/feed", req, &retry))
		if len(page.Items) != 5 || !slices.Equal(page.Items, retry.Items) {
			t.Errorf("page %d is %v, and its retry %v", n, page.Items, retry.Items)
		}
		for i, v := range page.Items {
			if v.ID == "ad" {
				adSlots = append(adSlots, i+1)
			} else if byCreator[v.Fields.Creator]++; byCreator[v.Fields.Creator] > 3 {
				t.Errorf("%s is a fourth video by %s", v.ID, v.Fields.Creator)
			}
		}
	}
	if !slices.Equal(adSlots, []int{2, 2}) {
		t.Errorf("the ad was in slots %v", adSlots)
	}
}
