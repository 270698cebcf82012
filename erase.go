package winnow

import (
	"context"
	"errors"
	"fmt"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/stages/factory"
)

// EraseUser is [Service.DeleteUsers] for one user, in stores that no service has open. It also
// purges the files of the data folder before it returns.
func (s *Stores) EraseUser(ctx context.Context, user string) error {
	removeEvents, err := s.eventRemover(ctx)
	if err != nil {
		return err
	}
	r := remover{stores: s, features: s.directFeatures, removeEvents: removeEvents}
	if err := r.RemoveUsers(ctx, ingest.Removal{Users: []string{user}}); err != nil {
		return err
	}
	return s.local.Purge(ctx)
}

// eventRemover opens no writer, because a writer would first rebuild the store to match the
// config in hand.
func (s *Stores) eventRemover(ctx context.Context) (removeFunc, error) {
	if !s.cfg.hasLocalStore() && s.cfg.Kafka != nil {
		publisher, err := s.newPublisher(ctx, nil)
		return publisher.RemoveUsers, err
	}
	if why := s.whyReadOnly(); why != nil {
		return readOnly{why}.RemoveUsers, nil //nolint:nilerr // The rest can still be deleted.
	}
	if !s.cfg.hasLocalStore() {
		return readOnly{errors.New("there is no data folder: give the one that has the events (--data)")}.RemoveUsers, nil
	}
	link, err := s.local.ReadLink(ctx)
	if err != nil {
		return nil, err
	}
	if link.Ledger != "" && s.cfg.Scylla == nil && s.cfg.isBuiltIn() {
		return nil, fmt.Errorf("the store in %s is copied to ScyllaDB, where the user must be erased too: give its --config", s.cfg.Data)
	}
	store, err := s.writableStore(ctx, "history")
	if err != nil {
		return nil, err
	}
	return store.RemoveUsers, nil
}

// A deletingHistory is a history whose Erase deletes the whole user. Otherwise they would still
// be personalised, and a rebuild from the log would bring the history back.
type deletingHistory struct {
	dedupclient.History
	service *Service
}

func (h deletingHistory) Erase(ctx context.Context, user string) error {
	return h.service.DeleteUsers(ctx, []string{user})
}

// A topicWriter is a writer whose removals reach the service's other stores too.
type topicWriter struct {
	*ingest.Writer
	service *Service
}

func (w topicWriter) RemoveUsers(ctx context.Context, r ingest.Removal) error {
	// The topic has the removal until it is done, so it needs no other record.
	if err := r.Validate(); err != nil {
		return err
	}
	return w.service.remover(w.Writer.RemoveUsers).removeEverywhere(ctx, r)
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
