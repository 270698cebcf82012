package embedded_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

func TestAHandOverNeedsAWayToEveryPair(t *testing.T) {
	for name, c := range map[string]struct {
		oncePerUser bool
		want        error
	}{
		"votes name the item": {oncePerUser: true},
		"nothing names it":    {want: pipeline.ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			s := newUserStore(t, embedded.WithEventRetention(24*time.Hour))
			s.claim(featureclient.Schema{Counters: []featureclient.Counter{{Name: "visits", Entity: "user+item", OncePerUser: c.oncePerUser}}})
			s.write([]ingest.Event{{User: "ann", Item: "0", Action: "view", Time: now}})
			s.clock = now.Add(72 * time.Hour)
			check(t, s.writer.Sweep(t.Context())) // The event leaves the log.

			var noted bool
			_, err := s.CopyTo(t.Context(), func(_ context.Context, u featureclient.Update) error {
				noted = noted || u.Lists["#job/handover"] != nil
				return nil
			})
			check(t, err)
			if err := s.SendNotes(t.Context()); !errors.Is(err, c.want) || noted != (c.want == nil) {
				t.Errorf("got %v, want %v; the notes were sent: %t", err, c.want, noted)
			}
		})
	}
}
