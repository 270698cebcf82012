package scylla

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gocql/gocql"
)

// oldestCassandra is the first major version that has the keyspace system_schema.
const oldestCassandra = 3

// A server is what a cluster's software can do. The zero value is Cassandra.
type server struct {
	tombstoneModes     bool // it has the table option tombstone_gc
	tablets            bool
	tabletTransactions bool // lightweight transactions work in a keyspace that has tablets
}

// currentScylla is ScyllaDB 2025.4 or later.
func currentScylla() server {
	return server{tombstoneModes: true, tablets: true, tabletTransactions: true}
}

// tabletsBreakCounters reports whether a keyspace with tablets could not record its counters' owner.
func (s server) tabletsBreakCounters() bool { return s.tablets && !s.tabletTransactions }

// identify learns what the cluster runs, and refuses a version that is too old.
//
// ScyllaDB gives every client a fixed release_version of Cassandra's, and shows its own only to
// roles that may read system.versions. So it is judged by the features that its nodes list.
func (a *admin) identify(ctx context.Context) error {
	var release string
	if err := a.session.Query("SELECT release_version FROM system.local WHERE key = 'local'").WithContext(ctx).Scan(&release); err != nil {
		return failure(ctx, "read the server's version", err)
	}
	major, _, _ := strings.Cut(release, ".")
	if n, err := strconv.Atoi(major); err == nil && n < oldestCassandra {
		return invalid("the server is Cassandra %s; it must be %d.0 or later", release, oldestCassandra)
	}
	byNode, err := a.supportedFeatures(ctx)
	if err != nil {
		return err
	}
	if len(byNode) == 0 {
		a.version = "Cassandra " + release
		return nil
	}
	// During an upgrade, a feature is off until the last node has it.
	everywhere := func(feature string) bool {
		return !slices.ContainsFunc(byNode, func(features []string) bool { return !slices.Contains(features, feature) })
	}
	a.server = server{
		tombstoneModes: everywhere("TOMBSTONE_GC_OPTIONS"), tablets: everywhere("TABLETS"), tabletTransactions: everywhere("LWT_WITH_TABLETS"),
	}
	var number string
	_ = a.session.Query("SELECT version FROM system.versions WHERE key = 'local'").WithContext(ctx).Scan(&number) // It is only for messages.
	a.version = strings.TrimSpace("ScyllaDB " + number)
	return nil
}

// supportedFeatures returns the features that each node lists, or nothing for Cassandra.
func (a *admin) supportedFeatures(ctx context.Context) (byNode [][]string, err error) {
	for _, table := range []string{"system.local", "system.peers"} {
		iter := a.session.Query("SELECT supported_features FROM " + table).WithContext(ctx).Iter()
		for list := ""; iter.Scan(&list); {
			if list != "" {
				byNode = append(byNode, strings.Split(list, ","))
			}
		}
		err := iter.Close()
		if code, ok := errorCode(err); err != nil && (!ok || code != gocql.ErrCodeInvalid) { // Invalid means no such column.
			return nil, failure(ctx, "read the server's features", err)
		}
	}
	return byNode, nil
}

// driverRoutesTablets reports whether ScyllaDB's fork of the driver is linked.
func driverRoutesTablets() bool {
	_, ok := reflect.TypeFor[*gocql.Session]().MethodByName("ForEachTablet")
	return ok
}

// usesTablets reports whether the keyspace exists and has tablets.
func (a *admin) usesTablets(ctx context.Context) (bool, error) {
	if !a.tablets {
		return false, nil
	}
	var initial *int
	err := a.session.Query("SELECT initial_tablets FROM system_schema.scylla_keyspaces WHERE keyspace_name = ?", a.Keyspace).
		WithContext(ctx).Scan(&initial)
	if errors.Is(err, gocql.ErrNotFound) {
		return false, nil
	}
	return initial != nil, failure(ctx, "look for tablets", err)
}

// noCounters is the error for a keyspace with tablets, on a server where they break counters.
func (a *admin) noCounters() error {
	return invalid("keyspace %s cannot hold counters with tablets, since %s has no lightweight transactions there; "+
		"upgrade every node to 2025.4 or later, or use a new keyspace that has no tablets", a.Keyspace, a.version)
}

// describe logs what the store runs on, and what that costs.
func (a *admin) describe(usesTablets bool) {
	driver := "gocql"
	if driverRoutesTablets() {
		driver = "ScyllaDB's fork of gocql"
	}
	a.Logger.Info("scylla: connected", "server", a.version, "driver", driver, "keyspace", a.Keyspace, "tablets", usesTablets)
	if usesTablets && !driverRoutesTablets() {
		a.Logger.Warn("scylla: this driver cannot route to tablets, so a query may take one more hop between nodes; "+
			"to avoid that, replace github.com/gocql/gocql with github.com/scylladb/gocql in go.mod", "keyspace", a.Keyspace)
	}
}
