package featureclient

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// maxListValues is the most values whose lists [Client.ListBy] merges in one call.
const maxListValues = MaxSetSize

// ErrListCut ends a list by attribute that goes further than a shared store keeps it.
var ErrListCut = fmt.Errorf("a shared store keeps only the best %d items of each value of an attribute", ranking.ByLength)

// AttributeLists has the store keep rankings for each value of an item attribute, such as the
// trending items of each language. An item with a list of values is in the rankings of each.
type AttributeLists struct {
	// By is the attribute. It is a label, an int or a list, and a label unless it is declared.
	By string
	// Of names the rankings: [NewestList], or ranked counters. With none, it is all of those.
	Of []string
}

// filledLists returns a copy of the schema's lists, with their rankings spelt out.
func (s Schema) filledLists() []AttributeLists {
	lists := slices.Clone(s.Lists)
	for i := range lists {
		if lists[i].Of = slices.Clone(lists[i].Of); len(lists[i].Of) == 0 {
			lists[i].Of = s.rankings()
		}
	}
	return lists
}

// rankings returns the names that [AttributeLists.Of] may hold.
func (s Schema) rankings() []string {
	names := []string{NewestList}
	for _, c := range s.Counters {
		if c.Ranked {
			names = append(names, c.Name)
		}
	}
	return names
}

func (s Schema) checkLists() error {
	for _, lists := range s.Lists {
		if lists.By == "" {
			return errors.New("lists need by, the item attribute that divides them")
		}
		if k, err := s.keying(lists.By); err != nil || k.Paired || k.Type == 0 {
			return fmt.Errorf("lists by %q: it must be an item attribute that is a label, an int or a list", lists.By)
		}
		if err := s.checkEntity(lists.By); err != nil {
			return fmt.Errorf("lists by %q: %w", lists.By, err)
		}
		for _, name := range lists.Of {
			if !slices.Contains(s.rankings(), name) {
				return fmt.Errorf("lists by %q: %q is neither newest nor a ranked counter (known: %s)", lists.By, name, enumerate(s.rankings()))
			}
		}
	}
	return nil
}

// A listChoice is a ranking and an attribute, by their names in the schema.
type listChoice struct{ of, by string }

// manifestKeys returns what the manifest calls each of the lists that the schema declares.
func (c *Client) manifestKeys() map[listChoice]string {
	keys := map[listChoice]string{}
	for _, lists := range c.schema.Lists {
		keying, _ := c.schema.keying(lists.By) // A client's schema is valid.
		for _, of := range lists.Of {
			stored := ranking.Newest
			if of != NewestList {
				stored = c.counters[feature{Item, of}].top
			}
			keys[listChoice{of, lists.By}] = ranking.ByKey(stored, lists.By, keying.Type)
		}
	}
	return keys
}

// CheckListBy returns a [pipeline.ErrInvalid] unless the schema has lists of a ranking by an attribute.
func (c *Client) CheckListBy(of, by string) error {
	if c.listKeys[listChoice{of, by}] == "" {
		return fmt.Errorf("%w: the features have no lists of %q by %q: add {by: %[3]s, of: [%[2]s]} to their lists", pipeline.ErrInvalid, of, by)
	}
	return nil
}

// ListBy returns the items whose attribute by has any of the values, best first in the ranking
// of, as of at. A value is the [pipeline.IDOf] its text. See [AttributeLists].
//
// The sequence reads only as far as it is walked, and may be walked once. It ends after an
// error. On a shared store that is [ErrListCut], when it passes the 4,096th item of one value.
func (c *Client) ListBy(ctx context.Context, of, by string, values []pipeline.ID, at time.Time) (iter.Seq2[Entry, error], error) {
	if err := c.CheckListBy(of, by); err != nil {
		return nil, err
	}
	if len(values) > maxListValues {
		return nil, fmt.Errorf("%w: %d values of %q, over the limit of %d", pipeline.ErrInvalid, len(values), by, maxListValues)
	}
	m, err := c.describe(ctx)
	if err != nil {
		return nil, err
	}
	number, built := m.ListsBy[c.listKeys[listChoice{of, by}]]
	if built && of != NewestList {
		built = c.built(m, Item, c.counters[feature{Item, of}], tile.Minute(at))
	}
	if !built {
		return nil, fmt.Errorf("%w: the store has no lists of %q by %q: an ingest.Writer with this schema builds them", ErrNotBuilt, of, by)
	}

	var merger *listMerger
	if c.live != nil {
		merger, err = c.liveListsBy(ctx, number, values, tile.Minute(at))
	} else {
		merger, err = c.storedListsBy(ctx, number, of, values, at)
	}
	if err != nil {
		return nil, fmt.Errorf("read the lists of %q by %q: %w", of, by, err)
	}
	if of == NewestList || c.counters[feature{Item, of}].halfLife == 0 {
		return merger.walk, nil
	}
	halfLife, now := c.counters[feature{Item, of}].halfLife, tile.Minute(at)
	return func(yield func(Entry, error) bool) {
		merger.walk(func(e Entry, err error) bool {
			if err == nil {
				e.Score = halfLife.ValueOfRank(e.Score, now)
			}
			return yield(e, err)
		})
	}, nil
}

