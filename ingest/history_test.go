package ingest_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestSignalsFollowTheRules(t *testing.T) {
	signals := ingest.WithSignals([]string{"intrigued"}, []string{"ignored"})
	for _, name := range []string{"own", "shared"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, featureclient.Schema{})
			r.now = time.Now().Add(time.Hour) // so that no signal is from the future
			history, opts := dedupclient.New(r.store), []ingest.Option{signals, ingest.WithSimilarActions("match")}
			if name == "shared" {
				history = dedupclient.New(newRig(t, featureclient.Schema{}).store)
				opts = append(opts, ingest.WithSharedHistory(history))
			}
			r.check(r.restart(r.store, featureclient.Schema{}, opts...))
			storetest.Intent(t, history, func(ctx context.Context, events []ingest.Event) error {
				_, err := r.writer.Write(ctx, events)
				return err
			})
		})
	}
}

// poolsOf returns the pools of the items a, b and c.
func (r *rig) poolsOf(user string) (pools []string) {
	rules := dedupclient.IntentRules{Hold: day, IntriguedFor: 30 * day, IgnoredFor: 14 * day, MaxItems: 100}
	intent := must(dedupclient.ReadIntent(r.Context(), dedupclient.New(r.store), user, r.now, rules))
	for _, id := range idsOf("a", "b", "c") {
		pools = append(pools, intent.Pool(id).String())
	}
	return pools
}

func TestSignalsAreRebuiltForANewMappingButNotForTheErased(t *testing.T) {
	schema, like, pass := featureclient.DefaultSchema(), []string{"Like"}, []string{"pass"}
	r := newRig(t, schema)
	for _, user := range []string{"kept", "erased"} {
		r.write(ingest.Event{User: user, Item: "a", Action: "like"}, ingest.Event{User: user, Item: "b", Action: "PASS"}, view(user, "c", r.now))
	}
	r.check(r.writer.Erase(r.Context(), "erased"))
	history := dedupclient.New(r.store)
	r.check(history.MarkSent(r.Context(), "kept", r.now, idsOf("sent")))
	none := []string{"unseen", "unseen", "unseen"}
	for _, tc := range []struct{ intrigued, ignored, want []string }{
		{like, pass, []string{"intrigued", "ignored", "unseen"}},
		{pass, like, []string{"ignored", "intrigued", "unseen"}},
		{nil, like, []string{"ignored", "unseen", "unseen"}},
		{like, nil, []string{"intrigued", "unseen", "unseen"}},
		{nil, nil, none},
	} {
		r.check(r.restart(r.store, schema, ingest.WithSignals(tc.intrigued, tc.ignored)))
		r.equal("the pools", r.poolsOf("kept"), tc.want)
		r.equal("the erased user's pools", r.poolsOf("erased"), none)
		r.equal("viewed items", len(r.viewed("kept")), 3)
	}
	seen := must(history.Read(r.Context(), dedupclient.Query{User: "kept", Now: r.now, Sent: dedupclient.Window{MaxItems: 1, MaxAge: day}}))
	r.equal("the sent item outlived the rebuilds", seen.Contains(pipeline.IDOf("sent")), true)
}

func TestAnActionHasOneMeaning(t *testing.T) {
	r := newRig(t, featureclient.Schema{})
	if err := r.restart(r.store, featureclient.Schema{}, ingest.WithSignals([]string{"like", "Skip"}, []string{"SKIP"})); !errors.Is(err, pipeline.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

// A long history is cached, and read a few periods at a time.
func TestALongHistoryEqualsBruteForce(t *testing.T) {
	r, rng := newRig(t, featureclient.Schema{}, ingest.WithSimilarActions("none")), rand.New(rand.NewPCG(4, 0))
	history := dedupclient.New(r.store)
	var agos []time.Duration // by item
	for round := range 6 {
		var events []ingest.Event
		for range 1500 {
			ago := time.Duration(rng.Int64N(int64(40 * day))).Truncate(time.Millisecond)
			events, agos = append(events, view("u", strconv.Itoa(len(agos)), start.Add(-ago))), append(agos, ago)
		}
		if r.write(events...); round%2 == 0 {
			r.check(r.writer.Sweep(t.Context())) // which takes a checkpoint
		}
		sorted := slices.Sorted(slices.Values(agos))
		for range 6 {
			window := dedupclient.Window{MaxItems: pick(rng, 10, 1200, 10_000), MaxAge: pick(rng, day, 30*day, 50*day)}
			seen := must(history.Read(t.Context(), dedupclient.Query{User: "u", Now: start, Viewed: window}))
			oldest := min(window.MaxAge, sorted[min(window.MaxItems, len(sorted))-1])
			for item, ago := range agos {
				if seen.Contains(pipeline.ID(item)) != (ago <= oldest) {
					t.Fatalf("in round %d, with %+v, the view of %v ago is not as it should be", round, window, ago)
				}
			}
		}
	}
	r.check(r.writer.Erase(t.Context(), "u"))
	r.equal("views once erased", len(r.viewed("u")), 0)
}
