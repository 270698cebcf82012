package embedded

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/internal/wire"
)

// The outbox is a set of marks, one for each feature that a shared store lacks. It
// holds no values, so a feature that changes many times is sent once.
type outbox struct {
	linked bool
	// writes is how many updates the marks came from, or at least many if unknown.
	writes int
}

const many = 2

// The second byte of a mark, in the order of sending.
const (
	nameMark = iota + 1
	attributeMark
	tileMark
	listMark
	manifestMark
)

// appendMark appends the mark of a feature's key. That of a tile has the id before
// the time, which brings the tiles of an id together.
func appendMark(dst, key []byte) []byte {
	kind := byte(listMark)
	switch {
	case key[0] == tileSpace:
		id := len(key) - 8
		return append(append(append(append(dst, outboxSpace, tileMark), key[:id-16]...), key[id:]...), key[id-16:id]...)
	case key[0] == nameSpace:
		kind = nameMark
	case key[0] == attributeSpace:
		kind = attributeMark
	case string(key[1:]) == manifest.Name:
		kind = manifestMark
	}
	return append(append(dst, outboxSpace, kind), key...)
}

// appendMarked is the inverse of appendMark.
func appendMarked(dst, mark []byte) []byte {
	if mark[1] != tileMark {
		return append(dst, mark[2:]...)
	}
	at := len(mark) - 16
	return append(append(append(dst, mark[2:at-8]...), mark[at:]...), mark[at-8:at]...)
}

// eachMark passes on the mark of each feature in u.
func eachMark(u featureclient.Update, do func(mark []byte)) {
	var key, mark []byte
	pass := func(k []byte) {
		key, mark = k[:0], appendMark(mark[:0], k)
		do(mark)
	}
	for _, t := range u.Tiles {
		pass(appendUint(tilePrefix(key, t.Entity, t.Tile), uint64(t.ID)))
	}
	for _, a := range u.Attributes {
		pass(attributeKey(key, a.Entity, a.ID))
	}
	for name := range u.Lists {
		pass(listKey(key, name))
	}
	for id := range u.Names {
		pass(numberKey(key, nameSpace, uint64(id)))
	}
}

func (s *Store) openOutbox() error {
	link, err := s.ReadLink(context.Background())
	s.outbox = outbox{linked: link.Ledger != "", writes: many}
	return err
}

// ReadLink implements ingest.Local.
func (s *Store) ReadLink(ctx context.Context) (link ledger.Link, err error) {
	err = s.lookup(ctx, peerSpace, 1, func(dst []byte, _ int) []byte { return append(dst, peerSpace) }, func(_ int, value []byte) error {
		r := wire.Open(value)
		if err := errors.Join(r.Err(), json.Unmarshal(r.Rest(), &link)); err != nil {
			return fmt.Errorf("link to the shared store: %w", err)
		}
		return nil
	})
	return link, err
}

// WriteLink implements ingest.Local.
func (s *Store) WriteLink(ctx context.Context, link ledger.Link) error {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	return s.write(ctx, func(b *batch) error {
		s.outbox.linked = true
		b.setLink(link)
		return nil
	})
}

func (b *batch) setLink(link ledger.Link) {
	text, _ := json.Marshal(link) // nothing in a Link can fail to marshal
	b.set(append(b.key, peerSpace), append([]byte{wire.Version}, text...))
}

// track adds to b what it takes to send u later. The caller holds s.ledger.
func (s *Store) track(ctx context.Context, b *batch, u featureclient.Update) error {
	if s.outbox.linked {
		present := []byte{wire.Version}
		eachMark(u, func(mark []byte) { b.set(append(b.key, mark...), present) })
		s.outbox.writes++
	}
	return s.extendLifetimes(ctx, b, u.Tiles)
}

// MarkAllUnsent implements ingest.Local.
func (s *Store) MarkAllUnsent(ctx context.Context) error {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	for _, space := range []byte{nameSpace, attributeSpace, tileSpace, listSpace} {
		if err := s.markPrefix(ctx, []byte{space}); err != nil {
			return err
		}
	}
	return nil
}

// markPrefix marks the features whose keys begin with prefix. The caller holds s.ledger.
func (s *Store) markPrefix(ctx context.Context, prefix []byte) error {
	if !s.outbox.linked {
		return nil
	}
	s.outbox.writes = many
	present := []byte{wire.Version}
	return s.scan(ctx, prefix, func(it *pebble.Iterator) (err error) {
		for it.First(); it.Valid() && err == nil; {
			err = s.write(ctx, func(b *batch) error {
				for ; it.Valid() && b.Len() < partBytes; it.Next() {
					b.set(appendMark(b.key, it.Key()), present)
				}
				return nil
			})
		}
		return err
	})
}

// A series is the tiles of one entity and size. Its lifetime is the longest that
// any of them was needed for, in minutes from its start. Keeping that, and not an
// expiry in every row, is enough to give a copy of any row a TTL.
type series struct {
	entity string
	size   int64
}

const forever = math.MaxInt64

func (r series) key(dst []byte) []byte {
	return appendUint(textKey(dst, retentionSpace, r.entity), uint64(r.size))
}

// lifetime returns 0 for a series that has had no rows.
func (s *Store) lifetime(ctx context.Context, of series) (minutes int64, err error) {
	err = s.lookup(ctx, retentionSpace, 1, func(dst []byte, _ int) []byte { return of.key(dst) }, func(_ int, value []byte) error {
		r := wire.Open(value)
		minutes = r.Varint()
		if err := r.End(); err != nil {
			return fmt.Errorf("lifetime of the %d-minute tiles of %s: %w", of.size, of.entity, err)
		}
		return nil
	})
	return minutes, err
}

func (s *Store) extendLifetimes(ctx context.Context, b *batch, rows []featureclient.TileRow) error {
	longest := map[series]int64{}
	for i := range rows {
		t := &rows[i]
		if i > 0 && t.Tile == rows[i-1].Tile && t.Entity == rows[i-1].Entity && t.Expires.Equal(rows[i-1].Expires) {
			continue
		}
		of, minutes := series{t.Entity, t.Tile.Size}, int64(forever)
		if !t.Expires.IsZero() {
			minutes = tile.Minute(t.Expires) + 1 - t.Tile.Start
		}
		longest[of] = max(longest[of], minutes)
	}
	for of, minutes := range longest {
		if was, err := s.lifetime(ctx, of); err != nil {
			return err
		} else if minutes > was {
			b.set(of.key(b.key), binary.AppendVarint([]byte{wire.Version}, minutes))
		}
	}
	return nil
}
