package embedded_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

func likesSchema(entities ...string) (s featureclient.Schema) {
	for _, entity := range entities {
		s.Counters = append(s.Counters, featureclient.Counter{Name: "likes", Entity: entity, Actions: []string{"like"}, UndoneBy: []string{"unlike"}})
	}
	return s
}

func (s *userStore) wantLikes(entity string, want map[string]float64) {
	s.t.Helper()
	for text, likes := range want {
		column := pipeline.Data{Name: "likes"}
		check(s.t, s.features.Read(s.t.Context(), entity, []pipeline.ID{pipeline.IDOf(text)}, s.clock, &column))
		if column.Floats[0] != likes {
			s.t.Errorf("%s %s has %v likes, want %v", entity, text, column.Floats[0], likes)
		}
	}
}

func TestVotesOutliveTheirEvents(t *testing.T) {
	s := newUserStore(t, embedded.WithEventRetention(24*time.Hour))
	s.claim(likesSchema("item", "author"))
	s.write([]ingest.Event{{User: "ann", Item: "0", Action: "like", Time: now}, {User: "bob", Item: "0", Action: "like", Time: now}})
	s.clock = now.Add(72 * time.Hour)
	check(t, s.writer.Sweep(t.Context()))

	// A counter that is built now finds an empty log, and must not share the votes of the others.
	s.claim(likesSchema("item", "author", "user"))
	check(t, s.writer.Sweep(t.Context()))
	s.wantLikes("user", map[string]float64{"ann": 0, "bob": 0})

	check(t, s.writer.PutItems(t.Context(), []ingest.Item{{ID: "0", Attributes: map[string]string{"author": "new"}}}))
	s.wantLikes("author", map[string]float64{"a0": 0, "new": 2})
	s.write([]ingest.Event{{User: "ann", Item: "0", Action: "unlike", Time: s.clock}, {User: "bob", Item: "0", Action: "like", Time: s.clock}})
	s.wantLikes("item", map[string]float64{"0": 1})
	s.wantLikes("author", map[string]float64{"a0": 0, "new": 1})
	s.wantLikes("user", map[string]float64{"ann": 0, "bob": 1})
}

// Writes, a merge, a deletion and a move race with a build of several steps. Whichever way the
// races go, the counts must come out the same.
func TestVotesChangeWhileTheyAreBuilt(t *testing.T) {
	const users = 10_000
	s := &userStore{t: t, clock: now, Store: open(t, "store", newSmallDisk(vfs.NewMem()).options()...)}
	s.claim(likesSchema("item"))
	ctx, likes := t.Context(), make([]ingest.Event, users)
	check(t, s.writer.PutItems(ctx, []ingest.Item{{ID: "0", Attributes: map[string]string{"author": "old"}}}))
	for round := range 4 {
		for i := range likes {
			likes[i] = ingest.Event{User: fmt.Sprint(i), Item: "0", Action: "like", Time: now.Add(-time.Duration(1+round) * time.Minute)}
		}
		for part := range slices.Chunk(likes, 1000) {
			s.write(part)
		}
	}

	var err error
	s.features, err = featureclient.New(s.Store, likesSchema("item", "author"))
	check(t, err)
	done := make(chan struct{})
	s.writer, err = ingest.NewWriter(ctx, s.Store, s.features, ingest.WithClock(func() time.Time { return now }), ingest.WithBackgroundBuild(0),
		ingest.WithBuildProgress(func(p ingest.BuildProgress) {
			if p.Done {
				close(done)
			}
		}))
	check(t, err)
	check(t, s.writer.MergeUser(ctx, "1", "9999"))
	check(t, s.writer.PutItems(ctx, []ingest.Item{{ID: "0", Attributes: map[string]string{"author": "new"}}}))
	check(t, s.writer.DeleteUsers(ctx, []string{"2"}))
	s.write([]ingest.Event{{User: "3", Item: "0", Action: "unlike", Time: now}})
	<-done
	for _, unliker := range []string{"3", "4"} { // By now the two counters share one table.
		s.write([]ingest.Event{{User: unliker, Item: "0", Action: "unlike", Time: now}})
		check(t, s.writer.Sweep(ctx))
	}
	s.wantLikes("item", map[string]float64{"0": users - 4})
	s.wantLikes("author", map[string]float64{"old": 0, "new": users - 4})
}
