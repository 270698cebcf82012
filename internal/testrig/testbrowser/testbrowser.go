// Package testbrowser opens pages in a real, headless Chromium, for tests.
package testbrowser

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// patience bounds a browser's life, since chromedp waits for a missing element forever.
const patience = 2 * time.Minute

// A Page is a tab in a browser of its own, which ends with the test.
// Its methods fail the test on an error.
type Page struct {
	t   testing.TB
	ctx context.Context
}

// Open starts WINNOW_TEST_CHROMIUM, or else the chromium on PATH, and loads url.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("WINNOW_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; install Chromium or set WINNOW_TEST_CHROMIUM, see docs/internals/testing.md", err)
	}
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path),
		chromedp.WindowSize(1200, 900),
		chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it will not start otherwise
		// The defaults add no-first-run, disable-background-networking and disable-sync.
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
	)...)
	t.Cleanup(stop)
	ctx, cancel := context.WithTimeout(ctx, patience)
	t.Cleanup(cancel)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	p := &Page{t, ctx}
	p.Do(chromedp.Navigate(url))
	return p
}

// Do runs steps in order.
func (p *Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	Get(p, chromedp.Steps(steps...))
}

// Get runs an action that has a result, such as [chromedp.Text] or [chromedp.Evaluate].
func Get[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	result, err := chromedp.Run(p.ctx, action)
	if err != nil {
		p.t.Fatalf("browser: %v", err)
	}
	return result
}

// Screenshot saves the whole page as name.png among the test's artifacts, which
// `go test -artifacts` keeps.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	png := Get(p, chromedp.FullScreenshot(100))
	if err := os.WriteFile(filepath.Join(p.t.ArtifactDir(), name+".png"), png, 0o600); err != nil {
		p.t.Fatal(err)
	}
}
