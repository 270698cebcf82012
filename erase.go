package winnow

import (
	"context"
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/stages/factory"
)

// An eraseFunc erases a user from the event log, or asks the process that has the log to.
type eraseFunc func(ctx context.Context, user string) error

// EraseUser erases for good what a user was sent and has viewed, and their records in the
// event log. Stores with no data folder reach the log through Kafka, if the config has it.
func (s *Stores) EraseUser(ctx context.Context, user string) error {
	eraseEvents, err := s.eventEraser(ctx)
	if err != nil {
		return err
	}
	return historyWithEvents{s.history, eraseEvents}.Erase(ctx, user)
}

// eventEraser returns nil if this process cannot reach the event log. It opens no writer,
// because a writer would first rebuild the store to match the config in hand.
func (s *Stores) eventEraser(ctx context.Context) (eraseFunc, error) {
	if !s.cfg.hasLocalStore() {
		if s.cfg.Kafka == nil {
			return nil, nil
		}
		publisher, err := s.newPublisher(ctx, nil)
		return publisher.Erase, err
	}
	if err := s.whyReadOnly(); err != nil {
		return nil, err
	}
	link, err := s.local.ReadLink(ctx)
	if err != nil {
		return nil, err
	}
	if link.Ledger != "" && s.cfg.Scylla == nil && s.cfg.isBuiltIn() {
		return nil, fmt.Errorf("the store in %s is copied to ScyllaDB, where the user must be erased too: give its --config", s.cfg.Data)
	}
	store, err := s.writableStore(ctx, "history")
	return func(ctx context.Context, user string) error { return ingest.Erase(ctx, store, user) }, err
}

// A historyWithEvents is a history whose Erase reaches the event log too. Otherwise a
// rebuild from the log would bring the history back.
type historyWithEvents struct {
	dedupclient.History
	eraseEvents eraseFunc // nil in a process that takes no events
}

func (h historyWithEvents) Erase(ctx context.Context, user string) error {
	if h.eraseEvents != nil {
		if err := h.eraseEvents(ctx, user); err != nil {
			return err
		}
	}
	return h.History.Erase(ctx, user)
}

// A writerWithHistory is a writer whose Erase reaches a shared history too.
type writerWithHistory struct {
	*ingest.Writer
	history dedupclient.History
}

func (w writerWithHistory) Erase(ctx context.Context, user string) error {
	return historyWithEvents{w.history, w.Writer.Erase}.Erase(ctx, user)
}

// A storeWithCopies is a history store whose erasure also reaches the copies that stages
// keep elsewhere, such as in a search engine.
type storeWithCopies struct {
	dedupclient.Store
	stores *Stores
}

func (s storeWithCopies) EraseHistory(ctx context.Context, user string) error {
	if err := s.Store.EraseHistory(ctx, user); err != nil {
		return err
	}
	cfg, env := s.stores.latest.Load(), s.stores.env(ctx)
	err := factory.EraseUser(ctx, env, cfg.stages, user)
	for _, feed := range cfg.Feeds {
		err = errors.Join(err, factory.EraseUser(ctx, env, feed.stages, user))
	}
	return err
}
