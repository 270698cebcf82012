package winnow_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
	"github.com/winnowfeed/winnow/store/embedded"
)

// The id and the attribute's value of the user who leaves. No other text has them in it.
const leaver, leaversTown = "leaver-7c1f", "Zzyzx-Springs"

// personalConfig keeps one of each kind of thing about a user.
const personalConfig = `
features:
  counters:
    - {name: plays, entity: item}
    - {name: user_plays, entity: user, window: 1h}
    - {name: pair_plays, entity: user+item, window: 1d}
  attributes: [{entity: user, name: age, type: float}]
  families: [{name: taste, entity: user, features: [{name: spend, type: float}]}]
feeds:
  home: {pipeline: [newest, {stage: list, list: "picks/{user}"}, drop_seen, top, mark_sent]}
`

// personalise gives a user something of each kind. They view item 1, and are sent the others.
func personalise(t *testing.T, svc *winnow.Service, user, town string) {
	t.Helper()
	ctx := t.Context()
	noError(t, svc.Events().PutItems(ctx, []ingest.Item{{ID: "1", Published: time.Unix(1e9, 0)}, {ID: "2", Published: time.Unix(1e9, 0)}}))
	noError(t, svc.Events().PutUsers(ctx, []ingest.User{{ID: user, Attributes: map[string]string{"age": "30", "town": town}}}))
	_, err := svc.Events().Write(ctx, []ingest.Event{{ID: user + "-1", User: user, Item: "1", Action: "view"}})
	noError(t, err)
	noError(t, svc.Features().PutFamily(ctx, "taste", time.Now(), []featureclient.FamilyRow{{ID: user, Values: map[string]any{"spend": 7}}}))
	noError(t, svc.Features().PutList(ctx, "picks/"+user, []featureclient.Scored{{ID: "2", Score: 1}}))
	noError(t, svc.Sets().EditSets(ctx, []ingest.SetEdit{{Name: "towns/" + user, Add: []string{town}}}))
	_, err = svc.Feeds().Run(ctx, pipeline.Request{User: user, ID: "first"})
	noError(t, err)
}

// What [knownOf] gives after [personalise], and for a stranger.
const (
	allKnown     = "[1 30 7 1] 1 recent, 1 picks, 0 unseen"
	nothingKnown = "[0 NaN NaN 0] 0 recent, 0 picks, 2 unseen"
)

func knownOf(t *testing.T, svc *winnow.Service, user string) string {
	t.Helper()
	var values []float64
	read := func(entity, name string, id pipeline.ID) {
		d := &pipeline.Data{Name: name, Type: pipeline.TypeFloat}
		noError(t, svc.Features().Read(t.Context(), entity, []pipeline.ID{id}, time.Now(), d))
		values = append(values, d.Floats[0])
	}
	for _, name := range []string{"user_plays", "age", "spend"} {
		read(featureclient.User, name, pipeline.IDOf(user))
	}
	read("user+item", "pair_plays", featureclient.PairID(pipeline.IDOf(user), 1))
	lists, err := svc.Features().Lists(t.Context(), featureclient.RecentList(user), "picks/"+user)
	noError(t, err)
	page, err := svc.Feeds().Run(t.Context(), pipeline.Request{User: user, DryRun: true})
	noError(t, err)
	return fmt.Sprintf("%v %d recent, %d picks, %d unseen", values, len(lists[0]), len(lists[1]), len(pipelinetest.IDs(page)))
}

func wantKnown(t *testing.T, svc *winnow.Service, user, want string) {
	t.Helper()
	if got := knownOf(t, svc, user); got != want {
		t.Errorf("%s has %s, want %s", user, got, want)
	}
}

func TestDeletingAUserReachesEveryStoreAndFile(t *testing.T) {
	cfg, _ := configFile(t, "data: store\nexposures: store/exposures"+personalConfig)
	svc := startService(t, cfg)
	personalise(t, svc, leaver, leaversTown)
	personalise(t, svc, "stayer", "Home")
	wantKnown(t, svc, leaver, allKnown)
	status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/users/delete", "", map[string]any{"ids": []any{leaver, 404}})
	if status != http.StatusOK {
		t.Fatalf("%d %s, %v", status, reply, err)
	}
	wantKnown(t, svc, leaver, nothingKnown)
	wantKnown(t, svc, "stayer", allKnown)
	noError(t, svc.Close())

	var logged []string
	for record, err := range exposure.Read(cfg.Exposures) {
		noError(t, err)
		logged = append(logged, record.User)
	}
	if fmt.Sprint(logged) != "[stayer]" {
		t.Errorf("the exposures are of %s", logged)
	}

	// Erasing anyone from stores that no service has open purges the files at once.
	stores, err := winnow.OpenStores(t.Context(), cfg)
	noError(t, err)
	noError(t, errors.Join(stores.EraseUser(t.Context(), "somebody"), stores.Close()))
	noError(t, filepath.WalkDir(cfg.Data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(leaver)) || bytes.Contains(content, []byte(leaversTown)) {
			t.Errorf("%s names the user", path)
		}
		return err
	}))
}

