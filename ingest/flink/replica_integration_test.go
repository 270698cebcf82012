//go:build integration

package flink_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

// checkOpenReplica has the job change what a replica has cached. The replica keeps a value until
// the job's log of changes names it, so it must come to read what a new client does.
func checkOpenReplica(t *testing.T, s *site, j job) {
	replica := must(featureclient.New(s.store, s.cfg.Schema()))
	read := func(features *featureclient.Client) map[string]string {
		r := newReader(s, time.Now())
		r.features = features
		r.values("item", []string{"1", "encore"}, "events_1h", "events_all", "year")
		r.values("user", []string{"latecomer"}, "deeds", "town")
		r.recent("latecomer")
		r.similar("encore")
		r.sets("follows/latecomer")
		return r.readings
	}
	// These reads last long enough for the replica to have found the log.
	for range 3 {
		read(replica)
		s.checkpoints(j, 1)
	}
	before, follow := read(replica), s.store.Follow()
	must(follow(t.Context()))

	p := newPlayer(s, "replica", lastAct, time.Now())
	p.put(item("1", "year", "1800"), item("encore", "year", "1801"))
	p.putUser("latecomer", "town", "Oslo")
	p.editSet("follows/latecomer", []string{"1"})
	p.write(ingest.Event{User: "latecomer", Item: "1", Action: "view"}, ingest.Event{User: "latecomer", Item: "encore", Action: "view"})
	s.catchUp(j)
	for giveUp := s.owner().Position + 60; ; s.checkpoints(j, 1) {
		got, want, changed := read(replica), read(s.features()), true
		for name := range want {
			changed = changed && want[name] != before[name]
		}
		if changed && maps.Equal(got, want) {
			break
		}
		if s.owner().Position > giveUp {
			t.Fatalf("the replica reads\n%v\nand a new client\n%v\nAll should have changed from\n%v", got, want, before)
		}
	}
	// Without a log that it can read, the replica would get there too, by emptying its cache.
	if log := must(follow(t.Context())); !log.Logged || log.Gap || len(log.Tiles) == 0 || len(log.Attributes) == 0 || len(log.Lists) == 0 {
		t.Errorf("the log of changes has %.500s", fmt.Sprintf("%+v", log))
	}
}
