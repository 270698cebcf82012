package ledger

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

// unsent names what has changed since a shared store was last sent anything. It holds no values,
// so a feature that changes many times is sent once. Nothing of it is stored: a checkpoint waits
// until it is empty, and catching up with the log after a crash fills it again.
//
// Its methods do nothing on nil.
type unsent struct {
	firstItem  int // the number from which items' names are unsent
	attributes map[string]map[pipeline.ID]bool
	minutes    map[rowKey][]int64
	users      map[string]bool
	similar    map[uint32]bool
	values     map[string]map[pipeline.ID]bool // by attribute, for the lists that it divides
	sets       map[string]bool                 // by the names of their lists
	// sent has a hash of what was last sent under each name, for the few lists that are compared
	// and not tracked.
	sent map[string]uint64
	// sentSchedule is the head of the schedule as it was last sent.
	sentSchedule schedule.Head
}

func newUnsent(items int) *unsent {
	return &unsent{
		firstItem: items, attributes: map[string]map[pipeline.ID]bool{}, minutes: map[rowKey][]int64{},
		users: map[string]bool{}, similar: map[uint32]bool{}, sent: map[string]uint64{},
		values: map[string]map[pipeline.ID]bool{}, sets: map[string]bool{},
	}
}

func (u *unsent) markMinute(key rowKey, minute int64) {
	if u == nil {
		return
	}
	if minutes := u.minutes[key]; len(minutes) == 0 || minutes[len(minutes)-1] != minute {
		u.minutes[key] = append(minutes, minute)
	}
}

func (u *unsent) markAttributes(entity string, id pipeline.ID) {
	if u == nil {
		return
	}
	if u.attributes[entity] == nil {
		u.attributes[entity] = map[pipeline.ID]bool{}
	}
	u.attributes[entity][id] = true
}

func (u *unsent) markUser(user string) {
	if u != nil && !u.users[user] {
		u.users[strings.Clone(user)] = true
	}
}

// MarkAllUnsent implements [ingest.Local].
func (l *Ledger) MarkAllUnsent(ctx context.Context) error {
	return l.change(ctx, func(ctx context.Context, s *state) error {
		s.unsent = nil
		return s.store(ctx, nil)
	})
}

// CopyTo implements [ingest.Local].
func (l *Ledger) CopyTo(ctx context.Context, send func(context.Context, featureclient.Update) error) (whole bool, err error) {
	err = l.change(ctx, func(ctx context.Context, s *state) error {
		l.send = send
		err := s.publish(ctx)
		whole = s.unsent != nil && s.whole()
		return err
	})
	return whole, err
}

// publishUnlessBulk ends a write, by showing it to those who read a copy of the lists.
func (s *state) publishUnlessBulk(ctx context.Context) error {
	if s.send == nil {
		s.tellClient((*featureclient.Client).ForgetLists)
	}
	if s.bulkLoads > 0 {
		return nil
	}
	return s.publish(ctx)
}

// publish sends a shared store all that it lacks, if there is one.
func (s *state) publish(ctx context.Context) error {
	if s.send == nil || s.FromFormat1 {
		return nil
	}
	out, u := &outbox{state: s}, s.unsent
	var err error
	if u == nil {
		if err := s.store(ctx, nil); err != nil {
			return err // Unlike a failure to send, this is not harmless.
		}
		u, err = newUnsent(0), out.addEverything(ctx)
	}
	// An item's times go before the lists that offer it, and its deletion before the loss of its attributes.
	next := newUnsent(len(s.items.dates))
	if err == nil {
		next.sentSchedule, err = out.addSchedule(ctx, u.sentSchedule)
	}
	if err == nil && next.sentSchedule != u.sentSchedule {
		err = out.flush(ctx)
	}
	if err == nil && s.unsent != nil {
		err = out.addUnsent(ctx, u)
	}
	if err == nil {
		err = out.addCatalogue(ctx, u.firstItem)
	}
	var markListsSent func()
	if err == nil {
		markListsSent, err = out.addListsBy(ctx, u, s.unsent == nil)
	}
	if err == nil {
		next.sent, err = out.addComparedLists(ctx, u.sent)
	}
	if err == nil {
		err = out.flush(ctx)
	}
	if err != nil {
		return harmless(fmt.Errorf("copy to the shared store: %w", err))
	}
	markListsSent()
	wasLevel := s.unsent != nil
	if s.unsent = next; !wasLevel {
		return s.store(ctx, nil)
	}
	return nil
}

// An outbox gathers features for a shared store, and sends them a part at a time, in the order
// that they were added. The tiles of one id always go together.
type outbox struct {
	*state
	update featureclient.Update
	bytes  int
}

const (
	// partBytes is the size past which a part is sent.
	partBytes = 8 << 20
	// rowOverhead is about what a value costs beside its own bytes.
	rowOverhead = 128
	// readStep is how many features are read at once.
	readStep = 1024
)

func (o *outbox) flushIfFull(ctx context.Context) error {
	if o.bytes < partBytes {
		return nil
	}
	return o.flush(ctx)
}

func (o *outbox) flush(ctx context.Context) error {
	if o.bytes == 0 {
		return nil
	}
	update := o.update
	o.update, o.bytes = featureclient.Update{}, 0
	defer o.tellClient(func(c *featureclient.Client) { c.Wrote(update) }) // Even a failure may have landed.
	return o.send(ctx, update)
}

// inSteps passes all to add, a step at a time, and sends what is full in between.
func inSteps[T any](ctx context.Context, o *outbox, all []T, add func(context.Context, []T) error) error {
	for step := range slices.Chunk(all, readStep) {
		if err := add(ctx, step); err != nil {
			return err
		}
		if err := o.flushIfFull(ctx); err != nil {
			return err
		}
	}
	return nil
}

