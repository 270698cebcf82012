package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/ledger"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// partBytes is the size of keys and values past which a part of the outbox ends.
const partBytes = 1 << 20

// Drain implements ingest.Local. Other writes of features wait for it.
func (s *Store) Drain(ctx context.Context, last *featureclient.Update, send func(featureclient.Update) (ledger.Link, error)) error {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.calls.Done()

	var link *ledger.Link
	pass := func(part featureclient.Update) error {
		if len(part.Tiles)+len(part.Attributes)+len(part.Lists)+len(part.Names) == 0 {
			return nil
		}
		sent, err := send(part)
		if err != nil {
			return err
		}
		link = &sent
		return s.writeLazily(func(b *batch) { eachMark(part, b.delete) })
	}
	var err error
	switch {
	case s.outbox.writes == 1 && last != nil:
		// The usual case needs no scan, which would step over every old mark.
		err = pass(*last)
	case s.outbox.writes > 0:
		err = s.eachPart(ctx, pass)
	}
	if err != nil {
		s.outbox.writes = many
		return err
	}
	if s.outbox.writes = 0; link == nil {
		return nil
	}
	return s.writeLazily(func(b *batch) { b.setLink(*link) })
}

// writeLazily is for writes whose loss in a crash only means sending again.
func (s *Store) writeLazily(fill func(*batch)) error {
	return s.apply(pebble.NoSync, func(b *batch) error {
		fill(b)
		return nil
	})
}

func (s *Store) eachPart(ctx context.Context, do func(featureclient.Update) error) error {
	lifetimes := map[series]int64{}
	return s.scan(ctx, []byte{outboxSpace}, func(marks *pebble.Iterator) error {
		var key, previous []byte
		for marks.First(); marks.Valid(); {
			part := featureclient.Update{Lists: map[string][]byte{}, Names: map[pipeline.ID]string{}}
			for size := 0; marks.Valid() && (size < partBytes || sameID(marks.Key(), previous)); marks.Next() {
				key, previous = appendMarked(key[:0], marks.Key()), append(previous[:0], marks.Key()...)
				value, err := s.get(key)
				if err == nil {
					err = s.addToPart(ctx, &part, key, value, lifetimes)
				}
				if err != nil {
					return err
				}
				size += len(key) + len(value)
			}
			if err := marks.Error(); err != nil { // the part may lack some tiles of an id
				return err
			}
			if err := do(part); err != nil {
				return err
			}
		}
		return nil
	})
}

// get returns a copy of a value, or nil if there is none.
func (s *Store) get(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

func (s *Store) addToPart(ctx context.Context, part *featureclient.Update, key, value []byte, lifetimes map[series]int64) (err error) {
	switch key[0] {
	case nameSpace:
		r := wire.Open(value)
		if err := r.Err(); err != nil {
			return fmt.Errorf("text of id %d: %w", idOf(key), err)
		}
		part.Names[idOf(key)] = string(r.Rest())
	case attributeSpace:
		part.Attributes = append(part.Attributes, featureclient.AttributeRow{Entity: parseEntity(key), ID: idOf(key), Row: value})
	case listSpace:
		part.Lists[string(key[1:])] = value
	case tileSpace:
		row := featureclient.TileRow{Entity: parseEntity(key), ID: idOf(key), Row: value}
		row.Tile = featureclient.Tile{Size: int64(tail(key, 3)), Start: int64(tail(key, 2) ^ signBit)}
		of := series{row.Entity, row.Tile.Size}
		minutes, ok := lifetimes[of]
		if !ok {
			minutes, err = s.lifetime(ctx, of)
			lifetimes[of] = minutes
		}
		if minutes > 0 && minutes != forever {
			row.Expires = time.Unix((row.Tile.Start+minutes)*60, 0)
		}
		part.Tiles = append(part.Tiles, row)
	}
	return err
}

// parseEntity returns the entity in the key of a tile or of attributes.
func parseEntity(key []byte) string {
	n, width := binary.Uvarint(key[1:])
	return string(key[1+width:][:n])
}

// sameID reports whether two marks are for tiles of one id.
func sameID(a, b []byte) bool {
	return len(a) == len(b) && a[1] == tileMark && bytes.Equal(a[:len(a)-16], b[:len(b)-16])
}

func idOf(key []byte) pipeline.ID { return pipeline.ID(tail(key, 1)) }
