package dedupclient

import (
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// LastSeen returns when each item was last sent or viewed. The time of a view may be
// that of a later one in the same minute.
func (s *Seen) LastSeen() map[pipeline.ID]time.Time {
	times := map[pipeline.ID]time.Time{}
	var ids []pipeline.ID
	for _, kind := range []Kind{Sent, Viewed} {
		for _, row := range s.Rows(kind) {
			ids, _ = Decode(ids[:0], row.Items) // Each row was checked when it was read.
			for _, id := range ids {
				times[id] = later(times[id], row.Time)
			}
		}
	}
	return times
}
