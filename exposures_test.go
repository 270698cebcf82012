package winnow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/store/embedded"
)

// A slowHistory calls storing when it has stored a page for retries, and before it says so.
type slowHistory struct {
	dedupclient.Store
	storing func()
}

func (h slowHistory) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	err := h.Store.AppendHistory(ctx, rows)
	if rows[0].Kind == dedupclient.Served {
		h.storing()
	}
	return err
}

func TestAPageWhoseCallerHungUpIsLoggedByItsRetry(t *testing.T) {
	store, err := embedded.Open("", embedded.InMemory())
	noError(t, err)
	t.Cleanup(func() { store.Close() })
	first, hangUp := context.WithCancel(t.Context())
	callerLeft := make(chan struct{})
	cfg, _ := configFile(t, "exposures: log\npipeline: [given, drop_seen, top, mark_sent]")
	svc := openService(t, cfg, winnow.WithHistoryStore(slowHistory{store, func() { hangUp(); <-callerLeft }}))

	req := pipeline.Request{User: "ann", ID: "r1", Candidates: []string{"a", "b"}}
	_, err = svc.Feeds().Run(first, req)
	if close(callerLeft); !errors.Is(err, context.Canceled) {
		t.Fatalf("the first attempt returned %v", err)
	}
	_, err = svc.Feeds().Run(t.Context(), req)
	noError(t, errors.Join(err, svc.Close()))

	var logged []string
	for r, err := range exposure.Read(cfg.Exposures) {
		noError(t, err)
		logged = append(logged, fmt.Sprintf("%s: failed %v, retried %v, %d items;", r.RequestID, r.Failed, r.Retried, len(r.Items)))
	}
	if got := fmt.Sprint(logged); got != "[r1: failed true, retried false, 0 items; r1: failed false, retried true, 2 items;]" {
		t.Errorf("the exposures are %s", got)
	}
}

func TestExposuresAreKeptAsLongAsEventsUnlessTheConfigSaysOtherwise(t *testing.T) {
	for settings, wantKept := range map[string]bool{
		"":                         true,
		"events: {retention: 90d}": false,
		"exposure_retention: 7d":   false,
		"exposure_retention: 200d\nevents: {retention: 90d}": true,
	} {
		cfg, _ := configFile(t, "exposures: log\n"+settings)
		old := filepath.Join(cfg.Exposures, "exposures-"+time.Now().AddDate(0, 0, -100).Format("20060102T15")+"-a.jsonl")
		noError(t, os.Mkdir(cfg.Exposures, 0o750))
		saveFile(t, old, "")
		noError(t, startService(t, cfg).Close()) // This waits for the sweep that Start began.
		if _, err := os.Stat(old); (err == nil) != wantKept {
			t.Errorf("with %q, looking for a file of 100 days ago gave %v", settings, err)
		}
	}
}

func TestTheLoggedRevisionOfAnExperimentFollowsItsParameters(t *testing.T) {
	revisionOf := func(arms string) string {
		cfg, path := configFile(t, "exposures: log\nexperiments: arms.yaml\npipeline: [popular, top]")
		saveFile(t, filepath.Join(filepath.Dir(path), "arms.yaml"), "experiments: [{name: size, arms: "+arms+"}]")
		svc := openService(t, cfg)
		_, err := svc.Feeds().Run(t.Context(), pipeline.Request{User: "ann"})
		noError(t, errors.Join(err, svc.Close()))
		for r, err := range exposure.Read(cfg.Exposures) {
			noError(t, err)
			return r.Revisions["size"]
		}
		return ""
	}
	first := revisionOf("[{name: control}, {name: more, params: {popular.limit: 300}}]")
	reweighted := revisionOf("[{name: more, weight: 0.1, params: {popular.limit: 300}}, {name: control, weight: 0.9}]")
	changed := revisionOf("[{name: control}, {name: more, params: {popular.limit: 400}}]")
	if first != reweighted || first == changed {
		t.Errorf("the revision is %q, then %q with other weights, and %q with another limit", first, reweighted, changed)
	}
}
