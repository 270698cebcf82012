//go:build integration

package ingest_test

import (
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationMirror(t *testing.T) {
	cfg := scylla.Config{Hosts: []string{storetest.CQL(t).Addr}, Keyspace: storetest.Name(t), Replication: 1}
	must(scylla.Migrate(t.Context(), cfg))
	store := must(scylla.Open(t.Context(), cfg))
	defer store.Close()
	cluster := gocql.NewCluster(cfg.Hosts...)
	cluster.Keyspace, cluster.Timeout = cfg.Keyspace, time.Minute
	session := must(cluster.CreateSession())
	defer session.Close()
	truncate := func(t *testing.T, tables ...string) {
		for _, table := range tables {
			iter := session.Query("SELECT * FROM " + table + " LIMIT 1").Iter()
			err := iter.Close()
			if iter.NumRows() > 0 { // truncating is slow
				err = session.Query("TRUNCATE " + table).Exec()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	empty := func(t *testing.T) ingest.Shared {
		truncate(t, "tiles", "attributes", "lists", "names", "owner")
		return store
	}
	testMirror(t, empty)
	t.Run("CounterKinds", func(t *testing.T) { testKinds(t, empty(t), 2, 1) })

	t.Run("CopiedTilesExpire", func(t *testing.T) {
		p := newSite(t, empty(t)).process()
		p.startAlone(mirrorSchema())
		p.check(p.send(p.batch()))
		p.check(p.start("p", mirrorSchema()))
		iter := session.Query("SELECT tile, TTL(value) FROM tiles").Iter()
		p.equal("there are window tiles", iter.NumRows() > len(p.items), true)
		for tile, ttl := int64(0), 0; iter.Scan(&tile, &ttl); {
			if (tile == 0) != (ttl == 0) || ttl > 12*86400 {
				t.Errorf("tile %d has a TTL of %d", tile, ttl)
			}
		}
		p.check(iter.Close())
	})
	t.Run("OtherWaysIn", func(t *testing.T) {
		p := newSite(t, empty(t)).process()
		p.check(p.start("p", mirrorSchema()))
		early := must(store.ReadOwner(t.Context()))
		p.check(p.send(p.batch()))
		p.wantRefusal(store.WriteFeatures(t.Context(), featureclient.Update{Tiles: []featureclient.TileRow{{Entity: "item"}}}), `"p"`)

		// The cluster is restored from a backup that lacks the last commit.
		truncate(t, "tiles")
		now := must(store.ReadOwner(t.Context()))
		early.Stamp = now.Stamp + 1
		must(store.SwapOwner(t.Context(), now, early))
		p.check(p.start("p", mirrorSchema()))
		p.wantLevel(mirrorSchema())

		truncate(t, "owner")
		p.wantRefusal(p.process().start("fresh", mirrorSchema()), "no record")
		p.wantRefusal(p.send([]ingest.Event{view("u", "0", p.now)}), "no record")
	})
}
