package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	names "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/internal/ranking/schedule"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// errStopped says that the consumer of a sequence has had enough.
var errStopped = errors.New("stopped")

// sequence turns a function that emits values, and may fail, into an iterator.
func sequence[T any](produce func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := produce(func(value T) error {
			if !yield(value, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(*new(T), err)
		}
	}
}

// Events yields the log in order. Each event has the identity that it was counted under.
func (l *Ledger) Events(ctx context.Context) iter.Seq2[ingest.Event, error] {
	return l.events(ctx, func(r *record) string { return r.user })
}

// UnmergedEvents is [Ledger.Events], but the events of a user who has been merged into another
// have the made-up id of [names.MergedName].
func (l *Ledger) UnmergedEvents(ctx context.Context) iter.Seq2[ingest.Event, error] {
	return l.events(ctx, func(r *record) string {
		if r.sentBy != 0 {
			return names.MergedName(r.sentBy)
		}
		return r.user
	})
}

func (l *Ledger) events(ctx context.Context, userOf func(*record) string) iter.Seq2[ingest.Event, error] {
	return sequence(func(emit func(ingest.Event) error) error {
		s := l.current.Load()
		var start, end uint64
		s.locked(func() { start, end = s.LogStart, s.LogEnd })
		return s.scanLog(ctx, start, func(b *block) (bool, error) {
			texts, err := s.itemTexts(ctx, b.records)
			for i := 0; i < len(b.records) && err == nil; i++ {
				r := &b.records[i]
				e, place := r.event(texts[i]), fmt.Sprintf("%d-%d-%d", b.position, i, r.millis)
				if e.User = userOf(r); r.unkeyed {
					e.ID = "logged-" + place // Otherwise two such events could be taken for one.
				}
				if r.erased { // The event still counts, but for a user who has no other.
					e.ID, e.User = e.Key(), "erased-"+place
				}
				err = emit(e)
			}
			return b.position+1 < end, err
		})
	})
}

// itemTexts returns the text of the item of each record.
func (s *state) itemTexts(ctx context.Context, records []record) ([]string, error) {
	ids := make([]pipeline.ID, len(records))
	s.locked(func() {
		for i := range records {
			ids[i] = s.items.id(records[i].item)
		}
	})
	return s.textsOf(ctx, keys.Names, ids)
}

// textsOf returns the text of each id, and "" for a hashed one that the store has none for.
func (l *Ledger) textsOf(ctx context.Context, kind byte, ids []pipeline.ID) ([]string, error) {
	stored, err := l.readTexts(ctx, kind, slices.DeleteFunc(slices.Clone(ids), func(id pipeline.ID) bool { return !id.Hashed() }))
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(ids))
	for i, id := range ids {
		if id.Hashed() {
			texts[i], stored = stored[0], stored[1:]
		} else {
			texts[i] = strconv.FormatUint(uint64(id), 10)
		}
	}
	return texts, nil
}

// Items yields every item, in the order that the ledger heard of them. A deleted item has
// no attributes, and expired in 1970.
func (l *Ledger) Items(ctx context.Context) iter.Seq2[ingest.Item, error] {
	return sequence(func(emit func(ingest.Item) error) error {
		s := l.current.Load()
		var (
			all   []pipeline.ID
			dates []date
		)
		s.locked(func() { all, dates = s.items.index.IDs(), slices.Clone(s.items.dates) })
		times, err := schedule.Load(ctx, storedLists{l.db}, nil)
		if err != nil {
			return err
		}
		for ids := range slices.Chunk(all, readStep) {
			texts, err := s.textsOf(ctx, keys.Names, ids)
			if err != nil {
				return err
			}
			items := make([]ingest.Item, len(ids))
			err = l.ReadAttributes(ctx, featureclient.Item, ids, func(i int, row []byte) (err error) {
				items[i].Attributes, err = decodeAttributes(row)
				return err
			})
			for i := 0; i < len(items) && err == nil; i++ {
				if items[i].ID = texts[i]; dates[i].published() {
					items[i].Published = time.UnixMilli(dates[i].millis()).UTC()
					delete(items[i].Attributes, "published") // It is made from Published.
				}
				if len(items[i].Attributes) == 0 {
					items[i].Attributes = nil
				}
				items[i].Expires = exportedExpiry(times.Find(ids[i]))
				err = emit(items[i])
			}
			if dates = dates[len(ids):]; err != nil {
				return err
			}
		}
		return nil
	})
}

// Users yields every user who was put, with their attributes. Format 1 kept a user's text id only with their
// events and history, so the ID is empty for one from then who has neither.
func (l *Ledger) Users(ctx context.Context) iter.Seq2[ingest.User, error] {
	return sequence(func(emit func(ingest.User) error) error {
		return l.db.Scan(ctx, keys.Text(nil, keys.Attributes, featureclient.User), nil, func(key, row []byte) (bool, error) {
			texts, err := l.textsOf(ctx, keys.UserNames, []pipeline.ID{pipeline.ID(keys.Tail(key, 1))})
			if err != nil {
				return false, err
			}
			attributes, err := decodeAttributes(row)
			if err != nil {
				return false, fmt.Errorf("attributes of user %q: %w", texts[0], err)
			}
			return true, emit(ingest.User{ID: texts[0], Attributes: attributes})
		})
	})
}

func decodeAttributes(row []byte) (map[string]string, error) {
	values := map[string]string{}
	return values, attr.Scan(row, func(name, text []byte) { values[string(name)] = string(text) })
}
