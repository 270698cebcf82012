package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
	winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"
)

// readColumn returns a feature of items as /v1/features spells it.
func readColumn(t *testing.T, srv *testproc.Server, feature string, ids ...string) string {
	t.Helper()
	var out struct{ Columns map[string]json.RawMessage }
	if err := srv.Post("/v1/features", object{"entity": "item", "ids": ids, "features": []string{feature}}, &out); err != nil {
		t.Fatal(err)
	}
	return string(out.Columns[feature])
}

func wantColumn(t *testing.T, srv *testproc.Server, feature, want string, ids ...string) {
	t.Helper()
	if got := readColumn(t, srv, feature, ids...); got != want {
		t.Errorf("%s reads %s, want %s", feature, got, want)
	}
}

// feedScores returns the score of each item on a page of up to 100.
func feedScores(t *testing.T, srv *testproc.Server) map[string]float64 {
	t.Helper()
	var page struct {
		Items []struct {
			ID    string
			Score float64
		}
	}
	if err := srv.Post("/v1/feed", object{"user": "u", "limit": 100}, &page); err != nil {
		t.Fatal(err)
	}
	scores := map[string]float64{}
	for _, item := range page.Items {
		scores[item.ID] = item.Score
	}
	return scores
}

func importItems(t *testing.T, dir, rows string) string {
	t.Helper()
	winnow.Run(t, "import", "--data", dir, "--items", writeFile(t, "items.csv", rows))
	return dir
}

func postItem(srv *testproc.Server, id string, attributes object) error {
	return srv.Post("/v1/items", object{"items": []object{{"id": id, "attributes": attributes}}}, nil)
}

func TestListsReadBackAsTextEverywhere(t *testing.T) {
	dir, exposures := importItems(t, t.TempDir(), "id,genres\n1,Noir|Comedy\n"), t.TempDir()
	proc := winnow.Start(t, `http=(\S+) grpc=(\S+) admin=(\S+)`, "serve", "--http", ":0", "--grpc", ":0", "--admin", ":0",
		"--data", dir, "--exposures", exposures, "--config", writeFile(t, "feed.yaml", `
features:
  attributes: [{name: genres, type: list}, {name: tastes, entity: user, type: list}]
  families: [{name: batch, features: [{name: related, type: list}]}]
pipeline: [popular, {stage: fetch, features: [genres, related, user.tastes]}]`))
	srv := &testproc.Server{Process: proc, API: testproc.API("http://" + proc.Match[1]), GRPC: proc.Match[2]}
	must(0, srv.Post("/v1/users", object{"users": []object{{"id": "u", "attributes": object{"tastes": "Jazz|7"}}}}, nil))
	must(0, srv.Post("/v1/families", object{"family": "batch", "rows": []object{{"id": "1", "values": object{"related": []string{"heat"}}}}}, nil))

	wantColumn(t, srv, "genres", `[["Noir","Comedy"]]`, "1")
	answer := must(winnowv1.NewFeatureServiceClient(dialGRPC(t, srv)).ReadFeatures(t.Context(),
		&winnowv1.ReadFeaturesRequest{Entity: "item", Ids: []string{"1"}, Features: []string{"genres"}}))
	if got := answer.GetColumns()[0].GetLists().GetValues(); fmt.Sprint(got) != "[Noir Comedy]" {
		t.Errorf("gRPC reads %q", got)
	}
	explained, err := http.Get("http://" + proc.Match[3] + "/explain.json?user=u")
	if err != nil {
		t.Fatal(err)
	}
	defer explained.Body.Close()
	texts := map[string][]byte{"the admin page": must(io.ReadAll(explained.Body))}
	must(srv.Feed("u", 1))
	must(0, proc.Signal(syscall.SIGTERM))
	must(0, proc.Wait())
	texts["the exposure log"] = must(os.ReadFile(must(filepath.Glob(filepath.Join(exposures, "*")))[0]))
	for place, text := range texts {
		for _, want := range []string{`"genres":["Noir","Comedy"]`, `"related":["heat"]`, `"user.tastes":["Jazz","7"]`} {
			if !strings.Contains(strings.Join(strings.Fields(string(text)), ""), want) {
				t.Errorf("%s lacks %s: %s", place, want, text)
			}
		}
	}
}

func TestAnyLetterCaseHidesAnItem(t *testing.T) {
	srv := winnow.Serve(t, "--data", importItems(t, t.TempDir(), "id,IsHidden\na,false\nb,false\n"), "--config",
		writeFile(t, "feed.yaml", `pipeline: [popular, {stage: fetch, features: ishidden}, {stage: filter, expr: 'ishidden != "true"'}]`))
	must(0, postItem(srv, "a", object{"IsHidden": true}))
	if got := fmt.Sprint(must(srv.Feed("u", 5))); got != "[b]" {
		t.Errorf("the page is %s", got)
	}
}

