package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// A listsBy divides a ranking into a list for each value of an attribute. The lists share the
// scores of the whole ranking, so they add nothing to what is stored. Each is put in order when it
// is first read, and follows the scores from then on.
type listsBy struct {
	// Number is in the names of the lists. None is used twice, so no reader of a shared store
	// finds a list that was left there by an earlier plan.
	Number uint32 `json:"number"`
	// Ranking is the name of the newest list or of a top list.
	Ranking string        `json:"ranking"`
	By      string        `json:"by"`
	Type    pipeline.Type `json:"type"`
	// Sent says that a shared store has been sent the list of every value.
	Sent bool `json:"sent,omitempty"`

	grouping *grouping
	whole    *ranking
	top      *top // nil if the ranking is the newest list
	parts    map[pipeline.ID]*ranking
	// heads spares a merge of many lists a visit to each one's ranking.
	heads map[pipeline.ID]listHead
	// sent has a hash of what a shared store was last sent for each value. Only the writer uses it.
	sent map[pipeline.ID]uint64
}

// A listHead is a copy of the best entries of one value, which readers share. It is dropped when
// any score of that value changes.
type listHead struct {
	entries []featureclient.Entry
	minute  int32 // in which the scores are exact
	whole   bool  // the list has no more entries
}

func (l *listsBy) key() string { return lists.ByKey(l.Ranking, l.By, l.Type) }

// wantLists adds the lists that a schema declares. They have no numbers yet.
func (p *plan) wantLists(schema featureclient.Schema) {
	rankings := map[string]string{}
	for _, c := range schema.Counters {
		if c.Ranked {
			rankings[c.Name] = lists.TopName(counterFilter(c).Hash(), tile.Length(c.Window))
		}
	}
	rankings[featureclient.NewestList] = lists.Newest
	for _, declared := range schema.Lists {
		keying, _ := schema.Keying(declared.By) // A client's schema is valid.
		for _, of := range declared.Of {
			if l := (&listsBy{Ranking: rankings[of], By: declared.By, Type: keying.Type}); p.findLists(l.key()) == nil {
				p.ListsBy = append(p.ListsBy, l)
			}
		}
	}
}

func (p *plan) findLists(key string) *listsBy {
	for _, l := range p.ListsBy {
		if l.key() == key {
			return l
		}
	}
	return nil
}

// inheritLists gives the wanted lists the numbers that they have in the old plan, or new ones.
func (p *plan) inheritLists(old *plan) {
	for _, l := range p.ListsBy {
		if was := old.findLists(l.key()); was != nil {
			l.Number, l.Sent = was.Number, was.Sent && p.serves(l)
		} else {
			p.LastSeries++
			l.Number = p.LastSeries
		}
	}
}

// serves reports whether the ranking that l divides is whole.
func (p *plan) serves(l *listsBy) bool {
	t := p.top(l.Ranking)
	return !p.FromFormat1 && (t == nil || !t.Building)
}

// describeLists returns the lists that serve, for the manifest.
func (p *plan) describeLists() map[string]uint32 {
	numbers := map[string]uint32{}
	for _, l := range p.ListsBy {
		if p.serves(l) {
			numbers[l.key()] = l.Number
		}
	}
	return numbers
}

// connectLists ties the plan's lists to their rankings and groupings. The caller holds the mutex.
func (s *state) connectLists(groupings map[string]*grouping) {
	s.groupings, s.items.newest.divided = groupings, nil
	for _, t := range s.Tops {
		t.divided = nil
	}
	for _, l := range s.ListsBy {
		l.grouping, l.sent = groupings[l.By], map[pipeline.ID]uint64{}
		l.parts, l.heads = map[pipeline.ID]*ranking{}, map[pipeline.ID]listHead{}
		if l.whole, l.top = &s.items.newest, s.top(l.Ranking); l.top != nil {
			l.whole = &l.top.ranking
		}
		l.whole.divided = append(l.whole.divided, l)
	}
}

// reorder moves an item within the lists of some values.
func (l *listsBy) reorder(c *catalogue, values []pipeline.ID, item uint32, was, score float64) {
	for _, value := range values {
		if p := l.parts[value]; p != nil && was != score {
			p.reorder(c, item, was, score)
			delete(l.heads, value)
		}
	}
}

