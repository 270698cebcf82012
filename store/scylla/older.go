package scylla

import (
	"context"
	"fmt"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// scanPage is how many rows a scan of a whole table reads at once.
const scanPage = 2000

// ScanOlder implements ingest.Shared. It reads the keys of three whole tables, a page at a time.
func (s *Store) ScanOlder(ctx context.Context, stamp int64, yield func(featureclient.Update) error) error {
	var (
		entity   string
		id, tile int64
		name     []byte
	)
	for _, table := range []struct {
		name, key string
		into      []any
		add       func(*featureclient.Update)
	}{
		{listsTable, "name", []any{&name}, func(u *featureclient.Update) { u.Lists[string(name)] = nil }},
		{tilesTable, "entity, id, tile", []any{&entity, &id, &tile}, func(u *featureclient.Update) {
			u.Tiles = append(u.Tiles, featureclient.TileRow{Entity: entity, ID: pipeline.ID(id), Tile: tileOfKey(tile)})
		}},
		{attributesTable, "entity, id", []any{&entity, &id}, func(u *featureclient.Update) {
			u.Attributes = append(u.Attributes, featureclient.AttributeRow{Entity: entity, ID: pipeline.ID(id)})
		}},
	} {
		// This is not declared with the others, since it has no partition to be routed by.
		scan := &statement{
			what: "scan " + table.name, cql: fmt.Sprintf("SELECT WRITETIME(value), %s FROM %s", table.key, s.cfg.qualify(table.name)),
			consistency: gocql.LocalQuorum, observer: s.cfg.Observer, lane: s.features.reads,
		}
		for from, more := []byte(nil), true; more; more = len(from) > 0 {
			var older featureclient.Update
			err := s.do(ctx, scan, nil, func(q *gocql.Query) error {
				var written int64
				older = featureclient.Update{Lists: map[string][]byte{}}
				iter := q.PageSize(scanPage).PageState(from).Iter()
				for columns := append([]any{&written}, table.into...); iter.Scan(columns...); {
					if written <= stamp {
						table.add(&older)
					}
				}
				next := append([]byte{}, iter.PageState()...)
				if err := iter.Close(); err != nil {
					return err
				}
				from = next
				return nil
			})
			if err == nil {
				err = yield(older)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
