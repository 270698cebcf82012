//go:build integration

package winnow_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/pipeline/experiment/exposure"
	"github.com/winnowfeed/winnow/store/storetest"
)

// rowsOfUser returns the tables that have a row with the user's id or town in it, or that is keyed
// by the hash of the id or of a pair.
func rowsOfUser(t *testing.T, session *gocql.Session, keyspace, user string) (tables []string) {
	t.Helper()
	id := pipeline.IDOf(user)
	traces := []string{user, leaversTown, fmt.Sprint(int64(id)), fmt.Sprint(int64(featureclient.PairID(id, 1)))}
	names, err := session.Query("SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", keyspace).Iter().SliceMap()
	noError(t, err)
	for _, name := range names {
		rows, err := session.Query(fmt.Sprintf("SELECT * FROM %s.%s", keyspace, name["table_name"])).Iter().SliceMap()
		noError(t, err)
		text := fmt.Sprintf("%s %v", rows, rows) // The first shows blobs as text.
		for _, trace := range traces {
			if strings.Contains(text, trace) {
				tables = append(tables, name["table_name"].(string))
				break
			}
		}
	}
	return tables
}

func awaitKnown(t *testing.T, svc *winnow.Service, user, want string) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); knownOf(t, svc, user) != want && time.Now().Before(giveUp); {
		time.Sleep(50 * time.Millisecond)
	}
	wantKnown(t, svc, user, want)
}

func TestIntegrationUsersLeaveCQLThroughKafka(t *testing.T) {
	ctx, name, addr := t.Context(), storetest.Name(t), storetest.CQL(t).Addr
	stores := fmt.Sprintf("scylla: {hosts: [%q], keyspace: %s, replication: 1}\n", addr, name)
	topic := fmt.Sprintf("kafka: {brokers: [%q], topic: %s, group: %[2]s, partitions: 2, consume: true}\n", storetest.Kafka(t).Addr, name)
	cfg, _ := configFile(t, "data: store\n"+stores+topic+personalConfig)
	_, err := winnow.Migrate(ctx, cfg)
	noError(t, err)
	cluster := gocql.NewCluster(addr)
	cluster.Timeout = time.Minute
	session, err := cluster.CreateSession()
	noError(t, err)
	defer session.Close()

	svc := startService(t, cfg)
	personalise(t, svc, "visitor-9d2e", leaversTown)
	noError(t, svc.Sets().EditSets(ctx, []ingest.SetEdit{{Name: "follows/visitor-9d2e", Add: []string{"a"}}}))
	awaitKnown(t, svc, "visitor-9d2e", allKnown)
	noError(t, svc.MergeUser(ctx, "visitor-9d2e", leaver))
	awaitKnown(t, svc, leaver, "[1 30 NaN 1] 1 recent, 0 picks, 0 unseen")
	awaitKnown(t, svc, "visitor-9d2e", nothingKnown)
	if follows, err := svc.Features().Set(ctx, "follows/"+leaver); follows.Len() != 1 {
		t.Errorf("the merged user follows %d, %v", follows.Len(), err)
	}

	readerConfig, _ := configFile(t, stores+personalConfig)
	readerConfig.InMemory = false
	err = openService(t, readerConfig).DeleteUsers(ctx, []string{"stranger"})
	if err == nil || !strings.Contains(err.Error(), "could not reach events, counters") {
		t.Errorf("a replica with no writer said: %v", err)
	}

	personalise(t, svc, leaver, leaversTown)
	awaitKnown(t, svc, leaver, "[2 30 7 2] 1 recent, 1 picks, 0 unseen")
	if tables := rowsOfUser(t, session, name, leaver); len(tables) < 6 {
		t.Fatalf("before the deletion, the user is only in %s", tables)
	}
	noError(t, svc.DeleteUsers(ctx, []string{leaver}))
	awaitKnown(t, svc, leaver, nothingKnown)
	noError(t, svc.Close()) // This waits for the write that the reader has begun.
	for _, user := range []string{leaver, "visitor-9d2e"} {
		if tables := rowsOfUser(t, session, name, user); len(tables) > 0 {
			t.Errorf("%s is still in %s", user, tables)
		}
	}
}

func TestIntegrationAReplicaDeletesTheExposuresOfAMergedVisitor(t *testing.T) {
	ctx, name := t.Context(), storetest.Name(t)
	shared := fmt.Sprintf("exposures: log\nscylla: {hosts: [%q], keyspace: %s, replication: 1}\nkafka: {brokers: [%q], topic: %[2]s, partitions: 1}\n",
		storetest.CQL(t).Addr, name, storetest.Kafka(t).Addr) + "pipeline: [given, top]"
	var (
		configs  [2]winnow.Config
		replicas [2]*winnow.Service
	)
	for i := range replicas { // Each has a folder of its own, and neither counts events.
		configs[i], _ = configFile(t, shared)
		_, err := winnow.Migrate(ctx, configs[i])
		noError(t, err)
		replicas[i] = openService(t, configs[i])
		for _, user := range []string{"visitor", leaver, "stayer"} {
			_, err = replicas[i].Feeds().Run(ctx, pipeline.Request{User: user, Now: time.Now().Add(-time.Minute)})
			noError(t, err)
		}
	}
	noError(t, replicas[0].MergeUser(ctx, "visitor", leaver))
	for i, replica := range replicas {
		noError(t, replica.DeleteUsers(ctx, []string{leaver}))
		var logged []string
		for record, err := range exposure.Read(configs[i].Exposures) {
			noError(t, err)
			logged = append(logged, record.User)
		}
		if fmt.Sprint(logged) != "[stayer]" {
			t.Errorf("replica %d has exposures of %s", i, logged)
		}
	}
}

func TestIntegrationADeletedUserLeavesRedis(t *testing.T) {
	cfg, _ := configFile(t, fmt.Sprintf("redis: {hosts: [%q], prefix: %s}", storetest.Redis(t).Addr, storetest.Name(t))+personalConfig)
	svc := openService(t, cfg)
	personalise(t, svc, leaver, leaversTown)
	personalise(t, svc, "stayer", "Home")
	wantKnown(t, svc, leaver, allKnown)
	noError(t, svc.DeleteUsers(t.Context(), []string{leaver}))
	wantKnown(t, svc, leaver, nothingKnown)
	wantKnown(t, svc, "stayer", allKnown)
}
