package ledger

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// A catalogue numbers the items from 0, in the order that the ledger heard of them. The log
// and the lists name an item by its number, which is a third the size of a hashed id, and
// memory that is kept for each item is a plain slice.
type catalogue struct {
	index    idset.Index[pipeline.ID]
	capacity int // of the index
	dates    []date
	// lastMinutes is, for each item, a minute that none of its events is later than.
	lastMinutes []int32

	newest ranking
	// newestList is the head of newest, as of one of its versions.
	newestList    []featureclient.Entry
	newestVersion uint64
}

// A date is an item's place in the newest list: when it was published, or else the time
// of its earliest event. The time is in Unix milliseconds.
type date int64

// The lowest bit of a date says that it is the time of publication.
const noDate date = math.MaxInt64 - 1

func publishedAt(millis int64) date  { return date(millis<<1 | 1) }
func firstEventAt(millis int64) date { return date(millis << 1) }
func (d date) published() bool       { return d&1 == 1 }
func (d date) millis() int64         { return int64(d >> 1) }

func (d date) score() float64 {
	if d == noDate {
		return unranked
	}
	return seconds(d.millis())
}

func seconds(millis int64) float64 { return float64(millis) / 1000 }

func (c *catalogue) id(number uint32) pipeline.ID { return c.index.IDs()[number] }

func (c *catalogue) find(id pipeline.ID) (number uint32, ok bool) {
	n, ok := c.index.Find(id)
	return uint32(n), ok
}

// reserve makes room in the index for n items. The index does not grow by itself.
func (c *catalogue) reserve(n int) {
	if n < c.capacity {
		return
	}
	ids := c.index.IDs()
	c.index, c.capacity = idset.Index[pipeline.ID]{}, max(2*n, 1024)
	c.index.Reset(c.capacity / 2)
	c.index.NumberFresh(ids)
}

func (s *state) itemCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.items.dates)
}

// addItem gives an item the next number. The caller holds the mutex.
func (s *state) addItem(id pipeline.ID, d date, lastMinute int64) {
	c := &s.items
	c.reserve(len(c.dates) + 1)
	c.index.Number(id)
	c.dates, c.lastMinutes = append(c.dates, d), append(c.lastMinutes, int32(lastMinute))
	c.newest.add(c, d.score())
	for _, t := range s.Tops {
		t.addItem(c)
	}
}

func (s *state) loadItems(ctx context.Context) error {
	s.items.reserve(s.ItemCount)
	return s.db.Scan(ctx, []byte{keys.Items}, nil, func(key, value []byte) (bool, error) {
		in := wire.Open(value)
		id, d := pipeline.ID(in.Uvarint()), date(in.Varint())
		if int(binary.BigEndian.Uint32(key[1:])) != len(s.items.dates) {
			in.Fail()
		}
		if err := in.End(); err != nil {
			return false, fmt.Errorf("item number %d: %w", len(s.items.dates), err)
		}
		s.addItem(id, d, s.LatestMinute)
		return true, nil
	})
}

// An itemEdit gathers the items that one write adds or dates anew. The catalogue changes
// only once that write is on disk.
type itemEdit struct {
	*catalogue
	added   []addedItem
	numbers map[pipeline.ID]uint32 // of the added
	redated map[uint32]date        // of the others
}

type addedItem struct {
	id   pipeline.ID
	text string
	date date
}

// number returns the number that an item has, or will have. The text of a hashed id may be
// empty if the store has it already.
func (e *itemEdit) number(id pipeline.ID, text string) uint32 {
	if number, ok := e.find(id); ok {
		return number
	}
	number, ok := e.numbers[id]
	if !ok {
		if e.numbers == nil {
			e.numbers = map[pipeline.ID]uint32{}
		}
		number = uint32(len(e.dates) + len(e.added))
		e.numbers[id], e.added = number, append(e.added, addedItem{id, text, noDate})
	}
	return number
}

// idOf returns the id of an item that has a number, or will have.
func (e *itemEdit) idOf(number uint32) pipeline.ID {
	if int(number) < len(e.dates) {
		return e.id(number)
	}
	return e.added[int(number)-len(e.dates)].id
}

// offer dates an item by its publication, or by an event if nothing outranks that.
func (e *itemEdit) offer(number uint32, d date) {
	replaces := func(was date) bool { return d != was && (d.published() || !was.published() && d < was) }
	if int(number) >= len(e.dates) {
		if item := &e.added[int(number)-len(e.dates)]; replaces(item.date) {
			item.date = d
		}
		return
	}
	was, ok := e.redated[number]
	if !ok {
		was = e.dates[number]
	}
	if replaces(was) {
		if e.redated == nil {
			e.redated = map[uint32]date{}
		}
		e.redated[number] = d
	}
}

func (e *itemEdit) store(b *kv.Batch) {
	var value []byte
	set := func(number uint32, id pipeline.ID, d date) {
		value = binary.AppendVarint(binary.AppendUvarint(append(value[:0], wire.Version), uint64(id)), int64(d))
		b.Set(keys.Item(b.Key, keys.Items, number), value)
	}
	for number, d := range e.redated {
		set(number, e.id(number), d)
	}
	for i, item := range e.added {
		set(uint32(len(e.dates)+i), item.id, item.date)
	}
	for _, item := range e.added {
		if item.id.Hashed() && item.text != "" {
			setText(b, keys.Names, item.id, item.text)
		}
	}
}

// applyEdit makes an edit that is on disk show in memory.
func (s *state) applyEdit(e *itemEdit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for number, d := range e.redated {
		s.items.dates[number] = d
		s.items.newest.set(&s.items, number, d.score())
	}
	for _, item := range e.added {
		s.addItem(item.id, item.date, math.MinInt32)
	}
}
