package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient/pagelog"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/stages"
)

// A shop is a world with a feed that serves, and its admin page.
type shop struct {
	world
	page http.Handler
	feed pipeline.Runner
}

// newShop stocks items with the given ids and titles. Its feed offers them in that order.
func newShop(t *testing.T, idsAndTitles ...string) shop {
	w := newWorld(t)
	var ids []string
	var items []ingest.Item
	for i := 0; i < len(idsAndTitles); i += 2 {
		ids = append(ids, idsAndTitles[i])
		items = append(items, ingest.Item{ID: idsAndTitles[i], Attributes: map[string]string{"title": idsAndTitles[i+1], "x": fmt.Sprint(100 - i)}})
	}
	check(w.writer.PutItems(t.Context(), items))
	x := pipeline.Float("x")
	feed := must(pipeline.New("home", pipelinetest.Items(ids...), stages.DropSeen(w.history),
		stages.Fetch(w.features, x), stages.WeightedSum(stages.Weight(x, 0.5)), stages.MarkSent(w.history)))
	experiments := must(experiment.Parse("experiments.yaml", []byte(`
experiments: [{name: look, arms: [{name: plain, weight: 1}, {name: bold, weight: 0}]}]`), feed))
	log := pagelog.New(w.history, pagelog.Config{})
	t.Cleanup(func() { check(log.Close(context.WithoutCancel(t.Context()))) })
	page := admin.New(feed, admin.Config{Features: w.features, History: w.history, Pages: log, Experiments: experiments})
	return shop{w, page, experiment.Apply(log.Wrap(feed), experiments)}
}

type lookedUp struct {
	Pages []struct {
		Time       time.Time
		User, Feed string
		Retried    bool
		Arms       []struct{ Name string }
		Items      []struct {
			ID, Title string
			Score     float64
			Sources   []string
		}
	}
	More      bool
	Histories []struct {
		Kind  string
		More  bool
		Items []struct {
			ID, Title string
			Time      time.Time
		}
	}
	Items    []struct{ ID, Title string }
	Complete bool
	Next     int
	Notices  []struct{ Field, Problem, Near string }
}

// lookUp returns the JSON, having checked that the HTML can be drawn too.
func (s shop) lookUp(t *testing.T, path, query string) (answer lookedUp) {
	t.Helper()
	text := get(s.page, path+".json?"+query).Body
	if w := get(s.page, path+"?"+query); w.Code != http.StatusOK {
		t.Fatalf("%s?%s: %d %s %.200s", path, query, w.Code, text, w.Body)
	}
	check(json.Unmarshal(text.Bytes(), &answer))
	return answer
}

func wantText(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s is %s, want %s", what, text, want)
	}
}

func TestServedPages(t *testing.T) {
	s, before := newShop(t, "1", "One", "two", "Two", "3", "Three"), time.Now().Truncate(time.Millisecond)
	first := must(s.feed.Run(t.Context(), pipeline.Request{User: "u42", Limit: 2}))
	for range 2 {
		must(s.feed.Run(t.Context(), pipeline.Request{User: "u42", ID: "mine"}))
	}

	pages := s.lookUp(t, "/served", "request_id="+first.RequestID).Pages
	if len(pages) != 1 || pages[0].Time.Before(before) || pages[0].Time.After(time.Now()) {
		t.Fatalf("the request has the pages %+v", pages)
	}
	source := first.Items[0].Sources[0]
	wantText(t, "the page", []any{pages[0].User, pages[0].Feed, pages[0].Arms, pages[0].Items},
		fmt.Sprintf("[u42 home [{look/plain}] [{1 One 50 [%s]} {two Two 49 [%[1]s]}]]", source))
	if pages = s.lookUp(t, "/served", "request_id=mine").Pages; len(pages) != 2 || pages[0].Retried == pages[1].Retried {
		t.Errorf("a request and its retry are shown as %+v", pages)
	}
	for query, want := range map[string]string{
		"user=u42":                  "3 false []",
		"user=u42&limit=2":          "2 true []",
		"user=u42+":                 "0 false [{user unknown u42}]",
		"request_id=other":          "0 false [{request_id needs_user }]",
		"request_id=mine%0A":        "0 false [{request_id needs_user mine}]",
		"request_id=other&user=u42": "0 false [{request_id unknown }]",
	} {
		answer := s.lookUp(t, "/served", query)
		wantText(t, query, fmt.Sprint(len(answer.Pages), answer.More, answer.Notices), want)
	}
	wantText(t, "the redirect", get(s.page, "/explain.json?request_id=mine").Header().Get("Location"), "served.json?request_id=mine")
}

func TestHistoryOfAUser(t *testing.T) {
	s, viewed := newShop(t, "1", "One", "two", "Two", "3", "Three"), time.Now().Add(-48*time.Hour).Truncate(time.Minute)
	must(s.writer.Write(t.Context(), []ingest.Event{{User: "u42", Item: "3", Action: "view", Time: viewed.Add(5 * time.Second)}}))
	sent := time.Now().Truncate(time.Millisecond)
	for i := range 2 {
		must(s.feed.Run(t.Context(), pipeline.Request{User: "u42", Limit: 1, Now: sent.Add(time.Duration(i) * time.Second)}))
	}
	wantText(t, "the history", s.lookUp(t, "/history", "user=u42").Histories,
		fmt.Sprintf("[{sent false [{two Two %v} {1 One %v}]} {viewed false [{3 Three %v}]}]", sent.Add(time.Second).UTC(), sent.UTC(), viewed.UTC()))
	if latest := s.lookUp(t, "/history", "user=u42&limit=1").Histories; !latest[0].More || len(latest[0].Items) != 1 || latest[1].More {
		t.Errorf("with a limit of 1 the history is %v", latest)
	}
}

