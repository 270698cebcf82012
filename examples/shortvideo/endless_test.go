package main

import (
	"slices"
	"testing"

	"github.com/winnowfeed/winnow"
)

func TestEndlessFeedStartsOver(t *testing.T) {
	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	check(t, err)
	api := start(t, cfg)
	var pages [3][]string
	for i := range pages {
		for _, v := range ask(t, api, request{Feed: "endless", User: "newcomer", Limit: videoCount / 2}) {
			pages[i] = append(pages[i], v.ID)
		}
	}
	if len(pages[1]) != videoCount/2 || slices.Contains(pages[0], pages[1][0]) || !slices.Equal(pages[2], pages[0]) {
		t.Errorf("the pages are %q, want each half of the catalogue and then the first again", pages)
	}
}
