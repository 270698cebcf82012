package ledger

import (
	"context"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// This file keeps each series that counts once a user equal to the sum of the votes in its table,
// as events come, items change their attributes, and users are deleted or merged.

// A swing is a vote that begins to count, or stops.
type swing struct {
	record
	table  uint32
	effect effect
}

// appendSwing appends the swing of a vote, unless the vote counts for nothing.
func (t table) appendSwing(dst []swing, user string, v vote, effect effect) []swing {
	if v.undone {
		return dst
	}
	return append(dst, swing{v.record(user), t.number, effect})
}

// castVotes enters records in the tables that takes picks, and returns what that changes.
func (s *state) castVotes(ctx context.Context, records []record, takes func(cursor) bool) (swings []swing, err error) {
	for _, t := range s.tables() {
		if !takes(t.next) {
			continue
		}
		votes, places := make([]vote, 0, len(records)), make([]pageKey, 0, len(records))
		for i := range records {
			if v, ok := t.voteOf(&records[i]); ok {
				votes, places = append(votes, v), append(places, t.pageOf(records[i].user, v.item))
			}
		}
		pages, err := s.loadPages(ctx, places)
		if err != nil {
			return nil, err
		}
		swings = slices.Grow(swings, len(votes))
		for i, v := range votes {
			before := cap(pages[i].votes)
			if stands, loser := pages[i].cast(v); stands {
				swings = t.appendSwing(swings, places[i].user, loser, takeBack)
				swings = t.appendSwing(swings, places[i].user, v, add)
			}
			s.pending.bytes += voteBytes * (cap(pages[i].votes) - before)
		}
	}
	return swings, nil
}

// matchingSwing appends the series that a swing changes.
func (e *entity) matchingSwing(dst []*series, w *swing) []*series {
	if w.user == "" && e.personal() {
		return dst
	}
	minute := w.minute()
	for _, s := range e.Series {
		if s.Table == w.table && w.hasValueFor(&s.Filter) && s.keeps(minute) {
			dst = append(dst, s)
		}
	}
	return dst
}

// countSwings is count for swings. It appends to changed. The caller holds the mutex.
func (s *state) countSwings(changed []pipeline.ID, e *entity, swings []swing) []pipeline.ID {
	var matched []*series
	for i := range swings {
		w := &swings[i]
		if matched = e.matchingSwing(matched[:0], w); len(matched) == 0 {
			continue
		}
		first := len(changed)
		changed = s.appendIDs(changed, e, &w.record)
		for _, id := range changed[first:] {
			s.addToRow(rowKey{e, id}, matched, &w.record, w.effect)
		}
		if e.Name == featureclient.Item {
			s.markUnscored(w.item)
		}
	}
	return changed
}

// A voter is a user, and an item that they may have a vote for.
type voter struct {
	user string
	item uint32
}

// moveVotes is the part of moveEvents for an entity's series that count once a user. The voters
// are those whom the log names. It returns the ids that have changed.
func (s *state) moveVotes(ctx context.Context, e *entity, moves map[uint32]move, voters map[voter]bool) (changed []pipeline.ID, err error) {
	if s.Trimmed != nil {
		if err := s.findTrimmedVoters(ctx, moves, voters); err != nil {
			return nil, err
		}
	}
	all := slices.Collect(maps.Keys(voters))
	var swings []swing
	for _, t := range s.tables() {
		places := make([]pageKey, len(all))
		for i, v := range all {
			places[i] = t.pageOf(v.user, v.item)
		}
		pages, err := s.loadPages(ctx, places)
		if err != nil {
			return nil, err
		}
		for i, v := range all {
			if at, found := pages[i].find(v.item); found {
				swings = t.appendSwing(swings, v.user, pages[i].votes[at], add)
			}
		}
	}
	var matched []*series
	for i := range swings {
		w := &swings[i]
		if matched = e.matchingSwing(matched[:0], w); len(matched) > 0 {
			changed = s.moveRecord(changed, e, matched, &w.record, moves[w.item])
		}
	}
	return changed, nil
}

// findTrimmedVoters adds the voters whose events have left the log. Nothing indexes their votes by
// item, so it reads them all. A trim takes a checkpoint, so they are all on disk.
func (s *state) findTrimmedVoters(ctx context.Context, moves map[uint32]move, voters map[voter]bool) error {
	var p page
	return s.db.Scan(ctx, []byte{keys.Votes}, nil, func(key, value []byte) (bool, error) {
		err := p.decode(value, len(s.items.dates))
		for _, v := range p.votes {
			if _, moved := moves[v.item]; moved {
				voters[voter{parsePageKey(key).user, v.item}] = true
			}
		}
		return true, err
	})
}

// passOnVotes gives the users' votes to the heir, and takes back those that lose to a later one.
// With no heir it takes back all, since events without a user cannot be counted once a user.
// It reports whether any count has changed. The users' own pages go with [removeVotes].
func (r *removal) passOnVotes(ctx context.Context) (bool, error) {
	var swings []swing
	for _, user := range r.users {
		for _, t := range r.tables() {
			places := make([]pageKey, 0, 2*pagesPerUser)
			for n := range uint32(pagesPerUser) {
				places = append(places, t.pageOf(user, n), t.pageOf(r.heir, n))
			}
			pages, err := r.loadPages(ctx, places)
			if err != nil {
				return false, err
			}
			for pair := range slices.Chunk(pages, 2) {
				for _, loser := range pair[0].votes {
					if r.heir != "" {
						_, loser = pair[1].cast(loser)
					}
					// The user's own rows are added to the heir's, so the heir's is the one to correct.
					swings = t.appendSwing(swings, r.heir, loser, takeBack)
				}
			}
		}
	}
	records := make([]record, len(swings))
	for i := range swings {
		records[i] = swings[i].record
	}
	if err := r.loadValues(ctx, records); err != nil {
		return false, err
	}
	r.markListsOf(records)
	for _, e := range r.Entities {
		var changed []pipeline.ID
		r.locked(func() { changed = r.countSwings(nil, e, swings) })
		r.tellClient(func(c *featureclient.Client) { c.Forget(e.Name, changed) })
	}
	return len(swings) > 0, nil
}

// removeVotes deletes a user's pages, those of tables that await a sweep included.
func (s *state) removeVotes(ctx context.Context, b *kv.Batch, user, _ string) error {
	return s.db.Scan(ctx, keys.Text(nil, keys.Votes, user), nil, func(key, _ []byte) (bool, error) {
		b.Delete(key)
		return true, nil
	})
}
