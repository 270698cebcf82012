package winnow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	"github.com/winnowfeed/winnow/pipeline"
)

// showing returns a config whose one feed fetches the fields, and does nothing else with them.
func showing(fields string) string {
	return fmt.Sprintf("{pipeline: [given, {stage: fetch, features: [%s]}], fields: [%[1]s]}", fields)
}

func putFilm(t *testing.T, svc *winnow.Service) {
	t.Helper()
	noError(t, svc.Events().PutItems(t.Context(), []ingest.Item{{ID: "1", Attributes: map[string]string{"title": "Heat", "year": "1995"}}}))
}

func pageOfFilm(t *testing.T, svc *winnow.Service) *pipeline.Page {
	t.Helper()
	page, err := svc.Feeds().Run(t.Context(), pipeline.Request{User: "ann", Candidates: []string{"1"}})
	noError(t, err)
	return page
}

func TestFieldsMayArriveAfterTheFirstStart(t *testing.T) {
	cfg, _ := configFile(t, showing("title, year"))
	svc := startService(t, cfg)
	putFilm(t, svc)
	page := pageOfFilm(t, svc)
	if title := page.Items[0].Fields.Get("title"); title != "Heat" {
		t.Errorf("the first page has the title %v", title)
	}
	for deadline := time.Now().Add(30 * time.Second); len(page.Degraded) > 0 && time.Now().Before(deadline); page = pageOfFilm(t, svc) {
		time.Sleep(10 * time.Millisecond)
	}
	if year := page.Items[0].Fields.Get("year"); year != 1995.0 || len(page.Degraded) > 0 {
		t.Errorf("the year is %#v, and %v is degraded", year, page.Degraded)
	}
}

func TestAMisspeltFeatureIsNoticedOnAnEmptyStore(t *testing.T) {
	for _, text := range []string{
		"{pipeline: [given, {stage: fetch, features: [titel]}], fields: [title]}",
		"{pipeline: [given, {stage: fetch, features: [titel]}, {stage: score, expr: titel * 2}], fields: [titel]}",
		"{pipeline: [given, {stage: fetch, features: [titel]}, {stage: filter, expr: titel != 'x'}], fields: [titel]}",
	} {
		cfg, _ := configFile(t, text)
		if _, err := winnow.Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), `unknown item feature "titel"`) {
			t.Errorf("%s: got %v", text, err)
		}
	}

	// Only the items can tell that this one is misspelt.
	cfg, _ := configFile(t, showing("titel"))
	svc := openService(t, cfg)
	putFilm(t, svc)
	if page := pageOfFilm(t, svc); len(page.Degraded) != 1 {
		t.Errorf("%v is degraded, want the fetch", page.Degraded)
	}
	if err := svc.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), `unknown item feature "titel"`) {
		t.Errorf("with items in the store: got %v", err)
	}
}

func TestAServiceStartsWhileRedisIsDown(t *testing.T) {
	const config = `
redis: {hosts: [%q]}
features: {families: [{name: stats, features: [{name: quality, type: float}]}]}
pipeline: [given, {stage: fetch, features: [quality], optional: true}]
`
	cfg, _ := configFile(t, fmt.Sprintf(config, testproc.FreeAddr(t)))
	svc := startService(t, cfg)
	if status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/readyz", "", nil); status != 200 {
		t.Errorf("/readyz is %d %s, %v", status, reply, err)
	}
	if page := pageOfFilm(t, svc); len(page.Items) != 1 || len(page.Degraded) != 1 {
		t.Errorf("the page has %d items, and %v is degraded", len(page.Items), page.Degraded)
	}
}
