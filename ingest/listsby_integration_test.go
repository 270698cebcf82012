//go:build integration

package ingest_test

import (
	"testing"

	"github.com/winnowfeed/winnow/store/scylla"
	"github.com/winnowfeed/winnow/store/storetest"
)

func TestIntegrationListsByAttributeAndSets(t *testing.T) {
	cfg := scylla.Config{Hosts: []string{storetest.CQL(t).Addr}, Keyspace: storetest.Name(t), Replication: 1}
	must(scylla.Migrate(t.Context(), cfg))
	store := must(scylla.Open(t.Context(), cfg))
	defer store.Close()
	testListsBy(t, store, 8)
}
