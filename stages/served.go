package stages

import (
	"context"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// ServedPages keeps pages in a history, so that a retry gets the same page for ten minutes.
// Give it as [pipeline.Config.Pages] to a feed that has no [MarkSent], which does this by itself.
func ServedPages(history dedupclient.History) pipeline.PageStore { return servedPages{history} }

type servedPages struct{ history dedupclient.History }

func (s servedPages) Attempt(ctx context.Context, req *pipeline.Request) (*pipeline.Page, func(), error) {
	turn, err := s.history.Begin(ctx, dedupclient.Query{
		User: req.User, Now: req.Now, Request: dedupclient.KeyOf(req.Feed, req.ID), LockLater: true,
	})
	if err != nil {
		return nil, nil, err
	}
	if turn.Served() == nil {
		return nil, turn.End, nil
	}
	page := &pipeline.Page{}
	if err := page.UnmarshalBinary(turn.Served()); err != nil {
		turn.End()
		return nil, nil, err
	}
	return page, turn.End, nil
}

func (s servedPages) Store(ctx context.Context, req *pipeline.Request, page *pipeline.Page) error {
	row, err := servedRow(req, page)
	if err != nil {
		return err
	}
	return s.history.Append(ctx, []dedupclient.Row{row})
}

func servedRow(req *pipeline.Request, page *pipeline.Page) (dedupclient.Row, error) {
	encoded, err := page.MarshalBinary()
	return dedupclient.NewServedRow(req.User, dedupclient.KeyOf(req.Feed, req.ID), req.Now, encoded), err
}
