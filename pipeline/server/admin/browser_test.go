//go:build integration

package admin_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testbrowser"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
	"github.com/winnowfeed/winnow/pipeline/pipelinetest"
	"github.com/winnowfeed/winnow/pipeline/server/admin"
	"github.com/winnowfeed/winnow/stages"
)

const markup = `<img src=x onerror=alert(1)>`

type tab struct {
	*testbrowser.Page
	t *testing.T
}

// follow clicks, and waits for the page that the click leads to.
func (p tab) follow(selector string) {
	p.t.Helper()
	p.Do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.RunResponse(ctx, chromedp.Click(chromedp.CSS(selector)))
		return err
	}))
}

func (p tab) typeIn(field, text string) {
	p.t.Helper()
	p.Do(chromedp.SendKeys(chromedp.CSS("[name="+field+"]"), text))
}

func (p tab) want(selector string, want ...string) {
	p.t.Helper()
	got := testbrowser.Get(p.Page, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.value ?? e.innerText)`, selector)))
	if !slices.Equal(got, want) {
		p.t.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

func TestIntegrationInABrowser(t *testing.T) {
	w := newWorld(t)
	check(w.writer.PutItems(t.Context(), []ingest.Item{
		{ID: "1", Attributes: map[string]string{"title": markup, "x": "3"}},
		{ID: "2", Attributes: map[string]string{"title": "Second", "x": "2", "author": `"></a>` + markup}},
		{ID: markup, Attributes: map[string]string{"title": "Third", "x": "1"}},
	}))
	var runs atomic.Int64
	x := pipeline.Float("x")
	feed := must(pipeline.New("home", pipelinetest.Items("1", "2", markup), stages.Fetch(w.features, x), stages.WeightedSum(stages.Weight(x, 1)),
		pipeline.LoaderFunc(pipeline.Spec{Name: "count"}, func(context.Context, *pipeline.Request) error {
			runs.Add(1)
			return nil
		})))
	experiments := must(experiment.Parse("experiments.yaml", []byte(`
experiments: [{name: order, coverage: 0, arms: [{name: usual, weight: 0.5}, {name: reversed, weight: 0.5, params: {weight.x: -1}}]}]`), feed))
	base := serve(t, admin.New(feed, admin.Config{Features: w.features, Experiments: experiments}))
	p := tab{testbrowser.Open(t, base), t}

	// The style sheet is applied only if its digest is the one in the policy.
	if display := testbrowser.Get(p.Page, chromedp.Evaluate[string](`getComputedStyle(document.querySelector("main")).display`)); display != "grid" {
		t.Errorf("main is laid out as a %s", display)
	}
	p.typeIn("user", markup)
	p.typeIn("item", markup)
	p.typeIn("limit", "2")
	p.follow("button")
	p.Screenshot("explain")
	if from := testbrowser.Get(p.Page, chromedp.Evaluate[string](`document.referrer`)); from != base+"/" {
		t.Errorf("the form was sent with the referrer %q", from)
	}
	p.want("#user, [name=user], .question code", markup, markup, markup)
	p.want(".item .title", markup, "Second")
	p.want(".answer", "It ranked 3rd of 3, and the page ends at 2.")
	p.want("img, script")

	p.follow(".item a")
	p.want(".question .title, .answer", markup, "It is on the page, in 1st place.")
	p.typeIn("vs_arm", "order/r")
	p.follow("button")
	p.Screenshot("compare")
	p.want("#run-B .id", markup, "2")
	p.want(".change", "only A", "=", "only B", "=")
	p.want("img, script")
	if !testbrowser.Get(p.Page, chromedp.Evaluate[bool](`{
		const [a, b] = [...document.querySelectorAll(".items")].map(e => e.getBoundingClientRect()); a.top == b.top && a.right < b.left }`)) {
		t.Error("the arms are not side by side")
	}

	p.Do(chromedp.Click(chromedp.CSS("form summary")))
	p.typeIn("params", "</textarea>"+markup)
	p.follow("button")
	p.want("[name=params]", "</textarea>"+markup)
	p.want("img, script")
	if text := testbrowser.Get(p.Page, chromedp.Text(chromedp.CSS("#error"))); !strings.Contains(text, "parameter </textarea><img src: no stage has it") {
		t.Errorf("the error is %q", text)
	}

	// Another port of the same host is the same site, and another name for it is not.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><img src="%[1]s/explain?user=u"><iframe src="%[1]s/explain?user=u"></iframe>
			<form action="%[1]s/explain"><input name="user" value="u"><button>go</button></form>
			<a id="deep" href="%[1]s/explain?user=u">deep</a> <a id="front" href="%[1]s/?user=u">front</a>`, base)
	}))
	t.Cleanup(other.Close)
	before := runs.Load()
	for _, origin := range []string{other.URL, strings.Replace(other.URL, "127.0.0.1", "localhost", 1)} {
		for selector, want := range map[string]string{"button": "permission_denied", "#deep": "permission_denied", "#front": "Why does this user"} {
			p.Do(chromedp.Navigate(origin))
			testbrowser.Get(p.Page, chromedp.Evaluate[bool](
				fmt.Sprintf(`fetch(%q, {mode: "no-cors"}).then(() => true, () => true)`, base+"/explain.json?user=u"), chromedp.EvalAwaitPromise))
			p.follow(selector)
			if text := testbrowser.Get(p.Page, chromedp.Evaluate[string](`document.body.innerText`)); !strings.Contains(text, want) {
				t.Errorf("%s on %s leads to %q, want %q", selector, origin, text, want)
			}
		}
	}
	if after := runs.Load(); before != 4 || after != before {
		t.Errorf("the forms made %d runs, want 4, and other origins %d, want 0", before, after-before)
	}
}

func TestIntegrationSeveralFeedsInABrowser(t *testing.T) {
	p := tab{testbrowser.Open(t, serve(t, admin.NewLive(severalFeeds))), t}
	p.want(".feeds a", "home", "related", "rerank")
	p.want("[name=arm] option", "", "look/a", "look/b")

	p.follow(".feeds a:nth-child(2)")
	p.want("[aria-current]", "related")
	p.want("[name=arm]")
	p.typeIn("user", "u42")
	p.Do(chromedp.Click(chromedp.CSS("form summary")))
	p.typeIn("seeds", "318\n"+markup)
	p.typeIn("candidates", "7\n</textarea>")
	p.follow("button")
	p.Screenshot("feeds")
	p.want(".item .id", "318", markup)

	// Another feed is asked the same question, and an item's link stays on that feed.
	p.follow(".feeds a:nth-child(3)")
	p.want(".item .id", "7", "</textarea>")
	p.follow(".item a")
	p.want("[aria-current], .answer", "rerank", "It is on the page, in 1st place.")
	p.want("[name=seeds], [name=candidates]", "318\n"+markup, "7\n</textarea>")
	p.want("img, script")
}
