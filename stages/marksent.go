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
//
// If the caller gave the request an ID, the same write keeps the whole page, and a
// retry with that ID gets it again: see [pipeline.Recorder].
func MarkSent(history dedupclient.History) pipeline.Effect {
	return markSent{servedPages{history}, userHistoryKey(history)}
}

type markSent struct {
	servedPages
	userHistory pipeline.Value[*userHistory]
}

func (m markSent) Spec() pipeline.Spec {
	return pipeline.Spec{Name: "mark_sent", Reads: keys(m.userHistory)}
}

func (m markSent) Apply(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, _ []pipeline.Item) error {
	var served []dedupclient.Row
	if page := req.PageToStore(ctx); page != nil {
		row, err := servedRow(req, page)
		if err != nil {
			return err
		}
		served = append(served, row)
	}
	if h, ok := m.userHistory.Get(req); ok {
		if err := h.turn.MarkSent(ctx, b.IDs(), served...); !errors.Is(err, dedupclient.ErrNotLocked) {
			return err
		}
	}
	// DropSeen was off, or was optional and failed. The page must still be recorded.
	if served == nil {
		return m.history.MarkSent(ctx, req.User, req.Now, b.IDs())
	}
	return m.history.Append(ctx, append(served, dedupclient.NewRow(req.User, dedupclient.Sent, req.Now, b.IDs())))
}