// best returns the best n items of a value. The caller holds the mutex.
func (l *listsBy) best(c *catalogue, value pipeline.ID, n int) []ranked {
	p := l.parts[value]
	if p == nil {
		members := l.grouping.members[value]
		if members == nil {
			return nil
		}
		p = &ranking{members: members, skipZero: l.whole.skipZero}
		l.parts[value] = p
	}
	p.scores = l.whole.scores // The slice moves as the catalogue grows.
	return p.best(c, n)
}

// minute returns the minute for which the scores are wanted, or 0 if they never fade. The caller
// holds the mutex.
func (l *listsBy) minute() int64 {
	if l.top == nil || l.top.Window == 0 {
		return 0
	}
	return l.top.Minute
}

// ReadListsBy implements [featureclient.LiveStore].
func (l *Ledger) ReadListsBy(ctx context.Context, number uint32, values []pipeline.ID, minute int64, depth int) ([][]featureclient.Entry, error) {
	s := l.current.Load()
	by, err := s.listsAt(ctx, number, minute)
	if err != nil {
		return nil, err
	}
	return s.readHeads(ctx, by, values, depth)
}

// listsAt returns the lists of a number, with their ranking moved on to a minute.
func (s *state) listsAt(ctx context.Context, number uint32, minute int64) (*listsBy, error) {
	var l *listsBy
	s.locked(func() {
		if i := slices.IndexFunc(s.ListsBy, func(l *listsBy) bool { return l.Number == number && s.serves(l) }); i >= 0 {
			l = s.ListsBy[i]
		}
	})
	errDropped := func() error {
		return fmt.Errorf("%w: the store has stopped keeping these lists", featureclient.ErrNotBuilt)
	}
	if l == nil {
		return nil, errDropped()
	}
	if l.top == nil || l.top.Window == 0 {
		return l, s.settle(ctx)
	}
	t, err := s.topAt(ctx, l.Ranking, minute)
	switch {
	case err != nil:
		return nil, err
	case t == nil:
		return nil, errDropped()
	case t != l.top: // A read of the future works on a copy of the scores.
		l = &listsBy{grouping: l.grouping, whole: &t.ranking, top: t, parts: map[pipeline.ID]*ranking{}, heads: map[pipeline.ID]listHead{}}
		t.divided = []*listsBy{l}
	}
	return l, nil
}

// readHeads returns the best entries of each value's list: depth of them, or all if there are fewer.
func (s *state) readHeads(ctx context.Context, l *listsBy, values []pipeline.ID, depth int) ([][]featureclient.Entry, error) {
	const step = 128 // lists that are read under one hold of the mutex
	heads := make([][]featureclient.Entry, len(values))
	for done, lookahead := 0, depth; done < len(values); {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		end := min(done+step, len(values))
		var stale []uint32
		s.locked(func() {
			for i := done; i < end; i++ {
				var exact bool
				if heads[i], exact = l.head(&s.items, values[i], depth); !exact {
					stale = l.appendStale(stale, &s.items, values[i], lookahead)
				}
			}
		})
		if len(stale) == 0 {
			done, lookahead = end, depth
			continue
		}
		// When many items fade at once, each round looks twice as deep as the last.
		lookahead = min(2*lookahead, max(s.itemCount(), depth))
		if err := s.rescore(ctx, l.top, stale); err != nil {
			return nil, err
		}
	}
	return heads, nil
}

// head returns the best entries of a value, or false if a score among them is only a bound: see
// [top]. The caller holds the mutex.
func (l *listsBy) head(c *catalogue, value pipeline.ID, depth int) (head []featureclient.Entry, exact bool) {
	minute := int32(l.minute())
	if h, ok := l.heads[value]; ok && h.minute == minute && (h.whole || len(h.entries) >= depth) {
		return h.entries[:min(depth, len(h.entries))], true
	}
	best := l.best(c, value, depth)
	if len(best) == 0 {
		return nil, true // Any value can be asked for, so one with no items takes no memory.
	}
	if l.top != nil && l.top.Window > 0 && slices.ContainsFunc(best, l.isStale) {
		return nil, false
	}
	head = entriesOf(nil, best)
	l.heads[value] = listHead{entries: head, minute: minute, whole: len(head) < depth}
	return head, true
}

func (l *listsBy) isStale(e ranked) bool { return l.top.exactIn[e.item] != int32(l.top.Minute) }

// appendStale appends those of a value's best n items whose scores are only bounds.
func (l *listsBy) appendStale(stale []uint32, c *catalogue, value pipeline.ID, n int) []uint32 {
	for _, e := range l.best(c, value, n) {
		if l.isStale(e) {
			stale = append(stale, e.item)
		}
	}
	return stale
}
