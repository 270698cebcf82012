package stages

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment"
)

const longestHold = 7 * duration.Day

// IntentKey returns the value that [Intent] sets, for a stage that reads the pools.
func IntentKey() pipeline.Value[*dedupclient.Intent] {
	return pipeline.NewValue[*dedupclient.Intent]("intent")
}

// Intent reads the user's pools, for [ByPool], while the sources work. The rules are
// those of [dedupclient.IntentRules], from four parameters:
//
//	intrigued.hold     24h     ignored.max_age   14d
//	intrigued.max_age  30d     intent.max_items  100000
//
// It hides nothing. To let seen items come back, keep [DropSeen] from hiding them:
// set viewed.max_age to 0.
func Intent(history dedupclient.History) pipeline.Loader {
	kept := min(retention(history, dedupclient.Intrigued), retention(history, dedupclient.Ignored))
	var (
		hold = experiment.Duration("intrigued.hold", 24*time.Hour).Between(0, longestHold).
			About("how long after an intrigued signal an ignored one has no effect")
		intrigued = experiment.Duration("intrigued.max_age", 30*duration.Day).Between(0, kept).
				About("how long an item stays in the intrigued pool")
		// The signal that held an ignored one off must be kept for as long as that one counts.
		ignored = experiment.Duration("ignored.max_age", 14*duration.Day).Between(0, max(0, kept-longestHold)).
			About("how long an item stays in the ignored pool")
		items = experiment.Int("intent.max_items", 100_000).Between(0, dedupclient.MaxItems).
			About("how many items with each kind of signal are read")
	)
	key := IntentKey()
	spec := pipeline.Spec{Name: "intent", Writes: keys(key), Params: params(hold, intrigued, ignored, items)}
	return pipeline.LoaderFunc(spec, func(ctx context.Context, req *pipeline.Request) error {
		intent, err := dedupclient.ReadIntent(ctx, history, req.User, req.Now, dedupclient.IntentRules{
			Hold: hold.Get(req), IntriguedFor: intrigued.Get(req), IgnoredFor: ignored.Get(req), MaxItems: items.Get(req),
		})
		if err != nil {
			return err
		}
		pipeline.CountRows(ctx, intent.RowsRead())
		key.Set(req, intent)
		return nil
	})
}
