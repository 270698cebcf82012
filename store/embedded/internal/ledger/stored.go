package ledger

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
	"github.com/winnowfeed/winnow/store/embedded/internal/kv"
)

// This file has the features that are stored as they were given.

// ReadTiles implements [featureclient.Store]. The tiles of an entity that the ledger counts are
// worked out from its rows. Any others are those that WriteFeatures was given.
func (l *Ledger) ReadTiles(ctx context.Context, entity string, ids []pipeline.ID, tiles []featureclient.Tile, yield func(id, tile int, row []byte) error) error {
	s := l.current.Load()
	e := s.counted(entity)
	if e == nil {
		byID, byTile := kv.Order(ids, cmp.Compare), kv.Order(tiles, featureclient.Tile.Compare)
		place := func(n int) (id, tile int) { return byID[n%len(ids)], byTile[n/len(ids)] }
		return l.db.Lookup(ctx, len(ids)*len(tiles),
			func(dst []byte, n int) []byte { i, t := place(n); return keys.Tile(dst, entity, tiles[t], ids[i]) },
			func(n int, row []byte) error { i, t := place(n); return yield(i, t, row) })
	}

	rows := make([][]byte, len(ids)*len(tiles))
	err := s.readRows(ctx, e, ids, func(i int, r *row) {
		for t, key := range tiles {
			rows[i*len(tiles)+t] = e.appendTile(nil, r, key)
		}
	})
	for n := 0; n < len(rows) && err == nil; n++ {
		if rows[n] != nil {
			err = yield(n/len(tiles), n%len(tiles), rows[n])
		}
	}
	return err
}

// ReadAttributes implements [featureclient.Store].
func (l *Ledger) ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error {
	byID := kv.Order(ids, cmp.Compare)
	return l.db.Lookup(ctx, len(ids),
		func(dst []byte, i int) []byte { return keys.Entity(dst, keys.Attributes, entity, ids[byID[i]]) },
		func(i int, row []byte) error { return yield(byID[i], row) })
}

// storedLists reads the lists that are stored whole.
type storedLists struct{ db *kv.DB }

func (s storedLists) ReadLists(ctx context.Context, names []string) ([][]byte, error) {
	lists, byName := make([][]byte, len(names)), kv.Order(names, cmp.Compare)
	return lists, s.db.Lookup(ctx, len(names),
		func(dst []byte, i int) []byte { return keys.List(dst, names[byName[i]]) },
		func(i int, blob []byte) error {
			lists[byName[i]] = bytes.Clone(blob)
			return nil
		})
}

// ReadNames implements [featureclient.Store].
func (l *Ledger) ReadNames(ctx context.Context, ids []pipeline.ID) ([]string, error) {
	return l.readTexts(ctx, keys.Names, ids)
}

func (l *Ledger) readTexts(ctx context.Context, kind byte, ids []pipeline.ID) ([]string, error) {
	texts, byID := make([]string, len(ids)), kv.Order(ids, cmp.Compare)
	return texts, l.db.Lookup(ctx, len(ids),
		func(dst []byte, i int) []byte { return keys.Number(dst, kind, uint64(ids[byID[i]])) },
		func(i int, value []byte) (err error) {
			texts[byID[i]], err = decodeText(ids[byID[i]], value)
			return err
		})
}

func decodeText(id pipeline.ID, value []byte) (string, error) {
	in := wire.Open(value)
	if err := in.Err(); err != nil {
		return "", fmt.Errorf("text of id %d: %w", id, err)
	}
	return string(in.Rest()), nil
}

func setText(b *kv.Batch, kind byte, id pipeline.ID, text string) {
	b.Set(keys.Number(b.Key, kind, uint64(id)), append([]byte{wire.Version}, text...))
}

// WriteFeatures implements [featureclient.Store]. The whole update is atomic.
func (l *Ledger) WriteFeatures(ctx context.Context, u featureclient.Update) error {
	fill := func(b *kv.Batch) error { //nolint:unparam // kv.DB.Write takes a function that may fail.
		for _, t := range u.Tiles {
			b.Set(keys.Tile(b.Key, t.Entity, t.Tile, t.ID), t.Row)
		}
		for _, a := range u.Attributes {
			b.Set(keys.Entity(b.Key, keys.Attributes, a.Entity, a.ID), a.Row)
		}
		for name, blob := range u.Lists {
			if blob == nil {
				b.Delete(keys.List(b.Key, name))
			} else {
				b.Set(keys.List(b.Key, name), blob)
			}
		}
		for id, text := range u.Names {
			setText(b, keys.Names, id, text)
		}
		return nil
	}
	return l.change(ctx, func(ctx context.Context, s *state) error {
		if len(u.Attributes) > 0 {
			clear(s.values)
		}
		if blob, ok := u.Lists[manifest.Name]; ok {
			m, err := manifest.Decode(blob)
			if err != nil {
				return harmless(err)
			}
			s.manifest = m
		}
		if s.unsent == nil {
			return harmless(l.db.Write(ctx, fill))
		}
		// Nothing in the log would tell a shared store of this write, so until that store has it,
		// the ledger on disk says that it lacks everything.
		unsent := s.unsent
		s.unsent = nil
		if err := s.store(ctx, fill); err != nil || s.send == nil {
			return err
		}
		if err := s.send(ctx, u); err != nil {
			return harmless(err)
		}
		s.unsent = unsent
		return s.checkpoint(ctx, nil)
	})
}
