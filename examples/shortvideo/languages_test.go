package main

import (
	"testing"

	"github.com/winnowfeed/winnow"
)

func TestTheLanguageFeedShowsAllOfOneLanguage(t *testing.T) {
	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	check(t, err)
	var page struct {
		Items     []struct{ Fields struct{ Language string } }
		Exhausted bool
	}
	body := map[string]any{"feed": "language", "user": "new", "limit": 100, "attributes": map[string]string{"language": "ta"}}
	check(t, start(t, cfg).Post("/v1/feed", body, &page))
	if want := videoCount / len(languages); len(page.Items) != want || !page.Exhausted {
		t.Errorf("got %d videos with exhausted %t, want all %d", len(page.Items), page.Exhausted, want)
	}
	for _, item := range page.Items {
		if item.Fields.Language != "ta" {
			t.Errorf("got a video in %q", item.Fields.Language)
		}
	}
}
