package stages

import (
	"context"
	"errors"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// MarkSent stores the page in the user's sent history before it is returned. It
// needs a [DropSeen] on the same history. If the write fails the request fails,
// so that no page is delivered unrecorded.
func MarkSent(history dedupclient.History) pipeline.Effect {
	turns := turnKey(history)
	return pipeline.EffectFunc(pipeline.Spec{Name: "mark_sent", Reads: keys(turns)},
		func(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, _ []pipeline.Item) error {
			if turn, ok := turns.Get(req); ok {
				if err := turn.MarkSent(ctx, b.IDs()); !errors.Is(err, dedupclient.ErrNotLocked) {
					return err
				}
			}
			// DropSeen was off, or was optional and failed. The page must still be recorded.
			return history.MarkSent(ctx, req.User, req.Now, b.IDs())
		})
}