// liveListsBy reads the head of each list, and more of one whenever the merge uses it up.
func (c *Client) liveListsBy(ctx context.Context, number uint32, values []pipeline.ID, minute int64) (*listMerger, error) {
	const firstEntries, leastDepth, growth = 256, 32, 2
	firstDepth := max(firstEntries/max(len(values), 1), leastDepth)
	lists, err := c.live.ReadListsBy(ctx, number, values, minute, firstDepth)
	if err != nil {
		return nil, err
	}
	pipeline.CountRows(ctx, len(values))
	depths := map[int]int{} // of the lists that were read again
	return &listMerger{lists: lists, longer: func(i int) ([]Entry, error) {
		depth := max(depths[i], firstDepth)
		if len(lists[i]) < depth {
			return nil, nil
		}
		depths[i] = growth * depth
		longer, err := c.live.ReadListsBy(ctx, number, values[i:i+1], minute, depths[i])
		if err != nil {
			return nil, err
		}
		return longer[0], nil
	}}, nil
}

// storedListsBy reads whole lists through the cache.
func (c *Client) storedListsBy(ctx context.Context, number uint32, of string, values []pipeline.ID, at time.Time) (*listMerger, error) {
	names, stored := make([]string, len(values)), make([]*cachedList, len(values))
	for i, value := range values {
		names[i] = ranking.ByName(number, value)
	}
	if err := c.load(ctx, names, stored); err != nil {
		return nil, err
	}
	lists := make([][]Entry, len(values))
	for i, l := range stored {
		lists[i] = l.Entries
	}
	if of != NewestList {
		if err := c.rescore(ctx, of, stored, at, lists); err != nil {
			return nil, err
		}
	}
	return &listMerger{lists: lists, longer: func(i int) ([]Entry, error) {
		if len(stored[i].Entries) == ranking.ByLength {
			return nil, ErrListCut
		}
		return nil, nil
	}}, nil
}

// A listMerger merges the heads of lists that are each in order.
type listMerger struct {
	lists [][]Entry
	// longer returns a longer head of a list that is used up, or nil if the list has ended.
	longer func(list int) ([]Entry, error)
}

// A listCursor is the next entry of one list. It holds a copy, so that the heap is compact.
type listCursor struct {
	Entry
	list, position int32
}

func (m *listMerger) walk(yield func(Entry, error) bool) {
	heap := make([]listCursor, 0, len(m.lists))
	for i, list := range m.lists {
		if len(list) > 0 {
			heap = append(heap, listCursor{Entry: list[0], list: int32(i)})
		}
	}
	for i := len(heap)/2 - 1; i >= 0; i-- {
		sinkCursor(heap, i)
	}
	var last Entry
	for first := true; len(heap) > 0; first = false {
		// An item with several of the values comes from each of their lists in a row.
		if e := heap[0].Entry; (first || e.ID != last.ID) && !yield(e, nil) {
			return
		}
		last = heap[0].Entry
		more, err := m.advance(&heap[0])
		if err != nil {
			yield(Entry{}, err)
			return
		}
		if !more {
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		sinkCursor(heap, 0)
	}
}

// advance moves a cursor to the next entry of its list, and reports whether there is one.
func (m *listMerger) advance(c *listCursor) (bool, error) {
	next := int(c.position) + 1
	for next == len(m.lists[c.list]) {
		longer, err := m.longer(int(c.list))
		if len(longer) == 0 {
			return false, err
		}
		// A write may have changed the list meanwhile, so the place is found by the last entry.
		var found bool
		if next, found = slices.BinarySearchFunc(longer, c.Entry, ranking.Compare); found {
			next++
		}
		m.lists[c.list] = longer
	}
	c.Entry, c.position = m.lists[c.list][next], int32(next)
	return true, nil
}

func sinkCursor(heap []listCursor, i int) {
	ahead := func(a, b int) bool {
		return heap[a].Score > heap[b].Score || heap[a].Score == heap[b].Score && heap[a].ID < heap[b].ID
	}
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && ahead(child+1, child) {
			child++
		}
		if !ahead(child, i) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
