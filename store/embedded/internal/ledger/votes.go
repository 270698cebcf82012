package ledger

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// This file has the tables of votes, on which the series that count once a user rest.

// pagesPerUser is how many values a user's votes in a table are spread over. With more, an event
// reads and writes less of a long history. With fewer, a bulk load writes fewer keys.
const pagesPerUser = 16

// A vote is the latest of a user's events for an item, among those that a table takes.
type vote struct {
	millis   int64
	value    float64
	item     uint32
	hasValue bool
	undone   bool // the event undoes the others, so the vote counts for nothing
}

// beats reports whether v replaces another vote. Ties are settled by what the events say, so the
// order in which they arrive makes no difference.
func (v vote) beats(other vote) bool {
	switch {
	case v.millis != other.millis:
		return v.millis > other.millis
	case v.undone != other.undone:
		return v.undone
	case v.hasValue != other.hasValue:
		return v.hasValue
	}
	return v.value > other.value
}

// record returns as much of the vote's event as counting needs.
func (v vote) record(user string) record {
	return record{user: user, item: v.item, millis: v.millis, value: v.value, hasValue: v.hasValue}
}

// A table holds a vote for each user and item. Series share one if they take the same events and
// have read the log equally far.
type table struct {
	number uint32
	filter *tile.Filter // of any of its series
	next   cursor
}

// tables returns those that the plan's series rest on.
func (p *plan) tables() (all []table) {
	for _, e := range p.Entities {
		for _, s := range e.Series {
			if s.Table != 0 && !slices.ContainsFunc(all, func(t table) bool { return t.number == s.Table }) {
				all = append(all, table{s.Table, &s.Filter, s.Next})
			}
		}
	}
	return all
}

// shareTables gives a table to each series that needs one and is about to be built. It also has
// whole series share a table where theirs are sure to be equal, which is when all have seen every event.
func (p *plan) shareTables(logIsComplete bool) {
	forNew, forWhole := map[uint64]uint32{}, map[uint64]uint32{}
	for _, e := range p.Entities {
		for _, s := range e.Series {
			f := &s.Filter
			events := tile.Filter{Actions: f.Actions, UndoneBy: f.UndoneBy, Once: true, Valued: needsValue(f)}.Hash()
			switch {
			case f.Once && s.Table == 0:
				forNew[events] = cmp.Or(forNew[events], s.Number)
				s.Table = forNew[events]
			case f.Once && s.Next.whole() && logIsComplete:
				forWhole[events] = cmp.Or(forWhole[events], s.Table)
				s.Table = forWhole[events]
			}
		}
	}
}

func needsValue(f *tile.Filter) bool { return f.Valued || f.MinValue != nil }

// voteOf returns the vote that a record casts, or false if the table does not take it. An event
// below a minimum value does vote, so that a low rating replaces a high one.
func (t table) voteOf(r *record) (vote, bool) {
	f := t.filter
	v := vote{millis: r.millis, item: r.item, undone: slices.Contains(f.UndoneBy, r.action)}
	if needsValue(f) && !v.undone {
		v.value, v.hasValue = r.value, r.hasValue
	}
	takes := v.undone || (len(f.Actions) == 0 || slices.Contains(f.Actions, r.action)) && v.hasValue == needsValue(f)
	return v, takes && r.user != ""
}

// A pageKey names one stored value of a table.
type pageKey struct {
	user  string
	table uint32
	page  uint8
}

func (t table) pageOf(user string, item uint32) pageKey {
	return pageKey{user, t.number, uint8(item % pagesPerUser)}
}

func (k pageKey) append(dst []byte) []byte {
	return append(binary.BigEndian.AppendUint32(keys.Text(dst, keys.Votes, k.user), k.table), k.page)
}

func parsePageKey(key []byte) pageKey {
	return pageKey{keys.TextAt(key, 1), binary.BigEndian.Uint32(key[len(key)-5:]), key[len(key)-1]}
}

// compare orders pages as their keys sort.
func (k pageKey) compare(other pageKey) int {
	if k.user != other.user {
		return keys.CompareTexts(k.user, other.user)
	}
	return cmp.Or(cmp.Compare(k.table, other.table), cmp.Compare(k.page, other.page))
}

