package winnow_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
)

const viewsCounter = "features: {counters: [{name: views, actions: view}]}\n"

// readFirstItem reads a feature of the item 1.
func readFirstItem(t *testing.T, features *featureclient.Client, name string) float64 {
	t.Helper()
	column := pipeline.Data{Name: name}
	noError(t, features.Read(t.Context(), featureclient.Item, []pipeline.ID{1}, time.Now(), &column))
	return column.Floats[0]
}

func TestAReloadAddsACounter(t *testing.T) {
	cfg, path := configFile(t, "pipeline: [popular]")
	svc := startService(t, cfg)
	stock(t, svc)
	earlier := svc.Features()
	readFirstItem(t, earlier, "events_all") // It is now cached.

	saveFile(t, path, viewsCounter+"pipeline: [popular, {stage: fetch, features: views}, {stage: where, column: views, min: 20}]")
	noError(t, svc.Reload(t.Context()))
	if got := idsOf(t, svc, ""); got != "[1 2]" {
		t.Errorf("the feed serves %s", got)
	}
	_, err := svc.Events().Write(t.Context(), []ingest.Event{{User: "bob", Item: "1", Action: "view"}})
	noError(t, err)
	if got := readFirstItem(t, earlier, "events_all"); got != 32 {
		t.Errorf("the client from before the reload reads %v events, want 32", got)
	}
	_, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/features", "", map[string]any{"entity": "item", "ids": []string{"1"}, "features": []string{"views"}})
	if err != nil || !strings.Contains(reply, "[32]") {
		t.Errorf("the API answers %s, %v", reply, err)
	}
}

func TestAReloadDeclaresAnAttribute(t *testing.T) {
	cfg, path := configFile(t, "{}")
	svc := openService(t, cfg)
	saveFile(t, path, "features: {attributes: [{name: year, type: int}]}")
	noError(t, svc.Reload(t.Context()))
	err := svc.Events().PutItems(t.Context(), []ingest.Item{{ID: "1", Attributes: map[string]string{"year": "soon"}}})
	if err == nil || !strings.Contains(err.Error(), "year") {
		t.Errorf("a word for an int gave %v", err)
	}
}

func TestARefusedReloadKeepsTheCounters(t *testing.T) {
	const feed = "pipeline: [popular, {stage: fetch, features: views}]"
	cfg, path := configFile(t, viewsCounter+feed)
	svc := openService(t, cfg)
	stock(t, svc)
	saveFile(t, path, feed)
	if err := svc.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), `"views"`) {
		t.Errorf("removing a counter that the feed reads gave %v", err)
	}
	if got := readFirstItem(t, svc.Features(), "views"); got != 31 {
		t.Errorf("the counter is %v, want 31", got)
	}
}

func TestAReloadDiscardsNoCounterOfATrimmedLog(t *testing.T) {
	const trimmed = "events: {retention: 365d}\npipeline: [popular]\n"
	cfg, path := configFile(t, trimmed)
	svc := openService(t, cfg)
	saveFile(t, path, trimmed+viewsCounter)
	noError(t, svc.Reload(t.Context()))
	saveFile(t, path, trimmed)
	if err := svc.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), "events.retention") {
		t.Errorf("got %v", err)
	}
}

func TestAReloadDoesNotDropFeaturesSetInGo(t *testing.T) {
	cfg, path := configFile(t, "{}")
	cfg.Features.Counters = append(cfg.Features.Counters, featureclient.Counter{Name: "mine"})
	svc := openService(t, cfg)
	saveFile(t, path, viewsCounter)
	if err := svc.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), "needs a restart") {
		t.Errorf("got %v", err)
	}
}

// The replica here reads through a writer that has not heard of its counter.
func TestAFeedDoesWithoutACounterThatIsNotBuilt(t *testing.T) {
	writerConfig, _ := configFile(t, "{}")
	writer := startService(t, writerConfig)
	stock(t, writer)
	source := itemsStage(nil)

	for scoring, want := range map[string]string{
		"{stage: weighted_sum, terms: [{column: views, weight: 9}, {column: events_all, weight: -1}]}": "[3 2 1]",
		"{stage: weighted_sum, terms: [{column: views, weight: 9}]}":                                   "[2 3 1]",
		"{stage: score, expr: views * 2}":                                                              "[2 3 1]",
		"{stage: score, expr: -events_all}, {stage: score, name: again, expr: score * views}":          "[3 2 1]",
		"{stage: compute, into: twice, expr: views * 2}, {stage: score, expr: twice}":                  "[2 3 1]",
	} {
		cfg, _ := configFile(t, fmt.Sprintf("%sfeature_store: {remote: [%q]}\n", viewsCounter, writer.GRPCAddr())+
			"pipeline: [{stage: items, ids: [2, 3, 1]}, {stage: fetch, features: [views, events_all]}, "+scoring+"]")
		page, err := openService(t, cfg, source).Feeds().Run(t.Context(), pipeline.Request{User: "ann"})
		noError(t, err)
		if got := fmt.Sprint(pipelinetest.IDs(page)); got != want || !slices.Contains(page.Degraded, "fetch") {
			t.Errorf("%s gave %s with %v degraded, want %s", scoring, got, page.Degraded, want)
		}
	}
}

func TestARemovedCounterIsMissingToAnEarlierClient(t *testing.T) {
	cfg, path := configFile(t, viewsCounter)
	svc := openService(t, cfg)
	stock(t, svc)
	earlier := svc.Features()
	readFirstItem(t, earlier, "views") // It is now cached.
	saveFile(t, path, "{}")
	noError(t, svc.Reload(t.Context()))
	if got := readFirstItem(t, earlier, "views"); !math.IsNaN(got) {
		t.Errorf("it reads %v", got)
	}
}
