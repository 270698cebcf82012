package winnow_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/winnowfeed/winnow"
)

func TestWebPagesCannotDownloadABackup(t *testing.T) {
	svc := startService(t, winnow.Config{Data: t.TempDir()})
	for _, tc := range []struct {
		name, host, site, agent, referer string
		want                             int
	}{
		{"a command", "localhost:9100", "", "curl/8", "", http.StatusOK},
		{"a page whose name resolves to loopback", "page.example:9100", "", "Mozilla/5.0", "http://page.example:9100/", http.StatusForbidden},
		{"the same, with fetch metadata", "page.example:9100", "same-origin", "Mozilla/5.0", "", http.StatusForbidden},
		{"a name that begins with localhost", "localhost.page.example", "same-origin", "Mozilla/5.0", "", http.StatusForbidden},
		{"another site", "localhost:9100", "cross-site", "Mozilla/5.0", "https://page.example/", http.StatusForbidden},
		{"another port", "localhost:9100", "same-site", "Mozilla/5.0", "http://localhost:3000/", http.StatusForbidden},
		{"another site, in an old browser", "localhost:9100", "", "Mozilla/5.0", "", http.StatusForbidden},
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+svc.AdminAddr()+"/backup", nil)
		noError(t, err)
		req.Host = tc.host // This sets only the header. The request still goes to the service.
		req.Header.Set("Sec-Fetch-Site", tc.site)
		req.Header.Set("User-Agent", tc.agent)
		req.Header.Set("Referer", tc.referer)
		resp, err := http.DefaultClient.Do(req)
		noError(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		noError(t, err)
		noError(t, resp.Body.Close())
		if resp.StatusCode != tc.want {
			t.Errorf("%s: got %s, want %d", tc.name, resp.Status, tc.want)
		}
	}
}
