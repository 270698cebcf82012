package winnow_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/ingest/files"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
	"github.com/winnowfeed/winnow/stages"
)

const everySource = `
feeds:
  popular: {pipeline: [popular, top]}
  trending: {pipeline: [trending, top]}
  newest: {pipeline: [newest, top]}
  similar: {pipeline: [{stage: similar, to: seeds}, top]}
  given: {pipeline: [given]}
  known: {pipeline: [given, known]}
  pinned: {pipeline: [{stage: list, list: picks}, {stage: arrange, rules: [{rule: pin, source: list, slot: 1}]}]}
`

func mustPost(t *testing.T, svc *winnow.Service, path string, body any) {
	t.Helper()
	if status, reply, err := callHTTP("http://"+svc.HTTPAddr()+path, "", body); err != nil || status != http.StatusOK {
		t.Fatalf("%s gave %d %s, %v", path, status, reply, err)
	}
}

func TestWithheldItemsLeaveEverySource(t *testing.T) {
	ids, now := []string{"deleted", "early", "expired", "story", "plain"}, time.Now()
	nearest := winnow.Feed("nearest", func(winnow.Env) []pipeline.Stage {
		index, query := stages.NewIndex(stages.ByDot), pipeline.NewValue[[]float32]("query")
		var vectors []stages.Embedding
		for _, id := range ids {
			vectors = append(vectors, stages.Embedding{ID: id, Vector: []float32{1}})
		}
		noError(t, index.Replace(vectors))
		return []pipeline.Stage{pipelinetest.Set(query, []float32{1}), stages.Nearest(index, query)}
	})
	cfg, _ := configFile(t, everySource)
	svc := startService(t, cfg, nearest, fixedFeed("own", ids...))

	type object = map[string]any
	mustPost(t, svc, "/v1/items", object{"items": []object{
		{"id": "deleted"},
		{"id": "early", "published": now.Add(time.Hour)},
		{"id": "expired", "expires": now.Add(-time.Hour)},
		{"id": "story", "expires": now.Add(time.Hour)},
		{"id": "plain"},
	}})
	mustPost(t, svc, "/v1/items/delete", object{"ids": []string{"deleted", "never-seen"}})
	// All of these come after the deletion.
	events, picks := []ingest.Event{{User: "bo", Item: "seed", Action: "view"}}, []featureclient.Scored{}
	for _, id := range ids {
		events, picks = append(events, ingest.Event{User: "bo", Item: id, Action: "view"}), append(picks, featureclient.Scored{ID: id})
	}
	_, err := svc.Events().Write(t.Context(), events)
	noError(t, err)
	noError(t, svc.Features().PutList(t.Context(), "picks", picks))

	for _, feed := range []string{"popular", "trending", "newest", "similar", "given", "known", "pinned", "nearest", "own"} {
		for after, want := range map[time.Duration]string{0: "[plain story]", 2 * time.Hour: "[early plain]"} {
			page, err := svc.Feeds().Run(t.Context(), pipeline.Request{Feed: feed, User: "ann", Now: time.Now().Add(after), Seeds: []string{"seed"}, Candidates: ids})
			noError(t, err)
			got := slices.DeleteFunc(pipelinetest.IDs(page), func(id string) bool { return id == "seed" })
			if slices.Sort(got); fmt.Sprint(got) != want {
				t.Errorf("after %v, %s gave %v, want %s", after, feed, got, want)
			}
		}
	}

	page, err := svc.Feeds().Run(t.Context(), pipeline.Request{Feed: "known", User: "ann", Candidates: []string{"seed", "made-up", "plain"}})
	if noError(t, err); !slices.Equal(pipelinetest.IDs(page), []string{"plain"}) {
		t.Errorf("the known items are %v", pipelinetest.IDs(page))
	}
	page, err = svc.Feeds().Run(t.Context(), pipeline.Request{Feed: "given", User: "ann", Candidates: ids, Follow: "deleted"})
	if noError(t, err); !slices.ContainsFunc(page.Trail, func(s pipeline.Sighting) bool { return s.Reason == "was deleted" }) {
		t.Errorf("the trail of the deleted item is %+v", page.Trail)
	}

	// A pipeline that is built by hand gets the catalogue from its source.
	page = pipelinetest.Run(t, pipeline.Request{}, stages.List(svc.Features(), "picks"))
	if got := slices.Sorted(slices.Values(pipelinetest.IDs(page))); fmt.Sprint(got) != "[plain story]" {
		t.Errorf("a pipeline built by hand gave %v", got)
	}
}

func TestAnExportKeepsDeletionAndExpiry(t *testing.T) {
	cfg, _ := configFile(t, "data: store\npipeline: [given]")
	svc := openService(t, cfg)
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	noError(t, svc.Events().PutItems(t.Context(), []ingest.Item{
		{ID: "gone", Attributes: map[string]string{"title": "Taken down"}}, {ID: "story", Expires: expires}, {ID: "plain"},
	}))
	noError(t, svc.Events().DeleteItems(t.Context(), []string{"gone"}))
	noError(t, svc.Close())

	path := filepath.Join(t.TempDir(), "items.csv")
	_, err := winnow.Export(t.Context(), cfg, files.Outputs{Items: path})
	noError(t, err)
	text, err := os.ReadFile(path)
	noError(t, err)
	got := map[string]time.Time{}
	for item, err := range files.Items(strings.NewReader(string(text)), files.Config{}) {
		noError(t, err)
		got[item.ID] = item.Expires
	}
	if got["gone"].Year() != 1970 || !got["story"].Equal(expires) || !got["plain"].IsZero() || strings.Contains(string(text), "Taken down") {
		t.Errorf("the export is:\n%s", text)
	}
}

func TestExperimentsCannotTurnOffMandatoryStages(t *testing.T) {
	for stage, refused := range map[string]bool{
		"{stage: block, name: guard, items: [1]}":                   true,
		"{stage: block, name: guard, list: banned}":                 true,
		"{stage: known, name: guard, mandatory: true}":              true,
		"{stage: known, name: guard}":                               false,
		"{stage: block, name: guard, items: [1], mandatory: false}": false,
	} {
		cfg, path := configFile(t, "experiments: arms.yaml\npipeline: [given, "+stage+"]")
		saveFile(t, filepath.Join(filepath.Dir(path), "arms.yaml"),
			"experiments: [{name: lax, arms: [{name: a}, {name: b, params: {guard.enabled: false}}]}]")
		_, err := winnow.Check(t.Context(), cfg)
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "guard is mandatory") {
			t.Errorf("%s gave %v", stage, err)
		}
	}
}

func TestADeletedItemLeavesARetry(t *testing.T) {
	cfg, _ := configFile(t, "pipeline: [given, drop_seen, mark_sent]")
	svc := startService(t, cfg)
	ask := func() string {
		page, err := svc.Feeds().Run(t.Context(), pipeline.Request{ID: "r-1", User: "ann", Candidates: []string{"a", "b"}})
		noError(t, err)
		return fmt.Sprint(pipelinetest.IDs(page))
	}
	first := ask()

	conn, err := grpc.NewClient(svc.GRPCAddr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	defer conn.Close()
	_, err = winnowv1.NewIngestServiceClient(conn).DeleteItems(t.Context(), &winnowv1.DeleteItemsRequest{Ids: []string{"a"}})
	noError(t, err)
	if retry := ask(); first != "[a b]" || retry != "[b]" {
		t.Errorf("the page was %s, and its retry %s", first, retry)
	}
}