func TestDeletingAUserReachesTheExposuresOfTheirVisits(t *testing.T) {
	cfg, _ := configFile(t, "data: store\nexposures: store/exposures"+personalConfig)
	svc := startService(t, cfg)
	ask := func(user, id string, at time.Time) {
		_, err := svc.Feeds().Run(t.Context(), pipeline.Request{User: user, ID: id, Now: at})
		noError(t, err)
	}
	personalise(t, svc, "stayer", "Home")
	ask("visitor", "before", time.Now().Add(-time.Minute))
	noError(t, svc.MergeUser(t.Context(), "visitor", "guest"))
	noError(t, svc.MergeUser(t.Context(), "guest", leaver))
	ask("visitor", "another person", time.Now().Add(time.Minute))
	noError(t, svc.DeleteUsers(t.Context(), []string{leaver}))
	noError(t, svc.Close())

	var logged []string
	for record, err := range exposure.Read(cfg.Exposures) {
		noError(t, err)
		logged = append(logged, record.User+": "+record.RequestID)
	}
	if got := fmt.Sprint(logged); got != "[stayer: first visitor: another person]" {
		t.Errorf("the exposures are %s", got)
	}
}

func TestAMergeOverGRPCReachesASharedHistory(t *testing.T) {
	history, err := embedded.Open("", embedded.InMemory())
	noError(t, err)
	t.Cleanup(func() { history.Close() })
	cfg, _ := configFile(t, personalConfig)
	svc := startService(t, cfg, winnow.WithHistoryStore(history))
	personalise(t, svc, "visitor", "Home")
	conn, err := grpc.NewClient(svc.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	defer conn.Close()
	_, err = winnowv1.NewIngestServiceClient(conn).MergeUsers(t.Context(), &winnowv1.MergeUsersRequest{From: "visitor", Into: "member"})
	noError(t, err)
	wantKnown(t, svc, "visitor", nothingKnown)
	wantKnown(t, svc, "member", "[1 30 NaN 1] 1 recent, 0 picks, 0 unseen")
}

func TestABadDeletionOrMergeChangesNothing(t *testing.T) {
	cfg, _ := configFile(t, personalConfig)
	svc := startService(t, cfg)
	personalise(t, svc, "ann", "Home")
	for _, c := range []struct {
		path, want string
		body       map[string]any
	}{
		{"merge", "into is missing", map[string]any{"from": "ann"}},
		{"merge", "from is missing", map[string]any{"into": "ann"}},
		{"merge", "the same user", map[string]any{"from": "ann", "into": "ann"}},
		{"delete", "ids[1]", map[string]any{"ids": []string{"ann", ""}}},
		{"delete", "limit of 100", map[string]any{"ids": strings.Fields(strings.Repeat("ann ", ingest.MaxRemovedUsers+1))}},
	} {
		status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/users/"+c.path, "", c.body)
		if status != http.StatusBadRequest || !strings.Contains(reply, c.want) {
			t.Errorf("want %q: %d %s, %v", c.want, status, reply, err)
		}
	}
	wantKnown(t, svc, "ann", allKnown)
}

func TestADeletionSaysWhatItCouldNotReach(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"_shards": {}}`)
	}))
	t.Cleanup(engine.Close)
	cfg, path := configFile(t, "events: {viewed: [view], intrigued: [open]}"+personalConfig)
	svc := startService(t, cfg)
	personalise(t, svc, "ann", "Home")
	saveFile(t, path, "events: {viewed: [view], intrigued: [open]}"+personalConfig+
		fmt.Sprintf("  matches: {pipeline: [intent, {stage: search, engine: {url: %q}, index: i, query: {match_all: {}}, pools: {index: p}}]}", engine.URL))
	noError(t, svc.Reload(t.Context()))
	status, reply, err := callHTTP("http://"+svc.HTTPAddr()+"/v1/users/delete", "", map[string]any{"ids": []string{"ann"}})
	if status != http.StatusServiceUnavailable || !strings.Contains(reply, "could not reach history and search documents") {
		t.Errorf("%d %s, %v", status, reply, err)
	}
	saveFile(t, path, "events: {viewed: [view], intrigued: [open]}"+personalConfig)
	noError(t, svc.Reload(t.Context()))
	wantKnown(t, svc, "ann", nothingKnown)
}

func TestADeletionThatACrashCutShortIsFinishedAtTheNextStart(t *testing.T) {
	cfg, _ := configFile(t, "data: store"+personalConfig)
	svc := openService(t, cfg)
	personalise(t, svc, "ann", "Home")
	noError(t, svc.Close())
	store, err := embedded.Open(cfg.Data)
	noError(t, err)
	noError(t, errors.Join(store.BeginRemoval(t.Context(), ingest.Removal{Users: []string{"ann"}, Time: time.Now()}), store.Close()))

	svc = openService(t, cfg)
	wantKnown(t, svc, "ann", nothingKnown)
	noError(t, svc.Events().PutUsers(t.Context(), []ingest.User{{ID: "ann", Attributes: map[string]string{"age": "31"}}}))
	noError(t, svc.Close())
	wantKnown(t, openService(t, cfg), "ann", "[0 31 NaN 0] 0 recent, 0 picks, 2 unseen") // It is not done twice.
}
