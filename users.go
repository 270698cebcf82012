package winnow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/stages/factory"
)

// DeleteUsers deletes up to [ingest.MaxRemovedUsers] users from every store that the service has.
// What they added to items' counts stays. If a store cannot be reached, the others are still
// done, the error names what is left, and the call is to be repeated.
//
// With Kafka, the process that reads the topic deletes the counters, the attributes and the
// events, when it gets there.
func (s *Service) DeleteUsers(ctx context.Context, ids []string) error {
	return s.remover(s.removeEvents).RemoveUsers(ctx, ingest.Removal{Users: ids})
}

// MergeUser gives the user into the events, history, counters and sets of the user from, such as a
// visitor who has logged in, and the attributes that they lack. It fails as [Service.DeleteUsers] does.
func (s *Service) MergeUser(ctx context.Context, from, into string) error {
	merge, err := ingest.NewMerge(from, into)
	if err != nil {
		return err
	}
	if s.publisher != nil && !s.stores.cfg.sharesHistory(s.stores.opts) {
		return s.removeEvents(ctx, merge) // The history has to move together with the events.
	}
	return s.remover(s.removeEvents).RemoveUsers(ctx, merge)
}

// A userData is one kind of thing that is kept about a user, outside the event log and what
// follows from it. Both functions must be safe to repeat.
type userData struct {
	name   string // for an error that says what was not reached
	remove func(ctx context.Context, user string) error
	// merge copies it to another user, before it is removed. It is nil if a merge only removes.
	merge func(ctx context.Context, from, into string) error
}

// userData lists what a deletion or a merge has to reach, given the client of the features.
func (s *Stores) userData(features *featureclient.Client) []userData {
	return []userData{
		{"history and search documents", s.directHistory.Erase, s.copySharedHistory},
		{"family rows", features.DeleteUserFamilies, nil},
		{"their own lists", func(ctx context.Context, user string) error { return s.deleteUserLists(ctx, features, user) }, nil},
	}
}

// A removeFunc removes users from the event log and all that follows from it, or asks the
// process that has the log to.
type removeFunc func(context.Context, ingest.Removal) error

// A remover deletes or merges users in all the places that a process has.
type remover struct {
	stores       *Stores
	features     *featureclient.Client
	exposures    *exposure.Log // nil unless this process keeps one
	removeEvents removeFunc
}

func (s *Service) remover(removeEvents removeFunc) remover {
	return remover{s.stores, s.clients.Load().direct, s.exposures, removeEvents}
}

// RemoveUsers records the removal in the data folder first, so that it is finished after a crash.
// The record goes once the caller can be told how the removal ended.
func (r remover) RemoveUsers(ctx context.Context, removal ingest.Removal) error {
	if err := removal.Validate(); err != nil || len(removal.Users) == 0 {
		return err
	}
	if removal.Time.IsZero() {
		removal.Time = r.stores.now()
	}
	if err := r.stores.local.BeginRemoval(ctx, removal); err != nil {
		return err
	}
	err := r.removeEverywhere(ctx, removal)
	return errors.Join(err, r.stores.local.EndRemoval(context.WithoutCancel(ctx), removal))
}

// finishInterrupted carries out the removals that a crash cut short. One that fails is kept for
// the next start, since its caller is not there to be told.
func (r remover) finishInterrupted(ctx context.Context) error {
	unfinished, err := r.stores.local.UnfinishedRemovals(ctx)
	for _, removal := range unfinished {
		if failed := r.removeEverywhere(ctx, removal); failed != nil {
			r.stores.log.Error("cannot finish a deletion or merge of users that was interrupted", "error", failed)
		} else {
			err = errors.Join(err, r.stores.local.EndRemoval(ctx, removal))
		}
	}
	return err
}