// addUnsent adds names before the lists that need them.
func (o *outbox) addUnsent(ctx context.Context, u *unsent) error {
	if err := inSteps(ctx, o, o.items.index.IDs()[u.firstItem:], o.addNames); err != nil {
		return err
	}
	for entity, ids := range u.attributes {
		err := inSteps(ctx, o, slices.Collect(maps.Keys(ids)), func(ctx context.Context, ids []pipeline.ID) error {
			return o.ReadAttributes(ctx, entity, ids, func(i int, row []byte) error {
				o.addAttributes(entity, ids[i], row)
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	for _, e := range o.Entities {
		var ids []pipeline.ID
		for key := range u.minutes {
			if key.entity == e {
				ids = append(ids, key.id)
			}
		}
		err := inSteps(ctx, o, ids, func(ctx context.Context, ids []pipeline.ID) error {
			return o.readRows(ctx, e, ids, func(i int, r *row) { o.addTiles(e, ids[i], r, u.minutes[rowKey{e, ids[i]}]) })
		})
		if err != nil {
			return err
		}
	}
	if err := o.addSets(ctx, u.sets); err != nil {
		return err
	}
	names := make([]string, 0, len(u.users)+len(u.similar))
	for user := range u.users {
		names = append(names, featureclient.RecentList(user))
	}
	for item := range u.similar {
		names = append(names, featureclient.SimilarList(o.items.id(item)))
	}
	return inSteps(ctx, o, names, o.addLists)
}

func (o *outbox) addNames(ctx context.Context, ids []pipeline.ID) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id pipeline.ID) bool { return !id.Hashed() })
	texts, err := o.ReadNames(ctx, ids)
	for i, text := range texts {
		o.addName(ids[i], text)
	}
	return err
}

func (o *outbox) addName(id pipeline.ID, text string) {
	if o.update.Names == nil {
		o.update.Names = map[pipeline.ID]string{}
	}
	o.update.Names[id] = text
	o.bytes += rowOverhead + len(text)
}

func (o *outbox) addAttributes(entity string, id pipeline.ID, row []byte) {
	o.update.Attributes = append(o.update.Attributes, featureclient.AttributeRow{Entity: entity, ID: id, Row: bytes.Clone(row)})
	o.bytes += rowOverhead + len(row)
}

// addTiles adds the tiles of a row that hold some minutes, and its tile for all time. The caller
// holds the mutex.
func (o *outbox) addTiles(e *entity, id pipeline.ID, r *row, minutes []int64) {
	slices.Sort(minutes)
	retention, horizon := e.sharedRetention()
	add := func(key tile.Key) {
		if row := e.appendTile(nil, r, key); row != nil {
			o.update.Tiles = append(o.update.Tiles, featureclient.TileRow{Entity: e.Name, ID: id, Tile: key, Row: row, Expires: retention.Expires(key)})
			o.bytes += rowOverhead + len(row)
		}
	}
	add(tile.Key{})
	for size := range retention {
		var last tile.Key
		for _, minute := range minutes {
			if key := tile.At(size, minute); key != last && retention.Keeps(key, horizon) {
				add(key)
				last = key
			}
		}
	}
}

// sharedRetention says which tiles a shared store is sent: those that it serves, and those that
// are wanted once they have been counted.
func (e *entity) sharedRetention() (r tile.Retention, horizon int64) {
	switch {
	case e.Served == nil:
		return e.Wanted.Retention, e.Wanted.Horizon
	case e.building() || !e.Copying:
		return e.Served.Retention, e.Served.Horizon
	}
	r = maps.Clone(e.Wanted.Retention)
	for size, age := range e.Served.Retention {
		r[size] = max(r[size], age)
	}
	return r, e.Wanted.Horizon
}

// addLists adds lists by name. One that is empty is deleted.
func (o *outbox) addLists(ctx context.Context, names []string) error {
	entries := make([][]featureclient.Entry, len(names))
	if _, err := o.readEntries(ctx, names, entries); err != nil {
		return err
	}
	for i, name := range names {
		var blob []byte
		if len(entries[i]) > 0 {
			blob = lists.List{Entries: entries[i]}.Encode()
		}
		o.addList(name, blob)
	}
	return nil
}

func (o *outbox) addList(name string, blob []byte) {
	if o.update.Lists == nil {
		o.update.Lists = map[string][]byte{}
	}
	o.update.Lists[name] = blob
	o.bytes += rowOverhead + len(blob)
}

// addComparedLists adds those of the manifest, the bookmark, the newest list and the top lists
// that differ from what was sent before. It returns the hashes of them all.
func (o *outbox) addComparedLists(ctx context.Context, sent map[string]uint64) (map[string]uint64, error) {
	names := []string{manifest.Name, lists.Bookmark}
	stored, err := storedLists{o.db}.ReadLists(ctx, names)
	if err != nil {
		return nil, err
	}
	all := map[string][]byte{names[0]: stored[0], names[1]: stored[1], lists.Newest: nil}
	if newest := o.newest(); len(newest) > 0 {
		all[lists.Newest] = lists.List{Entries: newest}.Encode()
	}
	for _, t := range o.Tops {
		shards, err := o.shards(ctx, t.Name)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, shards)
	}
	hashes := make(map[string]uint64, len(all))
	for name, blob := range all {
		if hashes[name] = xxhash.Sum64(blob); blob != nil && hashes[name] != sent[name] {
			delete(sent, name) // If the copy fails, the shared store may have either version.
			o.addList(name, blob)
		}
	}
	return hashes, nil
}
