package embedded

import (
	"context"
	"fmt"
	"iter"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
	"github.com/winnowfeed/winnow/store/embedded/internal/ledger"
)

var _ ingest.Local = (*Store)(nil)

// Events yields the logged events in the order that they arrived, each with the time at which it
// counted. Written to another store, each counts once, and so does the original. An event of a
// user whose history was erased later comes with a made-up user.
func (s *Store) Events(ctx context.Context) iter.Seq2[ingest.Event, error] {
	return s.ledger.Events(ctx)
}

// Items yields every item, those known only from events included, in the order that the store
// heard of them.
func (s *Store) Items(ctx context.Context) iter.Seq2[ingest.Item, error] { return s.ledger.Items(ctx) }

// Users yields every user who was put, with their attributes. Format 1 kept a user's text id only with their
// events and history, so the ID is empty for one from then who has neither.
func (s *Store) Users(ctx context.Context) iter.Seq2[ingest.User, error] { return s.ledger.Users(ctx) }

// Sets yields, for each set that has members, the edit that adds them all.
func (s *Store) Sets(ctx context.Context) iter.Seq2[ingest.SetEdit, error] { return s.ledger.Sets(ctx) }

// OwnLists yields the name of each list that was put with [featureclient.Client.PutList].
func (s *Store) OwnLists(ctx context.Context) iter.Seq2[string, error] { return s.ledger.OwnLists(ctx) }

// Claim implements [ingest.Store].
func (s *Store) Claim(ctx context.Context, rules ingest.Rules) (ingest.Ledger, error) {
	return s.ledger.Claim(ctx, rules)
}

// ReadLink implements [ingest.Local].
func (s *Store) ReadLink(ctx context.Context) (link ingest.Link, err error) {
	if err := ledger.ReadJSON(ctx, s.db, keys.Link, &link); err != nil {
		return link, fmt.Errorf("link to the shared store: %w", err)
	}
	return link, nil
}

// WriteLink implements [ingest.Local].
func (s *Store) WriteLink(ctx context.Context, link ingest.Link) error {
	return s.db.Write(ctx, func(b *kv.Batch) error {
		b.Set([]byte{keys.Link}, ledger.EncodeJSON(link))
		return nil
	})
}

// MarkAllUnsent implements [ingest.Local].
func (s *Store) MarkAllUnsent(ctx context.Context) error { return s.ledger.MarkAllUnsent(ctx) }

// CopyTo implements [ingest.Local].
func (s *Store) CopyTo(ctx context.Context, send func(context.Context, featureclient.Update) error) (whole bool, err error) {
	return s.ledger.CopyTo(ctx, send)
}
