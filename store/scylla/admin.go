package scylla

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/gocql/gocql"
)

// Schema changes are far slower than queries.
const adminTimeout, agreementTimeout = 30 * time.Second, 10 * time.Second

// An admin is a short-lived session that inspects a cluster and changes its
// schema. Its Datacenter is known to exist.
type admin struct {
	dialect
	session *gocql.Session
	version string   // the server's name and version, for messages
	nodes   int      // in the datacenter
	racks   []string // of the datacenter
}

func connectAdmin(ctx context.Context, cfg Config) (*admin, error) {
	cfg, err := cfg.resolveToConnect()
	if err != nil {
		return nil, err
	}
	if cfg.AddressTranslator == nil {
		if cfg.AddressTranslator, err = cfg.loneNodeTranslator(ctx); err != nil {
			return nil, err
		}
	}
	cluster := cfg.cluster()
	found := takeCensus(cluster)
	cluster.Timeout = max(cfg.Timeout, adminTimeout)
	cluster.MaxWaitSchemaAgreement = agreementTimeout
	cluster.PoolConfig.HostSelectionPolicy = sameNode{gocql.RoundRobinHostPolicy(), cfg.Datacenter}
	session, err := connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	a := &admin{dialect: dialect{Config: cfg}, session: session}
	if err = a.locate(found); err == nil {
		err = a.identify(ctx)
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	return a, nil
}

// sameNode has every process try the nodes in one order, its own datacenter first.
// Cassandra orders the schema changes that one node receives, but two nodes that
// create a table at once give it two identities.
type sameNode struct {
	gocql.HostSelectionPolicy
	datacenter string
}

func (p sameNode) Pick(q gocql.ExecutableQuery) gocql.NextHost {
	var hosts []gocql.SelectedHost
	next := p.HostSelectionPolicy.Pick(q)
	for h := next(); h != nil; h = next() {
		hosts = append(hosts, h)
	}
	rank := func(h gocql.SelectedHost) string {
		if h.Info().DataCenter() == p.datacenter {
			return "0" + h.Info().HostID()
		}
		return "1" + h.Info().HostID()
	}
	slices.SortFunc(hosts, func(a, b gocql.SelectedHost) int { return cmp.Compare(rank(a), rank(b)) })
	return func() (h gocql.SelectedHost) {
		if len(hosts) > 0 {
			h, hosts = hosts[0], hosts[1:]
		}
		return h
	}
}

// copies returns the keyspace's replication in the datacenter, or 0 if there is no
// such keyspace.
func (a *admin) copies(ctx context.Context) (int, error) {
	var replication map[string]string
	err := a.session.Query("SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?", a.Keyspace).
		WithContext(ctx).Scan(&replication)
	if errors.Is(err, gocql.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, failure(ctx, "read the keyspace's replication", err)
	}
	n, _ := strconv.Atoi(cmp.Or(replication[a.Datacenter], replication["replication_factor"]))
	if n == 0 {
		return 0, invalid("keyspace %s has no replicas in datacenter %q; its replication is %v", a.Keyspace, a.Datacenter, replication)
	}
	return n, nil
}

// ttls returns the default TTL of each table in the keyspace.
func (a *admin) ttls(ctx context.Context) (map[string]time.Duration, error) {
	ttls := map[string]time.Duration{}
	iter := a.session.Query("SELECT table_name, default_time_to_live FROM system_schema.tables WHERE keyspace_name = ?", a.Keyspace).
		WithContext(ctx).Iter()
	for name, seconds := "", 0; iter.Scan(&name, &seconds); {
		ttls[name] = time.Duration(seconds) * time.Second
	}
	return ttls, failure(ctx, "list the tables", iter.Close())
}

// versions returns the migrations that have been applied.
func (a *admin) versions(ctx context.Context) (map[int]bool, error) {
	done := map[int]bool{}
	for i := range a.migrations() {
		// One at a time: a scan would fail while any part of the ring is down.
		err := untilSchemaArrives(ctx, func() error {
			iter := a.session.Query(a.selectVersion(), i+1).WithContext(ctx).Iter()
			done[i+1] = iter.NumRows() > 0
			return iter.Close()
		})
		if err != nil {
			return nil, failure(ctx, "read the schema's version", err)
		}
	}
	return done, nil
}

func (c Config) selectVersion() string {
	return "SELECT version FROM " + c.qualify(versionsTable) + " WHERE version = ?"
}
