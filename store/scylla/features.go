package scylla

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/wire"
	"github.com/winnowfeed/winnow/pipeline"
)

// maxKey is the bytes in the name of an entity, list or family. A partition key takes 65,535.
const maxKey = 60_000

var _ featureclient.Store = (*Store)(nil)

// features is the statements of the feature tables. All writes are UPDATEs, which
// leave no row marker, so setting a value to null deletes its row.
type features struct {
	reads, writes *lane
	clock         *clock
	lastStamp     atomic.Int64
	log           changeLog

	getTiles, setTile            *statement
	getAttributes, setAttributes *statement
	getName, setName             *statement
	getList, setList             *statement
	getPart, setPart, dropParts  *statement
	getCells, setCell            *statement

	getOwner, firstOwner, swapOwner *statement
}

func (s *Store) declareRead(table, cql string, sample ...any) *statement {
	return s.declare(statement{
		what: "select from " + table, cql: fmt.Sprintf(cql, s.cfg.qualify(table)), sample: sample,
		consistency: gocql.LocalQuorum, hedge: hedgeReads, observer: s.cfg.Observer, lane: s.features.reads,
	})
}

func (s *Store) declareWrite(table, cql string, sample ...any) *statement {
	st := s.declareRead(table, cql, sample...)
	st.what, st.hedge, st.lane = "write to "+table, hedgeWrites, s.features.writes
	return st
}

func (s *Store) declareFeatures() {
	f := &s.features
	f.clock = s.clock
	f.reads, f.writes = newLane("scylla's feature reads", featureReads), newLane("scylla's feature writes", featureWrites)
	f.getTiles = s.declareRead(tilesTable, "SELECT tile, value, WRITETIME(value) FROM %s WHERE entity = ? AND id = ? AND tile IN ?", "e", 0, nil)
	f.setTile = s.declareWrite(tilesTable, "UPDATE %s USING TTL ? SET value = ? WHERE entity = ? AND id = ? AND tile = ?", 0, nil, "e", 0, 0)
	f.getAttributes = s.declareRead(attributesTable, "SELECT value FROM %s WHERE entity = ? AND id = ?", "e", 0)
	f.setAttributes = s.declareWrite(attributesTable, "UPDATE %s SET value = ? WHERE entity = ? AND id = ?", nil, "e", 0)
	f.getName = s.declareRead(namesTable, "SELECT value FROM %s WHERE id = ?", 0)
	f.setName = s.declareWrite(namesTable, "UPDATE %s SET value = ? WHERE id = ?", nil, 0)
	s.declareLists()
	s.declareFamilies()
	s.declareOwner()
	s.declareChanges()
}

func checkEntity(entity string) error { return checkName("an entity", entity) }

func checkName(what, name string) error {
	if name == "" || len(name) > maxKey || !utf8.ValidString(name) {
		return invalid("%s must be 1 to %d bytes of UTF-8", what, maxKey)
	}
	return nil
}

// ReadAttributes implements [featureclient.Store].
func (s *Store) ReadAttributes(ctx context.Context, entity string, ids []pipeline.ID, yield func(id int, row []byte) error) error {
	if err := checkEntity(entity); err != nil {
		return err
	}
	var out gate
	var name any = encoded(entity)
	return s.features.reads.each(ctx, len(ids), func(ctx context.Context, i int, buf *result) error {
		if err := s.read(ctx, s.features.getAttributes, buf, name, int64(ids[i])); err != nil || buf.len() == 0 {
			return err
		}
		return out.pass(func() error { return yield(i, buf.at(0)) })
	})
}

// ReadNames implements [featureclient.Store].
func (s *Store) ReadNames(ctx context.Context, ids []pipeline.ID) ([]string, error) {
	names := make([]string, len(ids))
	return names, s.features.reads.each(ctx, len(ids), func(ctx context.Context, i int, buf *result) error {
		if err := s.read(ctx, s.features.getName, buf, int64(ids[i])); err != nil || buf.len() == 0 {
			return err
		}
		r := wire.Open(buf.at(0))
		if err := r.Err(); err != nil {
			return fmt.Errorf("scylla: text of id %d: %w", ids[i], err)
		}
		names[i] = string(r.Rest())
		return nil
	})
}

// WriteFeatures implements [featureclient.Store]. Writes are ordered by the
// cluster's clock. If the call fails, part of the update may be stored; it is safe
// to repeat. Once the counters have an owner, tiles are refused with ingest.ErrOwned.
func (s *Store) WriteFeatures(ctx context.Context, update featureclient.Update) error {
	if len(update.Tiles) > 0 {
		owner, err := s.ReadOwner(ctx)
		if err != nil {
			return err
		}
		if owner != (ingest.Owner{}) {
			return fmt.Errorf("scylla: %w: %q", ingest.ErrOwned, owner.Name)
		}
	}
	return s.writeFeatures(ctx, update, s.features.stamp(), true)
}

// stamp returns the cluster's time, but never the same twice or an earlier one.
func (f *features) stamp() time.Time {
	for {
		last := f.lastStamp.Load()
		if next := max(last+1, f.clock.now().UnixMicro()); f.lastStamp.CompareAndSwap(last, next) {
			return time.UnixMicro(next)
		}
	}
}

// WriteStamped implements ingest.Shared. The stamp is the CQL write timestamp.
func (s *Store) WriteStamped(ctx context.Context, update featureclient.Update, stamp int64) error {
	if stamp <= 0 {
		return invalid("a stamp must be positive")
	}
	return s.writeFeatures(ctx, update, time.UnixMicro(stamp), false)
}

// writeFeatures checks the whole update before it writes any of it.
func (s *Store) writeFeatures(ctx context.Context, u featureclient.Update, at time.Time, tidy bool) error {
	f := &s.features
	tiles := latestTiles(u.Tiles)
	rows, err := f.tileMutations(tiles, s.Now())
	if err != nil {
		return err
	}
	type key struct {
		entity string
		id     pipeline.ID
	}
	// Of two values with one timestamp the server would keep the greater, not the later.
	seen := make(map[key]bool, len(u.Attributes))
	for _, a := range slices.Backward(u.Attributes) {
		if err := cmp.Or(checkEntity(a.Entity), checkSize(a.ID, a.Row)); err != nil {
			return err
		}
		if k := (key{a.Entity, a.ID}); !seen[k] {
			seen[k], rows = true, append(rows, one(f.setAttributes, bytes.Clone(a.Row), a.Entity, int64(a.ID)))
		}
	}
	for id, text := range u.Names {
		if len(text) > maxRow {
			return invalid("the text of id %d is over the limit of %d bytes", id, maxRow)
		}
		rows = append(rows, one(f.setName, append([]byte{wire.Version}, text...), int64(id)))
	}
	parts, heads, leftovers, err := f.listMutations(u.Lists, at, tidy)
	if err != nil {
		return err
	}
	for _, step := range [][]mutation{append(rows, parts...), heads, leftovers} {
		if err := s.apply(ctx, step, at); err != nil {
			return err
		}
	}
	return s.logChanges(ctx, encodeChanges(tiles, u, at.UnixMicro()))
}
