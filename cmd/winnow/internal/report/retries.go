package report

import (
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
)

// withoutRepeatedPages removes from one user's rows the retries whose page another row has. A
// retry stays if the attempt that made its page failed, or was not logged.
func withoutRepeatedPages(rows []row) []row {
	if !slices.ContainsFunc(rows, func(r row) bool { return r.Retried }) {
		return rows
	}
	type request struct{ feed, id string }
	delivered := map[request][]time.Time{}
	for _, r := range rows {
		if key := (request{r.Feed, r.ID}); r.Action == "" && !r.Failed && !r.Retried {
			delivered[key] = append(delivered[key], r.Time)
		}
	}
	var kept []row
	for _, r := range rows {
		if key := (request{r.Feed, r.ID}); r.Retried {
			// After the window, the same id names a new page.
			if slices.ContainsFunc(delivered[key], func(at time.Time) bool { return r.Time.Sub(at).Abs() <= dedupclient.RetryWindow }) {
				continue
			}
			delivered[key] = append(delivered[key], r.Time)
		}
		kept = append(kept, r)
	}
	return kept
}
