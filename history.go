package winnow

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/dedupclient/remotehistory"
	"github.com/winnowfeed/winnow/pipeline"
)

func (s *Stores) keepHistoryIn(store dedupclient.Store, defaultRateLimit int) {
	rateLimit := *cmp.Or(s.cfg.History.RateLimit, &defaultRateLimit)
	s.directHistory = dedupclient.New(storeWithCopies{store, s}, dedupclient.WithRateLimit(rateLimit))
	s.history = s.directHistory
}

// sharedHistoryStore returns the store outside this process that has the history, or nil
// if this process reaches none itself.
func (s *Stores) sharedHistoryStore() dedupclient.Store {
	if s.opts.historyStore == nil && s.scylla != nil {
		return s.scylla
	}
	return s.opts.historyStore
}

func (s *Stores) connectHistory(ctx context.Context) error {
	shared := s.sharedHistoryStore()
	if shared != nil {
		s.keepHistoryIn(shared, dedupclient.DefaultRateLimit)
	}
	if len(s.cfg.History.Remote) == 0 {
		if shared == nil {
			s.pings = append(s.pings, storePing{ping: s.local.Ping, keepsHistory: true})
		}
		return nil
	}

	credentials, err := s.cfg.historyCredentials()
	if err != nil {
		return err
	}
	remote, err := remotehistory.Dial(ctx, s.cfg.History.Remote, credentials...)
	if err != nil {
		return s.cfg.at.Key("history").Key("remote").Errorf("%w", err)
	}
	s.onClose(neverFails(remote.Close))
	if shared != nil {
		s.history = peerHistory{History: remote, direct: s.directHistory, stopping: s.stopping.Load}
		return nil
	}
	s.history, s.directHistory = remote, remote // Only the other replicas have the history.
	s.pings = append(s.pings, storePing{ping: remote.Ping, keepsHistory: true})
	return remote.Ping(ctx)
}

// A peerHistory is the history of a process that may itself be one of the replicas under
// history.remote. Such a process cannot wait for them all to start. It need not, since it
// calls them only for what must be routed to the user's replica, and does the rest itself.
type peerHistory struct {
	dedupclient.History
	direct   dedupclient.History
	stopping func() bool
}

// shouldGoDirect reports whether a call that the replicas failed is to go straight to the
// store. A process that is stopping takes no new calls, even its own, so if it is the last
// replica its remaining requests have nowhere else to go.
func (h peerHistory) shouldGoDirect(err error) bool {
	return errors.Is(err, pipeline.ErrUnavailable) && h.stopping()
}

func (h peerHistory) Begin(ctx context.Context, q dedupclient.Query) (dedupclient.Turn, error) {
	turn, err := h.History.Begin(ctx, q)
	if h.shouldGoDirect(err) {
		return h.direct.Begin(ctx, q)
	}
	return turn, err
}

func (h peerHistory) Read(ctx context.Context, q dedupclient.Query) (*dedupclient.Seen, error) {
	seen, err := h.History.Read(ctx, q)
	if h.shouldGoDirect(err) {
		return h.direct.Read(ctx, q)
	}
	return seen, err
}

func (h peerHistory) MarkSent(ctx context.Context, user string, at time.Time, ids []pipeline.ID) error {
	err := h.History.MarkSent(ctx, user, at, ids)
	if h.shouldGoDirect(err) {
		return h.direct.MarkSent(ctx, user, at, ids)
	}
	return err
}

func (h peerHistory) Retention(kind dedupclient.Kind) time.Duration { return h.direct.Retention(kind) }

func (h peerHistory) Append(ctx context.Context, rows []dedupclient.Row) error {
	return h.direct.Append(ctx, rows)
}
