package featureclient

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/hooks"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// MaxListLength is the most items that [Client.PutList] takes.
const MaxListLength = 1_000_000

// An Entry is an item in a list: its ID and its Score.
type Entry = ranking.Entry

// Scored is an item by the text of its id, and its score.
type Scored struct {
	ID    string
	Score float64
}

// NewestList names the latest 2,048 items, by when they were published or else by
// their earliest event. A score is that time in Unix seconds.
const NewestList = ranking.Newest

// SimilarList names the list of up to 200 items that users turned to shortly before
// or after item. A score estimates how many times they did.
func SimilarList(item pipeline.ID) string {
	return ranking.SimilarPrefix + strconv.FormatUint(uint64(item), 10)
}

// RecentList names the user's last 50 distinct items. A score is the time of the
// item's latest event, in Unix seconds. See also [NegativeCounter].
func RecentList(user string) string { return ranking.RecentPrefix + user }

// Lists returns each named list, best first with ties by id, and nil where there
// is none. The lists are shared with other callers and must not be changed.
func (c *Client) Lists(ctx context.Context, names ...string) ([][]Entry, error) {
	if i := slices.IndexFunc(names, notAList); i >= 0 {
		return nil, fmt.Errorf("%w: list name %q is reserved", pipeline.ErrInvalid, names[i])
	}
	lists, err := c.listsAsKept(ctx, names)
	if err != nil {
		return nil, err
	}
	return lists, c.dropNegative(ctx, names, lists)
}

// listsAsKept returns the lists as the store has them.
func (c *Client) listsAsKept(ctx context.Context, names []string) ([][]Entry, error) {
	lists := make([][]Entry, len(names))
	if c.live == nil {
		return lists, c.loadEntries(ctx, names, lists)
	}
	others, err := c.live.ReadEntries(ctx, names, lists)
	if err != nil {
		return nil, fmt.Errorf("read lists: %w", err)
	}
	pipeline.CountRows(ctx, len(names)-len(others))
	for _, i := range others {
		if err := c.loadEntries(ctx, names[i:i+1], lists[i:i+1]); err != nil {
			return nil, err
		}
	}
	return lists, nil
}

// loadEntries reads stored lists through the cache.
func (c *Client) loadEntries(ctx context.Context, names []string, into [][]Entry) error {
	loaded := make([]*cachedList, len(names))
	if err := c.load(ctx, names, loaded); err != nil {
		return err
	}
	for i, l := range loaded {
		into[i] = l.Entries
	}
	return nil
}

func (c *Client) load(ctx context.Context, names []string, into []*cachedList) error {
	if err := c.follower.keepUp(ctx); err != nil {
		return err
	}
	now := c.age()
	misses := c.lists.get(names, into, now)
	if len(misses) == 0 {
		return nil
	}
	// Callers share a read unless a write, or half the staleness, has come between.
	var key []byte
	if !c.exclusive {
		key = binary.AppendVarint(key, int64(now/max(c.staleness/2, 1)))
	}
	needed := false
	for _, m := range misses {
		key = binary.AppendUvarint(wire.AppendString(key, names[m.index]), m.version.writes)
		needed = needed || into[m.index] == nil
	}
	names = slices.Clone(names)
	done := c.flights.DoChan(string(key), detached(ctx, func(ctx context.Context) (any, error) {
		return c.readLists(ctx, names, misses)
	}))
	if !needed {
		return nil // it only renews them
	}
	pipeline.CountRows(ctx, len(misses))
	select {
	case <-ctx.Done():
		return ctx.Err()
	case result := <-done:
		if result.Err != nil {
			return result.Err
		}
		for i, m := range misses {
			into[m.index] = result.Val.([]*cachedList)[i]
		}
		return nil
	}
}

func (c *Client) readLists(ctx context.Context, names []string, misses []miss) ([]*cachedList, error) {
	missing, began, followed := make([]string, len(misses)), c.age(), c.follower.following()
	for i, m := range misses {
		missing[i] = names[m.index]
	}
	var blobs [][]byte
	err := hooks.Client(ctx, "features", "lists", func(ctx context.Context) (err error) {
		blobs, err = c.store.ReadLists(ctx, missing)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read lists: %w", err)
	}
	lists := make([]*cachedList, len(misses))
	for i, name := range missing {
		lists[i] = &cachedList{name: name, hash: xxhash.Sum64(blobs[i])}
		if lists[i].List, err = ranking.Decode(name, blobs[i]); err != nil {
			return nil, err
		}
		c.grant(&lists[i].lease, began)
	}
	c.lists.put(lists, misses, followed)
	return lists, nil
}

// PutList replaces a list of the caller's own, such as a nightly job's picks. Items
// may come in any order, and one that repeats keeps its best score. The names
// "newest" and "manifest", and those that begin "top/", "recent/", "similar/",
// "#by/", "#set/" or "#merged/", are refused.
func (c *Client) PutList(ctx context.Context, name string, items []Scored) error {
	if err := CheckListName(name); err != nil {
		return fmt.Errorf("%w: list name %w", pipeline.ErrInvalid, err)
	}
	if len(items) > MaxListLength {
		return fmt.Errorf("%w: list %q has %d items, over the limit of %d", pipeline.ErrInvalid, name, len(items), MaxListLength)
	}
	entries := make([]Entry, len(items))
	texts := map[pipeline.ID]string{}
	for i, item := range items {
		if err := pipeline.CheckID(item.ID); err != nil {
			return fmt.Errorf("%w: items[%d]: id %w", pipeline.ErrInvalid, i, err)
		}
		id := pipeline.IDOf(item.ID)
		entries[i] = Entry{ID: id, Score: item.Score}
		if id.Hashed() {
			texts[id] = item.ID
		}
	}
	slices.SortFunc(entries, ranking.Compare)
	seen := make(map[pipeline.ID]bool, len(entries))
	distinct := entries[:0]
	for _, e := range entries {
		if !seen[e.ID] {
			seen[e.ID], distinct = true, append(distinct, e)
		}
	}
	defer c.Invalidate(name) // even after an error, when the write may have landed
	update := Update{Lists: map[string][]byte{name: ranking.List{Entries: distinct}.Encode()}, Names: texts}
	if err := c.store.WriteFeatures(ctx, update); err != nil {
		return fmt.Errorf("write list %q: %w", name, err)
	}
	return nil
}

func notAList(name string) bool {
	return name == manifest.Name || name == ranking.Bookmark || strings.HasPrefix(name, schedule.HeadName)
}

func reserved(name string) bool {
	return name == NewestList || notAList(name) || strings.HasPrefix(name, ranking.TopPrefix) ||
		strings.HasPrefix(name, ranking.RecentPrefix) || strings.HasPrefix(name, ranking.SimilarPrefix) ||
		strings.HasPrefix(name, ranking.ByPrefix) || strings.HasPrefix(name, ranking.SetPrefix)
}
