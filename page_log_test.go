package winnow_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/pipeline"
)

const markedAndUnmarked = `
feeds:
  home: {pipeline: [popular, drop_seen, top, mark_sent]}
  unmarked: {pipeline: [popular, top]}
`

// askAdmin decodes the JSON at a path of the service's admin port.
func askAdmin(t *testing.T, svc *winnow.Service, path string, into any) {
	t.Helper()
	status, reply, err := callHTTP("http://"+svc.AdminAddr()+path, "", nil)
	if err != nil || status != http.StatusOK {
		t.Fatalf("%s: %d %s %v", path, status, reply, err)
	}
	noError(t, json.Unmarshal([]byte(reply), into))
}

func wantServed(t *testing.T, svc *winnow.Service, query string, want int) {
	t.Helper()
	var answer struct{ Pages []any }
	if askAdmin(t, svc, "/served.json?"+query, &answer); len(answer.Pages) != want {
		t.Errorf("%s has %d served pages, want %d", query, len(answer.Pages), want)
	}
}

// servePage returns the id that the service gave the request.
func servePage(t *testing.T, svc *winnow.Service, feed, user string) string {
	t.Helper()
	page, err := svc.Feeds().Run(t.Context(), pipeline.Request{Feed: feed, User: user})
	noError(t, err)
	return page.RequestID
}

func TestServedPagesAreKeptByDefaultAndFollowTheirUser(t *testing.T) {
	cfg, _ := configFile(t, "data: data"+markedAndUnmarked)
	svc := startService(t, cfg)
	stock(t, svc)
	wantServed(t, svc, "request_id="+servePage(t, svc, "home", "ann"), 1)
	last := servePage(t, svc, "unmarked", "ann")
	noError(t, svc.Close())

	svc = startService(t, cfg)
	wantServed(t, svc, "user=ann", 2)
	wantServed(t, svc, "user=ann&request_id="+last, 1)
	for _, user := range []string{"ann", "visitor", "bob"} {
		servePage(t, svc, "unmarked", user)
	}
	noError(t, svc.DeleteUsers(t.Context(), []string{"ann"}))
	noError(t, svc.MergeUser(t.Context(), "visitor", "bob"))
	for user, want := range map[string]int{"ann": 0, "visitor": 0, "bob": 1} {
		wantServed(t, svc, "user="+user, want)
	}
}

func TestThePageLogCanBeTurnedOff(t *testing.T) {
	cfg, _ := configFile(t, "data: data\nhistory: {page_log_mib: 0}"+markedAndUnmarked)
	svc := startService(t, cfg)
	servePage(t, svc, "home", "ann")
	status, reply, err := callHTTP("http://"+svc.AdminAddr()+"/served.json?user=ann", "", nil)
	if err != nil || status != http.StatusBadRequest || !strings.Contains(reply, "page_log_mib") {
		t.Errorf("with no log, the admin page says %d %s %v", status, reply, err)
	}
	noError(t, svc.Close())
	cfg.History.PageLogMiB = nil
	wantServed(t, startService(t, cfg), "user=ann", 0)
}
