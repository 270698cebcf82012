package winnow_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
)

func TestRetryOutlivesARestartAndIsLoggedAsOne(t *testing.T) {
	cfg, path := configFile(t, `
data: data
exposures: log
features: {attributes: [{name: title, type: label}]}
feeds:
  home: {pipeline: [popular, drop_seen, {stage: fetch, features: [title]}, top, mark_sent], fields: [title]}
  unmarked: {pipeline: [popular, top]}
`)
	post := func(svc *winnow.Service, route string, body map[string]any) string {
		status, reply, err := callHTTP("http://"+svc.HTTPAddr()+route, "", body)
		if err != nil || status != http.StatusOK {
			t.Fatalf("%s: %d %s %v", route, status, reply, err)
		}
		return reply
	}
	ask := func(svc *winnow.Service, feed string) string {
		return post(svc, "/v1/feed", map[string]any{"feed": feed, "user": "ann", "limit": 3, "request_id": "r-1"})
	}

	svc := startService(t, cfg)
	stock(t, svc)
	post(svc, "/v1/events", map[string]any{"events": []map[string]string{{"user": "ann", "item": "250", "action": "view"}}})
	first := map[string]string{"home": ask(svc, "home"), "unmarked": ask(svc, "unmarked")}
	noError(t, svc.Close())

	svc = startService(t, cfg)
	for feed, want := range first {
		if got := ask(svc, feed); got != want {
			t.Errorf("the retry of %s is\n%s\nwant\n%s", feed, got, want)
		}
	}
	post(svc, "/v1/items/delete", map[string]any{"ids": []string{"2"}})
	got := ask(svc, "home")
	if strings.Contains(got, "Video 2") || !strings.Contains(got, "Video 3") || !strings.Contains(got, `"degraded":["catalogue"]`) {
		t.Errorf("after item 2 was deleted, the retry is %s", got)
	}
	noError(t, svc.Close())

	made, retried := 0, 0
	for record, err := range exposure.Read(filepath.Join(filepath.Dir(path), "log")) {
		noError(t, err)
		if record.Retried {
			retried++
		} else {
			made++
		}
	}
	if made != 2 || retried != 3 {
		t.Errorf("the log has %d pages and %d retries, want 2 and 3", made, retried)
	}

	svc = startService(t, cfg)
	noError(t, svc.DeleteUsers(t.Context(), []string{"ann"}))
	if got := ask(svc, "home"); !strings.Contains(got, `"degraded":[]`) {
		t.Errorf("after the user was deleted, their stored page was given again: %s", got)
	}
}
