package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/remotehistory"
	"github.com/winnowfeed/winnow/pipeline"
)

func (b *backend) keepHistoryIn(store dedupclient.Store, rateLimit int) {
	b.ownHistory = dedupclient.New(erasingPools{store, b}, dedupclient.WithRateLimit(*cmp.Or(b.cfg.History.RateLimit, &rateLimit)))
	b.History = b.ownHistory
}

func (b *backend) connectHistory(ctx context.Context) error {
	if b.scylla != nil {
		b.keepHistoryIn(b.scylla, dedupclient.DefaultRateLimit)
	}
	if len(b.cfg.History.Remote) == 0 {
		if b.scylla == nil {
			b.pings = append(b.pings, storePing{ping: b.local.Ping, keepsHistory: true})
		}
		return nil
	}
	creds, err := b.cfg.HistoryDial()
	if err != nil {
		return err
	}
	remote, err := remotehistory.Dial(ctx, b.cfg.History.Remote, creds...)
	if err != nil {
		return b.cfg.History.At.Key("remote").Errorf("%w", err)
	}
	b.closers = append(b.closers, remote.Close)
	if b.scylla == nil {
		b.History, b.ownHistory = remote, remote // the local store is not where the history is
		b.pings = append(b.pings, storePing{ping: remote.Ping, keepsHistory: true})
		return remote.Ping(ctx)
	}
	b.History = amongPeers{remote, b.ownHistory, ctx.Err}
	return nil
}

// amongPeers is the history of a process that may itself be one of the dedup
// service's replicas. It cannot wait for them to start, and need not: it asks
// them only for what needs routing.
type amongPeers struct {
	dedupclient.History
	direct   dedupclient.History
	stopping func() error // nil until the process is told to stop
}

// alone reports whether a call that the peers failed is to go straight to the store. A
// process that is stopping takes no new calls, even its own, and may be the last replica.
func (h amongPeers) alone(err error) bool {
	return errors.Is(err, pipeline.ErrUnavailable) && h.stopping() != nil
}

func (h amongPeers) Begin(ctx context.Context, q dedupclient.Query) (dedupclient.Turn, error) {
	turn, err := h.History.Begin(ctx, q)
	if h.alone(err) {
		return h.direct.Begin(ctx, q)
	}
	return turn, err
}

func (h amongPeers) Read(ctx context.Context, q dedupclient.Query) (*dedupclient.Seen, error) {
	seen, err := h.History.Read(ctx, q)
	if h.alone(err) {
		return h.direct.Read(ctx, q)
	}
	return seen, err
}

func (h amongPeers) MarkSent(ctx context.Context, user string, at time.Time, ids []pipeline.ID) error {
	err := h.History.MarkSent(ctx, user, at, ids)
	if h.alone(err) {
		return h.direct.MarkSent(ctx, user, at, ids)
	}
	return err
}

func (h amongPeers) Retention(kind dedupclient.Kind) time.Duration { return h.direct.Retention(kind) }

func (h amongPeers) Append(ctx context.Context, rows []dedupclient.Row) error {
	return h.direct.Append(ctx, rows)
}

// erasing is a history whose Erase reaches the writer's records too.
type erasing struct {
	dedupclient.History
	writer eraser // nil in a process that takes no events
}

type eraser interface {
	Erase(ctx context.Context, user string) error
}

func (h erasing) Erase(ctx context.Context, user string) error {
	if h.writer != nil {
		if err := h.writer.Erase(ctx, user); err != nil {
			return err
		}
	}
	return h.History.Erase(ctx, user)
}
