package stages

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

// DropSeen excludes what the user was sent or has viewed, as far back as four
// parameters say:
//
//	sent.max_items    1000     sent.max_age    6h
//	viewed.max_items  10000    viewed.max_age  30d
//
// If the parameter seen.repeat_oldest is true, a feed that has nothing else left goes on
// with the items that were seen longest ago.
//
// With [MarkSent], it keeps the pages of one user's concurrent requests disjoint, across
// all the feeds on this history, and a slow source holds up none of the others. If history
// cannot be read the request fails; under [pipeline.Optional] it goes on, and may repeat items.
func DropSeen(history dedupclient.History) pipeline.Excluder {
	sent := newWindow(history, dedupclient.Sent, 1000, 6*time.Hour)
	viewed := newWindow(history, dedupclient.Viewed, 10_000, 30*duration.Day)
	repeat := experiment.Bool("seen.repeat_oldest", false).About("when nothing new is left, go on with what was seen longest ago")
	shared := userHistoryKey(history)
	spec := pipeline.Spec{
		Name:   "drop_seen",
		Writes: keys(shared),
		Params: params(sent.items, sent.age, viewed.items, viewed.age, repeat),
	}
	return pipeline.ExcluderFunc(spec, func(ctx context.Context, req *pipeline.Request) (pipeline.Set, error) {
		q := dedupclient.Query{User: req.User, Now: req.Now, Sent: sent.get(req), Viewed: viewed.get(req)}
		if req.DryRun { // it marks nothing, so it need not hold up real requests
			seen, err := history.Read(ctx, q)
			if err != nil {
				return nil, err
			}
			shared.Set(req, &userHistory{seen: seen})
			use(ctx, req, seen, repeat.Get(req))
			explainSeen(req, seen, sent, viewed)
			return seen, nil
		}
		q.LockLater = true // the engine locks the turn once it has chosen a page
		turn, err := history.Begin(ctx, q)
		if err != nil {
			return nil, err
		}
		req.Defer(turn.End)
		shared.Set(req, &userHistory{seen: turn.Seen(), turn: turn})
		use(ctx, req, turn.Seen(), repeat.Get(req))
		explainSeen(req, turn.Seen(), sent, viewed)
		return turn, nil
	})
}

// use charges the request for reading seen, and has its memory reused afterwards.
func use(ctx context.Context, req *pipeline.Request, seen *dedupclient.Seen, repeatOldest bool) {
	if repeatOldest {
		req.RepeatOldest(seen.LastSeen)
	}
	pipeline.CountRows(ctx, seen.RowsRead())
	req.Recycle(seen.Release)
}

// explainSeen says when the followed item was last sent and viewed.
func explainSeen(req *pipeline.Request, seen *dedupclient.Seen, sent, viewed window) {
	id, ok := req.Followed()
	if !ok {
		return
	}
	windows := []window{sent, viewed}
	req.Explain(func() (e pipeline.Evidence) {
		for _, w := range windows {
			// A view's time is known only to the minute.
			if at := lastTime(seen.Rows(w.kind), id); !at.IsZero() {
				e.Notes = append(e.Notes, fmt.Sprintf("It was last %s at %s, %s ago; %s is %s.",
					w.kind, at.UTC().Format("2006-01-02 15:04 MST"), ageText(req.Now.Sub(at)), w.age.Name(), experiment.Format(w.age.Get(req))))
			}
		}
		return e
	})
}

// lastTime returns the time of the latest row that holds an item, or the zero time.
func lastTime(rows []dedupclient.Row, id pipeline.ID) (last time.Time) {
	var ids []pipeline.ID
	for _, row := range rows {
		ids, _ = dedupclient.Decode(ids[:0], row.Items) // Each row was checked when it was read.
		if row.Time.After(last) && slices.Contains(ids, id) {
			last = row.Time
		}
	}
	return last
}

type window struct {
	kind  dedupclient.Kind
	items experiment.Param[int]
	age   experiment.Param[time.Duration]
}

func newWindow(history dedupclient.History, kind dedupclient.Kind, items int, age time.Duration) window {
	return window{
		kind,
		experiment.Int(kind.String()+".max_items", items).Between(0, dedupclient.MaxItems).
			About("how many " + kind.String() + " items are kept out of the feed"),
		experiment.Duration(kind.String()+".max_age", age).Between(0, retention(history, kind)).
			About("how long a " + kind.String() + " item is kept out of the feed"),
	}
}

// retention is the longest age that can be asked for.
func retention(history dedupclient.History, kind dedupclient.Kind) time.Duration {
	return cmp.Or(history.Retention(kind), math.MaxInt64/duration.Day*duration.Day)
}

func (w window) get(req *pipeline.Request) dedupclient.Window {
	return dedupclient.Window{MaxItems: w.items.Get(req), MaxAge: w.age.Get(req)}
}
