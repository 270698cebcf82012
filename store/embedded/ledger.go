package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

var errSuperseded = errors.New("a newer ingest.Writer has taken over this store")

// Claim implements ingest.Store.
func (s *Store) Claim(ctx context.Context) (uint64, error) {
	if err := s.enter(ctx); err != nil {
		return 0, err
	}
	defer s.calls.Done()
	s.ledger.Lock()
	defer s.ledger.Unlock()
	s.claim++
	return s.claim, nil
}

// Commit implements ingest.Store.
func (s *Store) Commit(ctx context.Context, c *ledger.Commit) error {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	if c.Claim != s.claim {
		return errSuperseded
	}
	present := []byte{wire.Version}
	return s.write(ctx, func(b *batch) error {
		for _, m := range c.Markers {
			s.markers.add(m)
			b.set(append(append(b.key, markerSpace), m[:]...), present)
		}
		for _, r := range c.Log {
			s.lastSeq++ // a failed commit leaves a gap, which is harmless
			r.Seq = s.lastSeq
			b.setRecord(r)
			b.set(appendUint(textKey(b.key, userLogSpace, r.User), r.Seq), present)
		}
		for _, item := range c.Items {
			b.value = binary.AppendVarint(binary.AppendVarint(append(b.value[:0], wire.Version), item.Published), item.FirstEvent)
			b.set(numberKey(b.key, itemSpace, uint64(item.ID)), b.value)
			if item.Was != ledger.NoDate {
				b.delete(dateKey(b.key, item.Was, item.ID))
			}
			if item.Date() != ledger.NoDate {
				b.set(dateKey(b.key, item.Date(), item.ID), b.value)
			}
		}
		b.setFeatures(c.Features)
		if c.Link != nil {
			b.setLink(*c.Link)
		}
		return errors.Join(s.track(ctx, b, c.Features), b.setHistory(c.History, fromLog))
	})
}

func (b *batch) setRecord(r ledger.Record) {
	var erased byte
	if r.Erased {
		erased = 1
	}
	b.value = append(wire.AppendString(append(b.value[:0], wire.Version, erased), r.User), r.Event...)
	b.set(numberKey(b.key, logSpace, r.Seq), b.value)
}

func decodeRecord(seq uint64, value []byte) (ledger.Record, error) {
	r := wire.Open(value)
	record := ledger.Record{Seq: seq, Erased: r.Uvarint() == 1, User: string(r.Bytes()), Event: bytes.Clone(r.Rest())}
	if err := r.Err(); err != nil {
		return record, fmt.Errorf("log record %d: %w", seq, err)
	}
	return record, nil
}

// ReadLog implements ingest.Store.
func (s *Store) ReadLog(ctx context.Context, from uint64, limit int) (records []ledger.Record, err error) {
	err = s.scan(ctx, []byte{logSpace}, func(it *pebble.Iterator) error {
		for ok := it.SeekGE(numberKey(nil, logSpace, from)); ok && len(records) < limit; ok = it.Next() {
			record, err := decodeRecord(tail(it.Key(), 1), it.Value())
			if err != nil {
				return err
			}
			records = append(records, record)
		}
		return nil
	})
	return records, err
}

func (s *Store) findLogEnd() error {
	return s.scan(context.Background(), []byte{logSpace}, func(it *pebble.Iterator) error {
		if it.Last() {
			s.lastSeq = tail(it.Key(), 1)
		}
		return nil
	})
}

