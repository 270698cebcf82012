//go:build integration

package scylla_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

type (
	update  = featureclient.Update
	tileRow = featureclient.TileRow
)

func TestIntegrationFeatures(t *testing.T) {
	addr := storetest.CQL(t).Addr
	cfg := config(t, addr)
	migrate(t, cfg)
	r := rig{addr, cfg, direct(t, addr)}
	t.Run("Store", func(t *testing.T) {
		storetest.Features(t, func(t *testing.T) featureclient.Store { return r.emptied(t, "tiles") })
	})
	t.Run("Families", func(t *testing.T) {
		storetest.Families(t, func(t *testing.T) featureclient.FamilyStore { return r.emptied(t, "cells") })
	})
	t.Run("OneRoutedQueryAnEntity", r.oneQuery)
	t.Run("ManyTilesAreFromOneMoment", r.manyTiles)
	t.Run("Expiry", r.featureExpiry)
	t.Run("LongLists", r.longLists)
	t.Run("Stamps", r.stamps)
	t.Run("HistoryOutlivesAFeatureBurst", r.burst)
}

func (r rig) emptied(t *testing.T, tables ...string) *scylla.Store {
	for _, table := range tables {
		r.exec(t, "TRUNCATE %s.%s", r.cfg.Keyspace, table)
	}
	return open(t, r.cfg)
}

func sequence(n int) []pipeline.ID {
	ids := make([]pipeline.ID, n)
	for i := range ids {
		ids[i] = pipeline.ID(i)
	}
	return ids
}

// minutes returns the last n tiles of a minute, latest first.
func minutes(n int) []featureclient.Tile {
	tiles, now := make([]featureclient.Tile, n), tile.Minute(time.Now())
	for i := range tiles {
		tiles[i] = tile.At(1, now-int64(i))
	}
	return tiles
}

func fill(entity string, ids []pipeline.ID, tiles []featureclient.Tile, row []byte) (u update) {
	for _, id := range ids {
		for _, t := range tiles {
			u.Tiles = append(u.Tiles, tileRow{Entity: entity, ID: id, Tile: t, Row: row})
		}
	}
	return u
}

func readTiles(ctx context.Context, s *scylla.Store, entity string, ids []pipeline.ID, tiles []featureclient.Tile) (map[string]int, error) {
	rows := map[string]int{}
	return rows, s.ReadTiles(ctx, entity, ids, tiles, func(_, _ int, row []byte) error { rows[string(row)]++; return nil })
}

func wantTiles(t *testing.T, s *scylla.Store, entity string, ids []pipeline.ID, tiles []featureclient.Tile, want string) {
	t.Helper()
	if got, err := readTiles(t.Context(), s, entity, ids, tiles); fmt.Sprint(got) != "map["+want+"]" || err != nil {
		t.Errorf("read %v (%v), want %s", got, err, want)
	}
}

func (r rig) oneQuery(t *testing.T) {
	var (
		queries, batches atomic.Int64
		sample           atomic.Pointer[gocql.ObservedQuery]
	)
	cfg := r.cfg
	cfg.Observer = observer(func(q gocql.ObservedQuery) { queries.Add(1); sample.Store(&q) })
	cfg.Hosts = []string{proxy(t, r.addr, func(r *request) bool {
		if r.header[4] == opBatch {
			batches.Add(1)
		}
		return true
	})}
	s, ids, tiles := open(t, cfg), sequence(300), minutes(101)
	check(t, s.WriteFeatures(t.Context(), fill("counted", ids, tiles[:6], []byte("x"))))
	if batches.Load() != 75 { // Four share each, which still leaves enough to fill the 64 writes in flight.
		t.Errorf("300 entities took %d batches", batches.Load())
	}
	for asked, want := range map[int]int64{6: 300, 100: 300, 101: 900} {
		queries.Store(0)
		if wantTiles(t, s, "counted", ids, tiles[:asked], "x:1800"); queries.Load() != want {
			t.Errorf("%d tiles of 300 entities took %d queries, want %d", asked, queries.Load(), want)
		}
	}

	// The key that the driver hashes must be the partition's, as a server lays it out.
	q := sample.Load()
	key, err := r.session.Query(q.Statement, q.Values...).GetRoutingKey()
	check(t, err)
	want := append(binary.BigEndian.AppendUint64([]byte("\x00\x07counted\x00\x00\x08"), uint64(q.Values[1].(int64))), 0)
	if !bytes.Equal(key, want) {
		t.Errorf("the routing key is %q, want %q", key, want)
	}
}

func (r rig) manyTiles(t *testing.T) {
	s, ids, tiles := open(t, r.cfg), sequence(1), minutes(250)
	write := func(version int) error {
		return s.WriteFeatures(t.Context(), fill("wide", ids, tiles, fmt.Append(nil, version)))
	}
	check(t, write(0))
	// A write lands between each of the first queries and the next.
	var version int
	cfg := r.cfg
	cfg.Observer = observer(func(gocql.ObservedQuery) {
		if version < 7 {
			if version++; write(version) != nil {
				t.Error("the write failed")
			}
		}
	})
	wantTiles(t, open(t, cfg), "wide", ids, tiles, "7:250")

	// More than a batch can hold.
	check(t, s.WriteFeatures(t.Context(), fill("wide", ids, minutes(70_000), []byte("x"))))
	wantTiles(t, s, "wide", ids, minutes(70_000)[69_000:69_100], "x:100")
}