func TestUnknownIDsAreSaidToBeSo(t *testing.T) {
	s := newShop(t, "1", "One")
	check(s.writer.PutItems(t.Context(), []ingest.Item{{ID: "priced", Attributes: map[string]string{"price": "0"}}}))
	check(s.writer.PutUsers(t.Context(), []ingest.User{{ID: "profiled", Attributes: map[string]string{"age": "30"}}}))
	must(s.writer.Write(t.Context(), []ingest.Event{
		{User: "u42", Item: "seen", Action: "view", Time: time.Now().Add(-1000 * 24 * time.Hour)}, {User: "padded ", Item: "seen", Action: "view"},
	}))
	check(s.history.MarkSent(t.Context(), "reader", time.Now(), []pipeline.ID{5}))
	for _, c := range []struct{ user, item, want string }{
		{"u42", "1", "[]"},
		{"reader", "seen", "[]"},
		{"profiled", "priced", "[]"},
		{"u43", "2", "[{user unknown } {item unknown }]"},
		{"u42 ", " 1", "[{user unknown u42} {item unknown 1}]"},
		{"\ufeffu42\u00a0", "seen\t", "[{user unknown u42} {item unknown seen}]"},
		{"U42", `"priced"`, "[{user unknown u42} {item unknown priced}]"},
		{"padded ", "", "[{user stray }]"},
		{" ", "", "[{user unknown }]"},
	} {
		query := url.Values{"user": {c.user}, "item": {c.item}}.Encode()
		wantText(t, query, s.lookUp(t, "/explain", query).Notices, c.want)
	}
	if html := get(s.page, "/explain?user=+a++b+c%E2%80%8B").Body.String(); !strings.Contains(html, `id="user">␣a␣␣b c‹U&#43;200B›<`) {
		t.Error("the heading hides the stray characters")
	}
	// With no store to ask, nobody is called unknown.
	bare := shop{page: pageOf(pipelinetest.Items("1"))}
	wantText(t, "a bare page's notices", bare.lookUp(t, "/explain", "user=u42+&item=2").Notices, "[{user stray u42}]")
}

func TestItemsByTitle(t *testing.T) {
	s := newShop(t, "1", "Amélie", "k", "Schindler’s List", "3", "The list of Amelie's friends")
	for title, want := range map[string]string{"  AMELIE ": "2 true", "list schindler's": "1 true", "amélie zzz": "0 true"} {
		found := s.lookUp(t, "/items", "title="+url.QueryEscape(title))
		wantText(t, title, fmt.Sprint(len(found.Items), found.Complete), want)
	}
	wantText(t, "the match", s.lookUp(t, "/items", "title=schindler").Items, "[{k Schindler’s List}]")

	// There are more items than the list of the newest holds, and more matches than one answer does.
	items := make([]ingest.Item, 3000)
	for i := range items {
		items[i] = ingest.Item{ID: fmt.Sprint("v", i), Attributes: map[string]string{"title": fmt.Sprintf("Video (%d)", i%25)}}
	}
	check(s.writer.PutItems(t.Context(), items))
	matches, searches := map[string]int{}, 0
	for found := (lookedUp{}); searches == 0 || found.Next > 0; searches++ {
		found = s.lookUp(t, "/items", fmt.Sprint("title=(7)&skip=", found.Next))
		for _, it := range found.Items {
			matches[it.ID]++
		}
		if found.Complete != (found.Next == 0) {
			t.Errorf("complete is %v, and next %d", found.Complete, found.Next)
		}
	}
	for i := 7; i < len(items); i += 25 {
		wantText(t, "the times that "+items[i].ID+" was found", matches[items[i].ID], "1")
	}
	wantText(t, "the matches and the searches", []int{len(matches), searches}, "[120 3]")
}

func TestBadLookups(t *testing.T) {
	s := newShop(t, "1", "One")
	for target, want := range map[string]string{
		"/served.json":                  "request_id or user is missing",
		"/served.json?user=u&limit=201": "from 1 to 200",
		"/served.json?usr=u":            "there are feed, user, request_id, limit",
		"/history.json?user=%FF":        "not valid UTF-8",
		"/history?user=u&user=v":        "given 2 times",
		"/items.json?title=+":           "title is missing",
		"/items?title=a&skip=-1":        "must be a whole number",
	} {
		if w := get(s.page, target); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: %d %.200s, want 400 and %q", target, w.Code, w.Body, want)
		}
	}
	for _, target := range []string{"/served?user=u", "/history?user=u", "/items?title=a"} {
		if w := get(pageOf(pipelinetest.Items("1")), target); w.Code != http.StatusBadRequest {
			t.Errorf("%s with no stores: %d", target, w.Code)
		}
	}
}