// markErased marks each of the user's log records.
func (s *Store) markErased(ctx context.Context, b *batch, user string) error {
	var seqs []uint64
	err := s.scan(ctx, textKey(nil, userLogSpace, user), func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.Next() {
			seqs = append(seqs, tail(it.Key(), 1))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.lookup(ctx, logSpace, len(seqs),
		func(dst []byte, i int) []byte { return numberKey(dst, logSpace, seqs[i]) },
		func(i int, value []byte) error {
			record, err := decodeRecord(seqs[i], value)
			if err == nil && !record.Erased {
				record.Erased = true
				b.setRecord(record)
			}
			return err
		})
}

func appendDates(dst []ledger.Dates, id pipeline.ID, value []byte) ([]ledger.Dates, error) {
	r := wire.Open(value)
	dst = append(dst, ledger.Dates{ID: id, Published: r.Varint(), FirstEvent: r.Varint()})
	if err := r.End(); err != nil {
		return nil, fmt.Errorf("dates of item %d: %w", id, err)
	}
	return dst, nil
}

// ReadItems implements ingest.Store.
func (s *Store) ReadItems(ctx context.Context, ids []pipeline.ID) (items []ledger.Dates, err error) {
	err = s.lookup(ctx, itemSpace, len(ids),
		func(dst []byte, i int) []byte { return numberKey(dst, itemSpace, uint64(ids[i])) },
		func(i int, value []byte) (err error) {
			items, err = appendDates(items, ids[i], value)
			return err
		})
	return items, err
}

// ScanItems implements ingest.Store.
func (s *Store) ScanItems(ctx context.Context, from pipeline.ID, limit int) ([]ledger.Dates, error) {
	return s.scanDates(ctx, numberKey(nil, itemSpace, uint64(from)), limit)
}

// NewestItems implements ingest.Store.
func (s *Store) NewestItems(ctx context.Context, limit int) ([]ledger.Dates, error) {
	return s.scanDates(ctx, []byte{dateSpace}, limit)
}

func (s *Store) scanDates(ctx context.Context, from []byte, limit int) (items []ledger.Dates, err error) {
	err = s.scan(ctx, from[:1], func(it *pebble.Iterator) (err error) {
		for ok := it.SeekGE(from); ok && err == nil && len(items) < limit; ok = it.Next() {
			items, err = appendDates(items, pipeline.ID(tail(it.Key(), 1)), it.Value())
		}
		return err
	})
	return items, err
}

// Drop implements ingest.Store.
func (s *Store) Drop(ctx context.Context, d ledger.Drop) error {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	if d.Claim != s.claim {
		return errSuperseded
	}
	err := s.write(ctx, func(b *batch) (err error) {
		if d.AllTiles {
			err = s.dropPrefix(ctx, b, []byte{tileSpace})
			b.deleteRange([]byte{retentionSpace}, []byte{retentionSpace + 1})
		}
		for _, prefix := range d.Lists {
			err = errors.Join(err, s.dropPrefix(ctx, b, listKey(nil, prefix)))
		}
		for entity, before := range d.TilesBefore {
			err = errors.Join(err, s.dropTiles(ctx, b, entity, before))
		}
		return err
	})
	if err != nil || !d.History {
		return err
	}
	return s.deleteIf(ctx, []byte{historySpace}, func(_, value []byte) bool {
		return bytes.HasPrefix(value, []byte{wire.Version, fromLog})
	})
}

// dropPrefix looks before it deletes, because a range tombstone slows reads even
// when it covers nothing.
func (s *Store) dropPrefix(ctx context.Context, b *batch, prefix []byte) error {
	if err := s.markPrefix(ctx, prefix); err != nil {
		return err
	}
	return s.scan(ctx, prefix, func(it *pebble.Iterator) error {
		if it.First() {
			b.deleteRange(prefix, after(prefix))
		}
		return nil
	})
}

// dropTiles deletes the window tiles, of whatever sizes, that start too early.
func (s *Store) dropTiles(ctx context.Context, b *batch, entity string, before int64) error {
	prefix := textKey(nil, tileSpace, entity)
	return s.scan(ctx, prefix, func(it *pebble.Iterator) error {
		for size := uint64(1); it.SeekGE(appendUint(bytes.Clone(prefix), size)); size++ {
			size = tail(it.Key(), 3)
			if end := tilePrefix(nil, entity, featureclient.Tile{Size: int64(size), Start: before}); bytes.Compare(it.Key(), end) < 0 {
				b.deleteRange(it.Key(), end)
			}
		}
		return nil
	})
}
