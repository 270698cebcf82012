package ledger

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/featureclient"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

const newestLength = lists.NewestLength

// ReadEntries implements [featureclient.LiveStore].
func (l *Ledger) ReadEntries(ctx context.Context, names []string, into [][]featureclient.Entry) (others []int, err error) {
	return l.current.Load().readEntries(ctx, names, into)
}

func (s *state) readEntries(ctx context.Context, names []string, into [][]featureclient.Entry) (others []int, err error) {
	var (
		users                  []string
		items                  []pipeline.ID
		userPlaces, itemPlaces []int
	)
	for i, name := range names {
		if user, ok := strings.CutPrefix(name, lists.RecentPrefix); ok {
			users, userPlaces = append(users, user), append(userPlaces, i)
		} else if item, ok := similarTo(name); ok {
			items, itemPlaces = append(items, item), append(itemPlaces, i)
		} else if name == lists.Newest {
			into[i] = s.newest()
		} else {
			others = append(others, i)
		}
	}
	if err := s.readRecent(ctx, users, func(i int, entries []featureclient.Entry) { into[userPlaces[i]] = entries }); err != nil {
		return nil, err
	}
	return others, s.readSimilar(ctx, items, func(i int, entries []featureclient.Entry) { into[itemPlaces[i]] = entries })
}

// similarTo returns the item in the name of a similar list.
func similarTo(name string) (pipeline.ID, bool) {
	number, ok := strings.CutPrefix(name, lists.SimilarPrefix)
	if !ok {
		return 0, false
	}
	id, err := strconv.ParseUint(number, 10, 64)
	return pipeline.ID(id), err == nil
}

// newest returns the newest list, which callers share.
func (s *state) newest() []featureclient.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.items
	if order := c.newest.best(c, newestLength); c.newestVersion != c.newest.version {
		c.newestList, c.newestVersion = entriesOf(nil, order), c.newest.version
	}
	return c.newestList
}

// ReadTop implements [featureclient.LiveStore].
func (l *Ledger) ReadTop(ctx context.Context, name string, minute int64) (iter.Seq[featureclient.Entry], error) {
	s := l.current.Load()
	t, err := s.topAt(ctx, name, minute)
	if t == nil || err != nil {
		return nil, err
	}
	return func(yield func(featureclient.Entry) bool) { s.walk(t, yield) }, nil
}

// topAt returns a list whose head is exact in a minute, or nil if the ledger has no such list.
func (s *state) topAt(ctx context.Context, name string, minute int64) (t *top, err error) {
	if err := s.settle(ctx); err != nil {
		return nil, err
	}
	now := tile.Minute(s.now())
	s.locked(func() {
		if t = s.top(name); t == nil || t.Building || s.FromFormat1 {
			t = nil
			return
		}
		if t.Window > 0 && minute > max(now, t.Minute) {
			// What has faded by then has not yet, so a read of the future works on a copy.
			t = &top{
				Name: t.Name, Filter: t.Filter, Hash: t.Hash, Window: t.Window, Minute: t.Minute,
				ranking: ranking{scores: slices.Clone(t.scores), skipZero: true}, exactIn: slices.Clone(t.exactIn), dirty: slices.Clone(t.dirty),
			}
		}
		t.advance(minute)
	})
	if t == nil {
		return nil, nil
	}
	return t, s.check(ctx, t)
}

// shards returns a top list in the form that a shared store keeps, by the names of its shards.
// It returns nil if the ledger has no such list.
func (s *state) shards(ctx context.Context, name string) (map[string][]byte, error) {
	t, err := s.topAt(ctx, name, tile.Minute(s.now()))
	if t == nil || err != nil {
		return nil, err
	}
	var (
		shards [lists.Shards]lists.List
		minute int64
	)
	s.locked(func() {
		if t.Window > 0 {
			minute = t.Minute
		}
		for _, e := range t.best(&s.items, lists.Shards*lists.ShardLength(t.fades())) {
			shard := &shards[lists.Shard(e.ID)]
			shard.Entries = append(shard.Entries, e.Entry)
		}
	})
	encoded := make(map[string][]byte, len(shards))
	for i, shardName := range lists.ShardNames(name) {
		if len(shards[i].Entries) > 0 {
			shards[i].Minute = minute
		}
		encoded[shardName] = shards[i].Encode()
	}
	return encoded, nil
}

// ReadLists implements [featureclient.Store].
func (l *Ledger) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	blobs, err := storedLists{l.db}.ReadLists(ctx, names)
	if err != nil {
		return nil, err
	}
	entries := make([][]featureclient.Entry, len(names))
	if _, err := l.ReadEntries(ctx, names, entries); err != nil {
		return nil, err
	}
	tops := map[string]map[string][]byte{}
	for i, name := range names {
		if len(entries[i]) > 0 {
			blobs[i] = lists.List{Entries: entries[i]}.Encode()
		}
		if part, ok := lists.CataloguePartOf(name); ok {
			blobs[i] = l.current.Load().cataloguePart(part)
			continue
		}
		if !strings.HasPrefix(name, lists.TopPrefix) {
			continue
		}
		top := name[:strings.LastIndexByte(name, '/')]
		if _, read := tops[top]; !read {
			if tops[top], err = l.current.Load().shards(ctx, top); err != nil {
				return nil, err
			}
		}
		if shard, ok := tops[top][name]; ok {
			blobs[i] = shard
		}
	}
	return blobs, l.current.Load().fillListsBy(ctx, names, blobs)
}
