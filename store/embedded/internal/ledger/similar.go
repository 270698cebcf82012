package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// foldEvery is how many meetings are appended to a stored tally, on average, before it is read
// and summarised. More would make events cheaper, and reads dearer.
const foldEvery = 200

// A similarList is a cached tally, with its entries in order. Nobody changes it once it is cached.
type similarList struct {
	tally
	entries []featureclient.Entry
	// taken is how many of the item's pending meetings it has counted.
	taken int
}

// storeMeetings adds the pending meetings to a checkpoint.
func (s *state) storeMeetings(ctx context.Context, b *kv.Batch, changes []*itemChange) error {
	folded, failures := make([][]byte, len(changes)), make([]error, len(changes)+1)
	inParallel(len(changes), func(from, to int) { failures[from] = s.fold(ctx, changes[from:to], folded[from:to]) })
	if err := errors.Join(failures...); err != nil {
		return err
	}
	var value []byte
	for i, c := range changes {
		if key := keys.Item(b.Key, keys.Similar, c.number); folded[i] != nil {
			b.Set(key, folded[i])
		} else if len(c.meetings) > 0 {
			value = appendMeetings(value[:0], c.meetings)
			b.Append(key, value)
		}
	}
	return nil
}

// fold picks the tallies that are due to be summarised, and fills in their new stored forms.
func (s *state) fold(ctx context.Context, changes []*itemChange, into [][]byte) error {
	w := borrowTallier(&s.talliers, len(s.items.dates))
	defer s.talliers.Put(w)
	var (
		t          tally
		key, value []byte
	)
	return s.db.Read(ctx, func(v kv.View) error {
		for i, c := range changes {
			// Nothing records how long a stored tail is. Folding with this chance bounds it all the same.
			if mix(s.Number<<32|uint64(c.number))%foldEvery >= uint64(len(c.meetings)) {
				continue
			}
			key = keys.Item(key[:0], keys.Similar, c.number)
			stored, err := v.Get(key)
			if err = cmp.Or(err, w.decode(&t, stored)); err != nil {
				return fmt.Errorf("similar list of item %d: %w", s.items.id(c.number), err)
			}
			w.count(&t, c.meetings)
			value = t.encode(value[:0])
			into[i] = slices.Clone(value)
		}
		return nil
	})
}

// settleCachedLists readies the cache for the pending meetings to go. The caller holds the mutex.
func (s *state) settleCachedLists() {
	for item, cached := range s.lists.entries {
		if c := s.pending.findItem(item); c != nil && cached.value.taken < len(c.meetings) {
			s.lists.remove(item)
		} else {
			cached.value.taken = 0
		}
	}
}

// A similarRead is one list on its way to a reader.
type similarRead struct {
	index int // among those asked for
	item  uint32
	// The list is one of these two, and then the meetings.
	cached *similarList
	stored []byte

	meetings   []uint32
	taken      int    // how many pending meetings that comes to
	checkpoint uint64 // that they are pending for
	cacheable  bool
}

// readSimilar passes the similar list of each item that has one to found.
func (s *state) readSimilar(ctx context.Context, items []pipeline.ID, found func(i int, entries []featureclient.Entry)) error {
	if len(items) == 0 {
		return nil
	}
	var (
		changed, missing []similarRead
		ids              []pipeline.ID
	)
	// Pending meetings and the catalogue's ids only grow, so what is there now can be used
	// after the mutex is released.
	addPending := func(r *similarRead, p *pending, from int) {
		if c := p.findItem(r.item); c != nil {
			r.meetings, r.taken = c.meetings[from:], len(c.meetings)
		}
		r.checkpoint, r.cacheable, ids = s.Number, p == s.pending, s.items.index.IDs()
	}
	s.locked(func() {
		for i, id := range items {
			item, ok := s.items.find(id)
			if !ok {
				continue
			}
			r := similarRead{index: i, item: item, cached: s.lists.get(item)}
			if r.cached == nil {
				missing = append(missing, r)
			} else if addPending(&r, s.pending, r.cached.taken); len(r.meetings) > 0 {
				changed = append(changed, r)
			} else {
				found(i, r.cached.entries)
			}
		}
	})

	if len(missing) > 0 {
		slices.SortFunc(missing, func(a, b similarRead) int { return cmp.Compare(a.item, b.item) })
		fetch := func(v kv.View) error {
			var key []byte
			for i := range missing {
				key = keys.Item(key[:0], keys.Similar, missing[i].item)
				value, err := v.Get(key)
				if err != nil {
					return err
				}
				missing[i].stored = slices.Clone(value)
			}
			return nil
		}
		err := s.read(ctx, fetch, func(p *pending) error {
			for i := range missing {
				addPending(&missing[i], p, 0)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return s.finishSimilar(append(changed, missing...), ids, found)
}

// finishSimilar counts and sorts the lists, and caches them.
func (s *state) finishSimilar(reads []similarRead, ids []pipeline.ID, found func(i int, entries []featureclient.Entry)) error {
	if len(reads) == 0 {
		return nil
	}
	w := borrowTallier(&s.talliers, len(ids))
	defer s.talliers.Put(w)
	var t tally
	for i := range reads {
		r := &reads[i]
		if r.cached != nil {
			t = tally{append(t.slots[:0], r.cached.slots...), r.cached.meetings, r.cached.tallyClock}
		} else if err := w.decode(&t, r.stored); err != nil {
			return fmt.Errorf("similar list of item %d: %w", ids[r.item], err)
		}
		w.count(&t, r.meetings)
		r.cached = &similarList{tally{slices.Clone(t.slots), t.meetings, t.tallyClock}, w.sorter.entries(&t, ids), r.taken}
		found(r.index, r.cached.entries)
	}
	s.locked(func() {
		for _, r := range reads {
			if r.cacheable && r.checkpoint == s.Number {
				s.lists.put(r.item, r.cached, entryOverhead+24*len(r.cached.slots))
			}
		}
	})
	return nil
}

// A tallySorter is the working memory for putting tallies in order.
type tallySorter struct {
	sorter idset.Sorter[pipeline.ID]
	ids    [similarLength]pipeline.ID
	counts [similarLength]float64
	order  [similarLength]int
}

// entries returns a tally as a list, given the ids of the items.
func (s *tallySorter) entries(t *tally, ids []pipeline.ID) []featureclient.Entry {
	n := len(t.slots)
	if n == 0 {
		return nil
	}
	for i, slot := range t.slots {
		s.ids[i], s.counts[i] = ids[slot.item()], float64(slot.count())
	}
	if t.fades() {
		latest := float64(t.weight(t.latest))
		for i, slot := range t.slots {
			s.counts[i] = float64(slot.weight()) / latest
		}
	}
	entries := make([]featureclient.Entry, n)
	for place, i := range s.sorter.Order(s.order[:n], s.counts[:n], s.ids[:n]) {
		entries[place] = featureclient.Entry{ID: s.ids[i], Score: s.counts[i]}
	}
	for len(entries) > 0 && entries[len(entries)-1].Score == 0 { // It has faded away.
		entries = entries[:len(entries)-1]
	}
	return entries
}
