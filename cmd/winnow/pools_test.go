package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

const (
	poolProfiles = "item,fit\na,4\nb,3\nc,2\nd,1\n"
	// poolFeed marks nothing sent, so that every page shows the whole order.
	poolFeed = `
features: {attributes: [{name: fit, type: float}]}
pipeline: [popular, intent, drop_seen, {stage: fetch, features: fit}, {stage: weighted_sum, terms: [{column: fit}]}, by_pool]
params: {viewed.max_age: 0s}
`
)

func annSignals(t *testing.T, api testproc.API, action, item string, ago time.Duration) {
	t.Helper()
	event := object{"user": "ann", "item": item, "action": action, "time": time.Now().Add(-ago)}
	if err := api.Post("/v1/events", object{"events": []object{event}}, nil); err != nil {
		t.Fatal(err)
	}
}

func poolWantPage(t *testing.T, api testproc.API, user, want string) {
	t.Helper()
	if page := must(api.Feed(user, 10)); !slices.Equal(page, strings.Fields(want)) {
		t.Fatalf("%s got %q, want %s", user, page, want)
	}
}

func TestPoolsFollowImportsEventsErasureAndTheMapping(t *testing.T) {
	dir := t.TempDir()
	config := writeFile(t, "feed.yaml", poolFeed+"events: {intrigued: like, ignored: pass}")
	winnow.Run(t, "import", "--data", dir, "--config", config, "--shift-to-now", "--items", writeFile(t, "items.csv", poolProfiles),
		"--events", writeFile(t, "events.csv", "user,item,action,time\nann,a,pass,1600000000\nbob,a,Pass,1600000000\nbob,b,like,1600000000\nbob,c,view,1600000000\n"))
	if out := winnow.Run(t, "history", "bob", "--data", dir); !strings.Contains(out, "intrigued: 1 rows") || !strings.Contains(out, "ignored: 1 rows") {
		t.Errorf("the history is\n%s", out)
	}

	srv := winnow.Serve(t, "--data", dir, "--config", config)
	poolWantPage(t, srv.API, "bob", "c d b a")
	poolWantPage(t, srv.API, "ann", "b c d a")
	annSignals(t, srv.API, "like", "c", 0)
	poolWantPage(t, srv.API, "ann", "b d c a")
	winnow.Run(t, "history", "ann", "--grpc", srv.GRPC, "--erase")
	poolWantPage(t, srv.API, "ann", "a b c d")
	srv.Kill()

	srv = winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", poolFeed+"events: {intrigued: pass, ignored: like}"))
	poolWantPage(t, srv.API, "bob", "c d a b")
	poolWantPage(t, srv.API, "ann", "a b c d")
	srv.Kill()

	srv = winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", poolFeed+"events: {intrigued: view}"))
	poolWantPage(t, srv.API, "bob", "a b d c")
}

func TestPoolConfigsAreChecked(t *testing.T) {
	const feed = "pipeline: [popular, intent, drop_seen, by_pool]\n"
	for _, tc := range []struct{ config, fault string }{
		{feed, "feed.yaml:1: the stage intent has no signals"},
		{feed + "events: {ignored: pass}", "feed.yaml:1: every action counts as viewing"},
		{feed + "events: {ignored: pass}\nparams: {viewed.max_age: 0s}", ""},
		{feed + "events: {ignored: pass}\nparams: {viewed.max_items: 0}", ""},
		{feed + "events: {ignored: pass, viewed: block}", ""},
		{"pipeline: [popular, intent, {stage: arrange, rules: [{rule: by_pool}]}]\nevents: {ignored: pass}", ""},
		{"pipeline: [popular, by_pool]", "intent"},
		{"events:\n  intrigued: [like, Pass]\n  ignored: pass", `feed.yaml:3: the action "Pass" cannot mean both`},
		{feed + "events: {ignored: pass, viewed: block}\nscylla: {hosts: [db], signal_ttl: 10d}", "max_age"},
		{feed + "events: {ignored: pass, viewed: block}\nscylla: {hosts: [db], signal_ttl: 10d}\nparams: {intrigued.max_age: 10d, ignored.max_age: 3d}", ""},
	} {
		out, err := exec.CommandContext(t.Context(), string(winnow), "check", "--config", writeFile(t, "feed.yaml", tc.config)).CombinedOutput()
		if (err != nil) != (tc.fault != "") || !strings.Contains(string(out), tc.fault) {
			t.Errorf("%s\ngot %v: %s\nwant %q", tc.config, err, out, tc.fault)
		}
	}
}
