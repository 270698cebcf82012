package main

import (
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
)

func TestTeensSeeOnlyWhatIsFitAndCurrent(t *testing.T) {
	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	check(t, err)
	api, now := start(t, cfg), time.Now()
	type object = map[string]any
	post := func(path string, body object) { check(t, api.Post(path, body, &object{})) }
	post("/v1/items", object{"items": []object{
		{"id": "v1", "attributes": object{"audience": "adults"}},
		{"id": "v2", "expires": now.Add(-time.Minute)},
		{"id": "v3", "published": now.Add(time.Hour)},
	}})
	post("/v1/items/delete", object{"ids": []string{"v4"}})
	post("/v1/events", object{"events": []object{
		{"user": "u1", "item": "v4", "action": "view"},
		{"user": "u1", "item": "never-uploaded", "action": "view"},
	}})

	hidden := map[string]bool{"v1": true, "v2": true, "v3": true, "v4": true, "never-uploaded": true}
	page := ask(t, api, request{Feed: "teens", User: "newcomer", Limit: 1000})
	if len(page) != videoCount-4 {
		t.Errorf("the feed has %d videos, want %d", len(page), videoCount-4)
	}
	for _, v := range page {
		if hidden[v.ID] {
			t.Errorf("the feed has %s", v.ID)
		}
	}
}
