package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

const (
	recentLength = lists.RecentLength
	pairings     = lists.Pairings
)

// A visit is an item that a user turned to, and when, in Unix milliseconds.
type visit struct {
	millis int64
	item   uint32
}

// appendVisits appends a run: its length, and then each item and its time less the one before.
func appendVisits(dst []byte, from int64, visits []visit) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(visits)))
	for _, v := range visits {
		dst, from = binary.AppendVarint(binary.AppendUvarint(dst, uint64(v.item)), v.millis-from), v.millis
	}
	return dst
}

// decodeVisits appends the visits in any number of runs, in a store that has so many items.
func decodeVisits(dst []visit, value []byte, from int64, items int) ([]visit, error) {
	in := wire.NewReader(value)
	for in.More() {
		millis, n := from, in.Count()
		dst = slices.Grow(dst, n)
		for range n {
			item := in.Index(items)
			millis += in.Varint()
			dst = append(dst, visit{millis, item})
		}
	}
	return dst, in.Err()
}

// loadRecent puts among the pending changes the recent list of each user whose list the
// records will change.
func (s *state) loadRecent(ctx context.Context, records []record) error {
	var users []string
	for i := range records {
		r := &records[i]
		if r.erased || !r.matches(&s.Similar.Filter) || len(users) > 0 && users[len(users)-1] == r.user {
			continue
		}
		if c := r.changes; c == nil && !s.pending.hasRecent(r.user) || c != nil && !c.recentLoaded {
			users = append(users, r.user)
		}
	}
	if len(users) == 0 {
		return nil
	}
	slices.SortFunc(users, keys.CompareTexts)
	users = slices.Compact(users)
	stored := make([][]visit, len(users))
	err := s.db.Lookup(ctx, len(users),
		func(dst []byte, i int) []byte { return keys.Text(dst, keys.Recent, users[i]) },
		func(i int, value []byte) (err error) {
			stored[i], err = decodeVisits(nil, value, 0, len(s.items.dates))
			return err
		})
	if err != nil {
		return fmt.Errorf("read recent lists: %w", err)
	}
	s.locked(func() {
		for i, user := range users {
			c := s.pending.user(user)
			c.recent, c.recentLoaded = stored[i], true
			s.pending.bytes += 16 * cap(c.recent)
		}
	})
	return nil
}

// covisit puts a record's item in its user's recent list. If it is new there, it meets the
// items around it. The caller holds the mutex.
func (s *state) covisit(r *record) {
	p := s.pending
	c := p.userOf(r)
	before := cap(c.recent)
	near := s.items.enter(&c.recent, visit{r.millis, r.item})
	c.recentDirty = true
	p.bytes += 16 * (cap(c.recent) - before)

	tracked := s.unsent != nil && s.Similar.Next.whole()
	if tracked {
		s.unsent.markUser(r.user)
	}
	if len(near) < 2 {
		return
	}
	if halfLife := s.Similar.Filter.HalfLife; halfLife > 0 {
		p.meetFading(visit{r.millis, r.item}, near, halfLife)
	} else {
		p.meet(r.item, near)
	}
	if tracked {
		for _, other := range near {
			s.unsent.similar.add(other.item)
		}
	}
}

// meet pairs an item both ways with the others near it.
func (p *pending) meet(item uint32, near []visit) {
	own := p.item(item)
	p.reserveMeetings(own, len(near))
	for _, other := range near {
		if other.item != item {
			own.meetings = append(own.meetings, other.item)
		}
	}
	for _, other := range near {
		if other.item != item {
			theirs := p.item(other.item)
			if len(theirs.meetings) == cap(theirs.meetings) {
				p.reserveMeetings(theirs, 1)
			}
			theirs.meetings = append(theirs.meetings, item)
		}
	}
}

// reserveMeetings makes room for n more. It doubles the slice, which append would not do for a
// long one, and so copies less.
func (p *pending) reserveMeetings(c *itemChange, n int) {
	if was := cap(c.meetings); len(c.meetings)+n > was {
		c.meetings = append(make([]uint32, 0, max(2*was, len(c.meetings)+n)), c.meetings...)
		p.bytes += 4 * (cap(c.meetings) - was)
	}
}

func (p *pending) hasRecent(user string) bool {
	return p.users[user] != nil && p.users[user].recentLoaded
}

// enter puts v in a recent list, which is latest first. If its item is new there, enter returns
// the stretch of the list around it. So going back to an item pairs nothing again, and nor does
// an event too late to be recent.
func (c *catalogue) enter(list *[]visit, v visit) (near []visit) {
	recent := *list
	for i, was := range recent {
		if was.item == v.item {
			if v.millis > was.millis {
				c.raise(recent, i, v)
			}
			return nil
		}
	}
	if len(recent) < recentLength {
		recent = append(recent, v)
		*list = recent
	} else if v.millis < recent[len(recent)-1].millis {
		return nil
	}
	at := c.raise(recent, len(recent)-1, v)
	end := min(max(at+pairings/2, pairings)+1, len(recent))
	return recent[max(end-pairings-1, 0):end]
}

// raise replaces recent[i] with v, which belongs no later, and returns its place.
func (c *catalogue) raise(recent []visit, i int, v visit) (at int) {
	for at < i && (recent[at].millis > v.millis || recent[at].millis == v.millis && c.id(recent[at].item) < c.id(v.item)) {
		at++
	}
	copy(recent[at+1:i+1], recent[at:i])
	recent[at] = v
	return at
}

// readRecent passes the recent list of each user who has one to found.
func (s *state) readRecent(ctx context.Context, users []string, found func(i int, entries []featureclient.Entry)) error {
	pass := func(i int, recent []visit) {
		if len(recent) == 0 {
			return
		}
		entries := make([]featureclient.Entry, len(recent))
		for j, v := range recent {
			entries[j] = featureclient.Entry{ID: s.items.id(v.item), Score: seconds(v.millis)}
		}
		found(i, entries)
	}
	passPending := func(i int, p *pending) bool {
		c := p.users[users[i]]
		if c == nil || !c.recentLoaded {
			return false
		}
		pass(i, c.recent)
		return true
	}
	var missing []int
	s.locked(func() {
		for i := range users {
			if !passPending(i, s.pending) {
				missing = append(missing, i)
			}
		}
	})
	if len(missing) == 0 {
		return nil
	}

	stored := make([][]byte, len(missing))
	fetch := func(v kv.View) error {
		var key []byte
		for n, i := range missing {
			key = keys.Text(key[:0], keys.Recent, users[i])
			value, err := v.Get(key)
			if err != nil {
				return err
			}
			stored[n] = slices.Clone(value)
		}
		return nil
	}
	return s.read(ctx, fetch, func(p *pending) (err error) {
		recent := make([]visit, 0, recentLength)
		for n, i := range missing {
			if passPending(i, p) {
				continue
			}
			if recent, err = decodeVisits(recent[:0], stored[n], 0, len(s.items.dates)); err != nil {
				return fmt.Errorf("recent list of user %q: %w", users[i], err)
			}
			pass(i, recent)
		}
		return nil
	})
}
