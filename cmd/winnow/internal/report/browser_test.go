//go:build integration

package report

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/winnowfeed/winnow/internal/testrig/testbrowser"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

func TestIntegrationPageInABrowser(t *testing.T) {
	arms := []string{"control", "<script>", "</svg><img src=x>"}
	w, _ := generated(3000, arms...)
	w.records[0].Arms[0].Forced = true
	long := strings.Repeat("long", 30)
	for i, r := range w.records {
		r.Goals = goalsOf(experiment.Goals{Raise: "like per served item", MustNotRise: []string{"mean latency in ms", "<b>" + long + " per user"}})
		r.Failed = r.Arms[0].Name == arms[2] && i%5 > 0
	}
	for i, r := range w.records { // Users who come often did so before, which narrows some intervals.
		w.do(-10, r.User, "<i>view", strconv.Itoa(i))
		if r.Failed {
			r.Items, r.RowsRead = nil, 0
		} else if i%7 == 0 {
			w.do(0, r.User, "<i>view", r.Items[0].ID).Time = r.Time
		}
	}
	report := w.report(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := report.WriteHTML(w); err != nil || r.URL.Path != "/" {
			t.Errorf("%s: %v", r.URL, err)
		}
	}))
	t.Cleanup(server.Close)

	page := testbrowser.Open(t, server.URL)
	page.Screenshot("report")
	banners := testbrowser.Get(page, chromedp.Evaluate[[]string](`[...document.querySelectorAll(".headline")].map(e => {
		const [red, green] = getComputedStyle(e).color.match(/\d+/g).map(Number)
		return (red > green ? "red " : "green ") + e.innerText
	})`))
	if len(banners) != 2 || !strings.HasPrefix(banners[0], "red "+arms[2]+" is failing") || !strings.HasPrefix(banners[1], "green <script> is better") {
		t.Errorf("the banners are %q", banners)
	}
	if got := testbrowser.Get(page, chromedp.Evaluate[string](`document.querySelector(".joined").innerText`)); got != joined(report.Experiments[0].Events) {
		t.Errorf("the page says of the events: %q", got)
	}
	shown := testbrowser.Get(page, chromedp.Evaluate[[]string](`[...document.querySelectorAll(".arm")].map(e => e.innerText)`))
	if want := []string{arms[0], arms[2], arms[1]}; !slices.Equal(shown, want) {
		t.Errorf("the arms are shown as %q, want %q", shown, want)
	}
	if n := testbrowser.Get(page, chromedp.Evaluate[int](
		`document.querySelectorAll("script, img, b, i, [src]").length + performance.getEntriesByType("resource").length`)); n != 0 {
		t.Errorf("the page has %d scripts, images or requests", n)
	}

	// An interval is drawn clear of the zero line when, and only when, it is significant.
	var want []bool
	for _, m := range slices.Concat(report.Experiments[0].Metrics, report.Experiments[0].Cost) {
		for _, e := range m.Arms {
			if e.Lift != nil {
				want = append(want, e.Significant)
			}
		}
	}
	drawn := testbrowser.Get(page, chromedp.Evaluate[[]bool](`[...document.querySelectorAll(".span")].map(e => {
		const span = e.getBBox(), zero = e.parentNode.querySelector(".zero").getBBox().x
		return span.x > zero || span.x + span.width < zero
	})`))
	if !slices.Equal(drawn, want) || !slices.Contains(want, true) || !slices.Contains(want, false) {
		t.Errorf("clear of zero: %v, want %v", drawn, want)
	}

	for _, width := range []int64{1080, 390} {
		page.Do(chromedp.EmulateViewport(width, 844))
		// Every figure is shown, and nothing reaches past the screen or out of its cell.
		if cut := testbrowser.Get(page, chromedp.Evaluate[[]string](`[...document.querySelectorAll("h2, p, li, td:not(:empty, .plot), td:has(rect, circle)")].filter(e => {
			const box = e.getBoundingClientRect()
			return box.width == 0 || box.right > document.documentElement.clientWidth || e.scrollWidth > e.clientWidth + 1
		}).map(e => e.outerHTML)`)); len(cut) > 0 {
			t.Errorf("at %d px these do not fit: %q", width, cut)
		}
	}
	page.Screenshot("report-narrow")
}