// A page is some of a user's votes in a table, in order of item.
type page struct {
	votes []vote
	dirty bool
}

const voteBytes = 24 // in memory

func (p *page) find(item uint32) (int, bool) {
	return slices.BinarySearchFunc(p.votes, item, func(v vote, item uint32) int { return cmp.Compare(v.item, item) })
}

// cast enters a vote, unless the page has a later one for the item. It reports whether v now
// stands, and returns the vote that has lost. If there was no contest, that is an undone one.
func (p *page) cast(v vote) (stands bool, loser vote) {
	at, found := p.find(v.item)
	switch {
	case !found:
		p.votes, loser = slices.Insert(p.votes, at, v), vote{undone: true}
	case v.beats(p.votes[at]):
		p.votes[at], loser = v, p.votes[at]
	default:
		return false, v
	}
	p.dirty = true
	return true, loser
}

// The bits below a stored vote's item.
const (
	voteHasValue = 1 << iota
	voteUndone
	voteFlagBits = iota
)

func (p *page) encode(dst []byte) []byte {
	var last vote
	for _, v := range p.votes {
		flags := bitIf(v.hasValue, voteHasValue) | bitIf(v.undone, voteUndone)
		dst = binary.AppendUvarint(dst, uint64(v.item-last.item)<<voteFlagBits|uint64(flags))
		if dst = binary.AppendVarint(dst, v.millis-last.millis); v.hasValue {
			dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.value))
		}
		last = v
	}
	return dst
}

// decode replaces p's votes with stored ones, in a store that has so many items.
func (p *page) decode(value []byte, items int) error {
	p.votes = p.votes[:0]
	in := wire.NewReader(value)
	for last := (vote{}); in.More(); {
		head := in.Uvarint()
		item := uint64(last.item) + head>>voteFlagBits
		if item >= uint64(items) {
			in.Fail()
		}
		v := vote{item: uint32(item), millis: last.millis + in.Varint(), hasValue: head&voteHasValue != 0, undone: head&voteUndone != 0}
		if v.hasValue {
			v.value = math.Float64frombits(in.Uint64())
		}
		p.votes, last = append(p.votes, v), v
	}
	if err := in.Err(); err != nil {
		return fmt.Errorf("votes of a user: %w", err)
	}
	return nil
}

// loadPages returns some pages, which it puts among the pending changes. Only the writer uses them.
func (s *state) loadPages(ctx context.Context, wanted []pageKey) ([]*page, error) {
	pages := make([]*page, len(wanted))
	var unread []int
	for i, key := range wanted {
		if pages[i] = s.pending.pages[key]; pages[i] == nil {
			key.user = strings.Clone(key.user) // The name may be part of a whole request.
			pages[i], unread = &page{}, append(unread, i)
			s.pending.pages[key] = pages[i]
			s.pending.bytes += entryOverhead + len(key.user)
		}
	}
	if len(unread) == 0 {
		return pages, nil
	}
	slices.SortFunc(unread, func(a, b int) int { return wanted[a].compare(wanted[b]) })
	return pages, s.db.Lookup(ctx, len(unread),
		func(dst []byte, i int) []byte { return wanted[unread[i]].append(dst) },
		func(i int, value []byte) error {
			p := pages[unread[i]]
			err := p.decode(value, len(s.items.dates))
			s.pending.bytes += voteBytes * cap(p.votes)
			return err
		})
}

// storePages adds the pages that have changed to a checkpoint.
func (s *state) storePages(b *kv.Batch) {
	var value []byte
	for _, key := range slices.SortedFunc(maps.Keys(s.pending.pages), pageKey.compare) {
		if p := s.pending.pages[key]; p.dirty {
			value = p.encode(value[:0])
			b.Set(key.append(b.Key), value)
		}
	}
}

// sweepVotes deletes the tables that no series rests on any more.
func (l *Ledger) sweepVotes(ctx context.Context) error {
	return l.rewrite(ctx, []byte{keys.Votes}, func(s *state, dst, key, value []byte) ([]byte, error) {
		number := parsePageKey(key).table
		for _, e := range s.Entities {
			if slices.ContainsFunc(e.Series, func(s *series) bool { return s.Table == number }) {
				return append(dst, value...), nil
			}
		}
		return dst, nil
	})
}