// removeEverywhere begins with the log, so that no event can put back what the later steps remove.
func (r remover) removeEverywhere(ctx context.Context, removal ingest.Removal) error {
	var failures []error
	note := func(what string, err error) {
		if _, hasStatus := status.FromError(err); !hasStatus && !errors.Is(err, pipeline.ErrUnavailable) && !errors.Is(err, pipeline.ErrInvalid) {
			err = fmt.Errorf("%w: %w", pipeline.ErrUnavailable, err) // A remote caller hears nothing of other errors.
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("could not reach %s: %w", what, err))
		}
	}
	if r.stores.pageLog != nil {
		// Written later, the waiting pages would outlive the removal in a store that cannot tell that they are late.
		note("pages that wait to be logged", r.stores.pageLog.Flush(ctx))
	}
	if removal.Into == "" && r.stores.allRemote() {
		// Erasing from the history of that service deletes the whole user there.
		note("the service that has the stores", userData{remove: r.stores.directHistory.Erase}.removeAll(ctx, removal))
		note("exposure files", r.deleteExposures(ctx, removal.Users))
		return errors.Join(failures...)
	}
	note("events, counters, attributes, sets and recent lists", r.removeEvents(ctx, removal))
	if removal.Into != "" && len(failures) > 0 {
		return failures[0] // To go on would remove history that has not been moved.
	}
	for _, data := range r.stores.userData(r.features) {
		note(data.name, data.removeAll(ctx, removal))
	}
	if removal.Into == "" {
		note("exposure files", r.deleteExposures(ctx, removal.Users))
	} else {
		note("the record of merges", r.stores.recordMerge(ctx, removal))
	}
	return errors.Join(failures...)
}

// allRemote reports whether one other service has both the history and the features.
func (s *Stores) allRemote() bool {
	remote := s.cfg.History.Remote
	return s.sharedHistoryStore() == nil && len(remote) > 0 && slices.Equal(remote, s.cfg.FeatureStore.Remote)
}

func (d userData) removeAll(ctx context.Context, removal ingest.Removal) error {
	for _, user := range removal.Users {
		if removal.Into != "" && d.merge != nil {
			if err := d.merge(ctx, user, removal.Into); err != nil {
				return err
			}
		}
		if err := d.remove(ctx, user); err != nil {
			return err
		}
	}
	return nil
}

// copySharedHistory adds one user's history to another's. If the history is in the embedded
// store, it has moved with the events, and there is nothing left to copy.
func (s *Stores) copySharedHistory(ctx context.Context, from, into string) error {
	history, now := s.directHistory, s.now()
	whole := func(kind dedupclient.Kind) dedupclient.Window {
		return dedupclient.Window{MaxItems: dedupclient.MaxItems, MaxAge: cmp.Or(history.Retention(kind), now.Sub(time.Unix(0, 0)))}
	}
	seen, err := history.Read(ctx, dedupclient.Query{
		User: from, Now: now, Sent: whole(dedupclient.Sent), Viewed: whole(dedupclient.Viewed),
		Intrigued: whole(dedupclient.Intrigued), Ignored: whole(dedupclient.Ignored),
	})
	if err != nil {
		return err
	}
	var rows []dedupclient.Row
	for _, kind := range dedupclient.Kinds() {
		for _, row := range seen.Rows(kind) {
			row.User, row.Kind = into, kind
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return history.Append(ctx, rows)
}

// deleteUserLists deletes the lists that the config's feeds read by a name with the user's id in it.
func (s *Stores) deleteUserLists(ctx context.Context, features *featureclient.Client, user string) error {
	cfg := s.latest.Load()
	names := factory.UserLists(cfg.stages, user)
	for _, feed := range cfg.Feeds {
		names = append(names, factory.UserLists(feed.stages, user)...)
	}
	if len(names) == 0 {
		return nil
	}
	deletion := featureclient.Update{Lists: map[string][]byte{}}
	for _, name := range names {
		deletion.Lists[name] = nil
	}
	defer features.Invalidate(names...)
	return s.featureStore.WriteFeatures(ctx, deletion)
}
