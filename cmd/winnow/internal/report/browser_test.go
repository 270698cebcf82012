//go:build integration

package report

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/winnowfeed/winnow/internal/testrig/testbrowser"
)

func TestIntegrationPageInABrowser(t *testing.T) {
	arms := []string{"control", "<script>", "</svg><img src=x>"}
	w, _ := generated(3000, arms...)
	w.records[0].Arms[0].Forced = true
	report := w.report(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := report.WriteHTML(w); err != nil || r.URL.Path != "/" {
			t.Errorf("%s: %v", r.URL, err)
		}
	}))
	t.Cleanup(server.Close)

	page := testbrowser.Open(t, server.URL)
	page.Screenshot("report")
	shown := testbrowser.Get(page, chromedp.Evaluate[[]string](`[...document.querySelectorAll(".arm")].map(e => e.innerText)`))
	if want := []string{arms[0], arms[2], arms[1]}; !slices.Equal(shown, want) {
		t.Errorf("the arms are shown as %q, want %q", shown, want)
	}
	if n := testbrowser.Get(page, chromedp.Evaluate[int](
		`document.querySelectorAll("script, img, [src]").length + performance.getEntriesByType("resource").length`)); n != 0 {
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
}
