//go:build integration

package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/testrig/testbrowser"
	"github.com/winnowfeed/winnow/pipeline"
)

// lookAt saves the page at 390 px and wide. It checks that nothing sticks out sideways, and that
// no text from a user has become an element.
func (p tab) lookAt(name string) {
	p.t.Helper()
	for _, width := range []int64{390, 1200} {
		p.Do(chromedp.EmulateViewport(width, 700))
		p.Screenshot(fmt.Sprint(name, "-", width))
		if over := testbrowser.Get(p.Page, chromedp.Evaluate[int](`document.documentElement.scrollWidth - innerWidth`)); over > 0 {
			p.t.Errorf("at %d px, %s is %d px too wide", width, name, over)
		}
	}
	p.want("img, script")
}

func (p tab) wantNotice(want string) {
	p.t.Helper()
	if text := testbrowser.Get(p.Page, chromedp.Text(chromedp.CSS(".notice"))); !strings.Contains(text, want) {
		p.t.Errorf("the notice is %q, want %q in it", text, want)
	}
}

func TestIntegrationLookupsInABrowser(t *testing.T) {
	const (
		user    = `"><b>u42`
		request = `7d1c&user=x` + markup
		uuid    = "0b9f6c1e-7a52-4c0d-9a57-3f1d2e8b6a40"
		long    = "Dr. Strangelove or: How I Learned to Stop Worrying and Love the Bomb"
	)
	stock := []string{uuid, long, markup, markup, "3", "Amélie"}
	for i := range 60 {
		stock = append(stock, fmt.Sprint(100+i), fmt.Sprint("Episode ", i))
	}
	s := newShop(t, stock...)
	must(s.writer.Write(t.Context(), []ingest.Event{{User: user, Item: "159", Action: "view", Time: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)}}))
	first := must(s.feed.Run(t.Context(), pipeline.Request{User: user, ID: request, Limit: 3, Now: time.Now().Add(-time.Minute)}))
	must(s.feed.Run(t.Context(), pipeline.Request{User: user, Limit: 1}))
	base := serve(t, s.page)
	p := tab{testbrowser.Open(t, base), t}

	// A request id leads to its page.
	p.follow(".tabs a:nth-child(2)")
	p.typeIn("request_id", request)
	p.follow("button")
	p.lookAt("served")
	p.want(".served-feed, .arm, .served-user, .request", "home", "look/plain", user, request)
	p.want(".served .title", long, markup, "Amélie")
	source := first.Items[0].Sources[0]
	p.want("td.from, td.end", source, "50", source, "49", source, "48")

	// Its user leads to their history, and to all their pages.
	p.follow(".whose a")
	p.lookAt("history")
	p.want("#sent tbody tr:first-child .title, #viewed .title, #viewed time", "Episode 0", "Episode 59", "2026-03-04 05:06")
	p.follow(".tabs a:nth-child(2)")
	p.lookAt("pages-of-user")
	p.want(".served summary small", "items: 1", "items: 3")

	// A title leads to an item, and that to why it is not on the user's page.
	p.follow(".tabs a:nth-child(4)")
	p.typeIn("title", "episode")
	p.follow("button")
	p.lookAt("cut-short")
	p.wantNotice("cut short")
	p.follow("#cut a")
	p.want("#cut")
	p.Do(chromedp.Navigate(base + "/explain?user=%22%3E%3Cb%3Eu42&item=onerror"))
	p.wantNotice("The item “onerror” is unknown")
	p.follow(".notice a")
	p.want("#found .title, #found .id", markup, markup)
	p.follow("#found a")
	p.want(".question code", markup)
	p.want(".notice")

	// A trailing space can be seen, and the user who was meant is one click away.
	p.Do(chromedp.Navigate(base))
	p.typeIn("user", user+" ")
	p.typeIn("limit", "2")
	p.follow("button")
	p.lookAt("unknown-user")
	p.want("#user", user+"␣")
	p.wantNotice("The user “" + user + "␣” is unknown")
	p.follow(".near")
	p.want("#user, .notice", user)

	// Once the user is deleted, the request id leads nowhere and does not name them.
	check(s.writer.DeleteUsers(t.Context(), []string{user}))
	p.follow(".tabs a:nth-child(2)")
	p.want(".served")
	p.Do(chromedp.Navigate(base + "/served"))
	p.typeIn("request_id", request)
	p.follow("button")
	p.lookAt("needs-user")
	p.wantNotice("Give its user too")
	if text := testbrowser.Get(p.Page, chromedp.Text(chromedp.CSS("body"))); strings.Contains(text, "u42") {
		t.Errorf("the page names the deleted user: %s", text)
	}
}
