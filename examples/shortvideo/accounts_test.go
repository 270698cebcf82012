package main

import (
	"net/http"
	"testing"

	"github.com/winnowfeed/winnow"
)

func TestALoginKeepsTheHistoryAndClosingTheAccountForgetsIt(t *testing.T) {
	cfg, err := winnow.ParseConfig("local.yaml", localConfig)
	check(t, err)
	api := start(t, cfg)
	call := func(method, path string) {
		req, err := http.NewRequestWithContext(t.Context(), method, string(api)+path, nil)
		check(t, err)
		resp, err := http.DefaultClient.Do(req)
		check(t, err)
		if check(t, resp.Body.Close()); resp.StatusCode != http.StatusNoContent {
			t.Fatalf("%s %s: %s", method, path, resp.Status)
		}
	}
	next := func(user string) string { return ask(t, api, request{Feed: "endless", User: user, Limit: 1})[0].ID }

	first := next("visitor-9")
	call(http.MethodPost, "/users/ann/logins/visitor-9")
	if next("ann") == first {
		t.Errorf("after the login, %s was shown again", first)
	}
	call(http.MethodDelete, "/users/ann")
	if got := next("ann"); got != first {
		t.Errorf("after the deletion the feed began with %s, and not afresh with %s", got, first)
	}
}