func TestLongIntegersStayExact(t *testing.T) {
	srv := winnow.Serve(t, "--data", importItems(t, t.TempDir(), "id,author,owner\na,1893456789012345678,12\nb,1893456789012345679,\n"))
	wantColumn(t, srv, "author", "[1893456789012345678,1893456789012345679]", "a", "b")
	must(0, postItem(srv, "b", object{"owner": 1893456789012345679, "hash": uint64(18446744073709551615)}))
	wantColumn(t, srv, "owner", "[12,1893456789012345679]", "a", "b")
	wantColumn(t, srv, "hash", `[null,"18446744073709551615"]`, "a", "b")
}

func TestStrayTextLeavesANumberANumber(t *testing.T) {
	dir := importItems(t, t.TempDir(), "id,year\na,1994\nb,2001\n")
	file := writeFile(t, "feed.yaml", "pipeline: [popular, {stage: fetch, features: year}, {stage: where, column: year, min: 1990}]")
	restart := func(srv *testproc.Server) *testproc.Server {
		srv.Kill()
		srv = winnow.Serve(t, "--data", dir, "--config", file)
		if got := fmt.Sprint(must(srv.Feed("u", 5))); got != "[a]" {
			t.Errorf("the page is %s", got)
		}
		return srv
	}
	srv := winnow.Serve(t, "--data", dir, "--config", file)
	must(0, postItem(srv, "b", object{"year": "n/a"}))
	if err := postItem(srv, "b", object{"Year": "unknown"}); !strings.Contains(fmt.Sprint(err), "the pipeline reads it as a number") {
		t.Errorf("text for a number got %v", err)
	}
	srv = restart(srv)
	wantColumn(t, srv, "year", "[1994,null]", "a", "b")

	// An import does not know the pipeline, so it keeps the text.
	srv.Kill()
	importItems(t, dir, "id,year\nb,unknown\n")
	wantColumn(t, restart(srv), "year", `["1994","unknown"]`, "a", "b")
}

func TestAFamilysFeatureIsNotTakenAsAnAttribute(t *testing.T) {
	srv := winnow.Serve(t, "--data", t.TempDir(), "--config",
		writeFile(t, "feed.yaml", "features: {families: [{name: batch, features: [{name: isNew, type: float}]}]}"))
	if err := postItem(srv, "a", object{"isnew": 1}); !strings.Contains(fmt.Sprint(err), "feature of the family batch") {
		t.Errorf("the write got %v", err)
	}
	must(0, srv.Post("/v1/families", object{"family": "batch", "rows": []object{{"id": "a", "values": object{"ISNEW": true}}}}, nil))
	wantColumn(t, srv, "isnew", "[1]", "a")
}

func TestAnAttributesValueIsOneEntityInAnyUnicodeForm(t *testing.T) {
	const composed, decomposed = "Zo\u00eb", "Zoe\u0308"
	srv := winnow.Serve(t, "--data", importItems(t, t.TempDir(), "id,author\na,"+composed+"\n"), "--config", writeFile(t, "feed.yaml", `
features:
  counters: [{name: views, entity: author}]
  families: [{name: authors, entity: author, features: [{name: fame, type: float}]}]`))
	must(0, postItem(srv, "b", object{"Author": decomposed}))
	must(0, srv.Post("/v1/events", object{"events": []object{{"user": "u", "item": "a", "action": "view"}, {"user": "u", "item": "b", "action": "view"}}}, nil))
	must(0, srv.Post("/v1/families", object{"family": "authors", "rows": []object{{"id": decomposed, "values": object{"fame": 7}}}}, nil))
	var out struct{ Columns map[string][]float64 }
	must(0, srv.Post("/v1/features", object{"entity": "author", "ids": []string{composed, decomposed}, "features": []string{"views", "fame"}}, &out))
	if got := fmt.Sprint(out.Columns); got != "map[fame:[7 7] views:[2 2]]" {
		t.Errorf("the author reads %s", got)
	}
}

func TestDeclarationsThatWouldReadNullAreRefused(t *testing.T) {
	const family = "families: [{name: f, features: [{name: x, type: float}], entity: "
	for features, want := range map[string]string{
		"counters: [{name: n, entity: user.city}]":                                                 `entity "user.city"`,
		"counters: [{name: n, entity: user+request.city}]":                                         `entity "user+request.city"`,
		"counters: [{name: n, entity: item.author}]":                                               `as "author"`,
		"counters: [{name: n, entity: City}], attributes: [{name: city, entity: user, type: int}]": "a feature of users",
		"counters: [{name: n, entity: Price}], attributes: [{name: price, type: float}]":           "must be a label",
		"counters: [{name: n, actions: [' like']}]":                                                "space",
		"counters: [{name: n, actions: []}]":                                                       "actions",
		family + "user+item}]":                                                                     "is a pair",
		family + "User}]":                                                                          `unknown entity "User"`,
		family + "user.city}]":                                                                     `entity "user.city"`,
	} {
		file := writeFile(t, "feed.yaml", "features: {"+features+"}")
		out, err := exec.CommandContext(t.Context(), string(winnow), "check", "--config", file).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v, %s; want %s", features, err, out, want)
		}
	}
	// Nested JSON gives items such names.
	winnow.Run(t, "check", "--config", writeFile(t, "feed.yaml", "features: {counters: [{name: n, entity: user.id}], attributes: [{name: user.id, type: int}]}"))
}
