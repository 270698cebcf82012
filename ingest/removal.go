package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// MaxRemovedUsers is the most users that one call deletes.
const MaxRemovedUsers = 100

// A Removal deletes users, or merges one into another. Removing a user who is not there succeeds,
// so it is safe to repeat.
type Removal struct {
	Users []string `json:"users"`
	// Into, unless it is empty, gets the events, history, counters and sets of the one user in Users,
	// and those of their attributes that it lacks.
	Into string `json:"into,omitempty"`
	// Time is when the removal was asked for; zero is now. An event from before then that arrives
	// later goes to Into, or else counts for its item alone. A later event starts the user afresh.
	Time time.Time `json:"time"`
}

// Validate returns a [pipeline.ErrInvalid] that says why a store would refuse r, or nil.
func (r Removal) Validate() error {
	if r.Into != "" {
		if len(r.Users) != 1 {
			return fmt.Errorf("%w: a merge takes one user, not %d", pipeline.ErrInvalid, len(r.Users))
		}
		_, err := NewMerge(r.Users[0], r.Into)
		return err
	}
	if len(r.Users) > MaxRemovedUsers {
		return fmt.Errorf("%w: %d ids, over the limit of %d a call", pipeline.ErrInvalid, len(r.Users), MaxRemovedUsers)
	}
	return validate("ids", r.Users, pipeline.CheckID)
}

// NewMerge returns the removal that merges one user into another. Unlike a literal, it cannot
// turn into a deletion because the second id is missing.
func NewMerge(from, into string) (Removal, error) {
	if err := pipeline.CheckID(from); err != nil {
		return Removal{}, fmt.Errorf("%w: from %w", pipeline.ErrInvalid, err)
	}
	if err := pipeline.CheckID(into); err != nil {
		return Removal{}, fmt.Errorf("%w: into %w", pipeline.ErrInvalid, err)
	}
	if from == into {
		return Removal{}, fmt.Errorf("%w: from and into are the same user", pipeline.ErrInvalid)
	}
	return Removal{Users: []string{from}, Into: into}, nil
}

// DeleteUsers deletes users from the writer's store: their history, attributes, sets, recent lists and
// own and pair counters, and their ids in the event log. What they added to items' counts stays.
// A service has a method of the same name, which also reaches what is kept outside this store.
func (w *Writer) DeleteUsers(ctx context.Context, ids []string) error {
	return w.RemoveUsers(ctx, Removal{Users: ids})
}

// MergeUser gives one user all that the writer's store has of another, such as a visitor who has
// logged in. Where both have an attribute, that of into stands.
func (w *Writer) MergeUser(ctx context.Context, from, into string) error {
	r, err := NewMerge(from, into)
	if err != nil {
		return err
	}
	return w.RemoveUsers(ctx, r)
}

// RemoveUsers is [Writer.DeleteUsers] or [Writer.MergeUser] for the reader of a stream, which
// carries out a removal some time after it was asked for.
func (w *Writer) RemoveUsers(ctx context.Context, r Removal) error {
	if err := r.Validate(); err != nil {
		return err
	}
	// A write of attributes reads the stored ones first, so a removal must not come in between.
	if err := w.locked(ctx, func(*setup) error { return w.store.RemoveUsers(ctx, r) }); err != nil {
		return fmt.Errorf("remove users: %w", err)
	}
	return nil
}