func (r rig) featureExpiry(t *testing.T) {
	s, now, tiles := open(t, r.cfg), time.Now(), minutes(4)
	u := fill("brief", sequence(1), tiles, []byte("x"))
	u.Tiles[0].Expires, u.Tiles[1].Expires, u.Tiles[2].Expires = now.Add(time.Hour), now.Add(-time.Hour), now.AddDate(50, 0, 0)
	check(t, s.WriteFeatures(t.Context(), u))
	wantTiles(t, s, "brief", sequence(1), tiles, "x:3")
	for i, want := range map[int]int{0: 3900, 2: 0, 3: 0} {
		var ttl int
		check(t, r.session.Query("SELECT TTL(value) FROM "+r.cfg.Keyspace+".tiles WHERE entity = 'brief' AND id = 0 AND tile = ?",
			1<<32+tiles[i].Start).Scan(&ttl))
		if ttl > want || ttl < want-30 {
			t.Errorf("tile %d has %d seconds left, want %d", i, ttl, want)
		}
	}

	lasting := featureclient.Cell{Time: now.Add(-time.Hour), Value: []byte("older")}
	expired := featureclient.Cell{Time: now.Add(-time.Minute), Expires: now.Add(-time.Second), Value: []byte("newer")}
	for _, c := range []featureclient.Cell{lasting, expired, lasting} {
		check(t, s.WriteCells(t.Context(), "brief", []featureclient.Cell{c}))
	}
	time.Sleep(2 * time.Second)
	if got, err := s.ReadCells(t.Context(), "brief", sequence(1), []uint32{0}); err != nil || got[0] != nil {
		t.Errorf("an expired cell left %q (%v)", got, err)
	}
}

func (r rig) longLists(t *testing.T) {
	s, random := open(t, r.cfg), rand.NewChaCha8([32]byte{})
	versions := [][]byte{make([]byte, 19_000_000), make([]byte, 3<<20), make([]byte, 1<<20+1), {}} // the first is 1,000,000 entries at their longest
	for _, v := range versions {
		_, _ = random.Read(v)
	}
	read := func() (int, error) {
		got, err := s.ReadLists(t.Context(), []string{"long"})
		for i, v := range versions {
			if err == nil && got[0] != nil && bytes.Equal(got[0], v) {
				return i, nil
			}
		}
		return 0, fmt.Errorf("read %d bytes that were never written (%w)", len(got[0]), err)
	}
	var (
		g    errgroup.Group
		done atomic.Bool
	)
	defer done.Store(true)
	for i, v := range versions {
		check(t, s.WriteFeatures(t.Context(), update{Lists: map[string][]byte{"long": v}}))
		if got, err := read(); got != i || err != nil {
			t.Errorf("read version %d (%v), want %d", got, err, i)
		}
		if i == 0 {
			g.Go(func() (err error) {
				for err == nil && !done.Load() {
					_, err = read()
				}
				return err
			})
		}
	}
	done.Store(true)
	check(t, g.Wait())
	var parts int
	check(t, r.session.Query("SELECT count(*) FROM "+r.cfg.Keyspace+".list_parts WHERE name = ?", "long").Scan(&parts))
	if parts != 0 {
		t.Errorf("%d parts are left over", parts)
	}
}

func (r rig) stamps(t *testing.T) {
	s, ids, tiles := open(t, r.cfg), sequence(1), minutes(3)
	for _, step := range []struct {
		row   []byte
		stamp int64
		want  string
	}{{[]byte("a"), 20, "a:3"}, {[]byte("z"), 10, "a:3"}, {nil, 30, ""}, {[]byte("z"), 25, ""}, {[]byte("b"), 31, "b:3"}} {
		check(t, s.WriteStamped(t.Context(), fill("stamped", ids, tiles, step.row), step.stamp))
		wantTiles(t, s, "stamped", ids, tiles, step.want)
	}
	twice := fill("stamped", ids, tiles, []byte("z"))
	twice.Tiles = append(twice.Tiles, fill("stamped", ids, tiles, []byte("c")).Tiles...)
	check(t, s.WriteFeatures(t.Context(), twice))
	wantTiles(t, s, "stamped", ids, tiles, "c:3")

	bad := fill("stamped", ids, tiles, []byte("d"))
	bad.Lists = map[string][]byte{strings.Repeat("n", 70_000): {1}}
	wantError(t, s.WriteFeatures(t.Context(), bad), pipeline.ErrInvalid, "list's name")
	wantTiles(t, s, "stamped", ids, tiles, "c:3")
}

// The server never answers for one entity, so its queries pile up and then fail.
func (r rig) burst(t *testing.T) {
	var hung atomic.Int64
	cfg := r.cfg
	cfg.Timeout = 4 * time.Second
	cfg.Hosts = []string{proxy(t, r.addr, func(r *request) bool {
		if bytes.Contains(r.body, []byte("hung entity")) {
			hung.Add(1)
			return false
		}
		return true
	})}
	s, tiles := open(t, cfg), minutes(8)
	wantTiles(t, s, "prepared", sequence(10), tiles, "")
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { _, _ = readTiles(ctx, s, "hung entity", sequence(2000), tiles) })
	}
	for deadline := time.Now().Add(time.Second); hung.Load() < 128 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	check(t, put(t, s, "calm", sent, time.Now()))
	if wantRows(t, s, "calm", sent, 1); hung.Load() != 128 {
		t.Errorf("%d queries are in flight, want 128", hung.Load())
	}
	cancel()
	wg.Wait()

	var err error
	for range 10 {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err = readTiles(ctx, s, "hung entity", sequence(10), tiles)
		cancel()
	}
	wantError(t, err, pipeline.ErrUnavailable, "circuit breaker of scylla's feature reads is open")
	wantRows(t, s, "calm", sent, 1)
}
