package scylla

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/internal/duration"
)

// Statements returns the CQL with which [Migrate] sets up an empty cluster of ScyllaDB
// 2025.4 or later, each statement ending in a semicolon. It connects to nothing. Clauses
// that Cassandra lacks are marked by a comment.
func Statements(cfg Config) ([]string, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	d := dialect{Config: cfg, server: currentScylla()}
	all := []string{d.createKeyspace(), d.createVersions()}
	for i, m := range d.migrations() {
		all = append(append(all, m.statements...), d.record(i+1, m))
	}
	return all, nil
}

// Migrate creates the keyspace, applies the migrations that it lacks and sets the
// tables' TTLs to those of cfg. It returns a line for each change, also when it
// fails part of the way. It may be run again, by several processes at once, and
// while stores are open. It never changes an existing keyspace's replication,
// which takes a repair.
func Migrate(ctx context.Context, cfg Config) (applied []string, err error) {
	a, err := connectAdmin(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer a.session.Close()
	for _, step := range []func(context.Context) ([]string, error){a.ensureKeyspace, a.applyMigrations, a.alignTTLs} {
		changes, err := step(ctx)
		if applied = append(applied, changes...); err != nil {
			return applied, err
		}
	}
	return applied, nil
}

func (a *admin) ensureKeyspace(ctx context.Context) ([]string, error) {
	copies, err := a.copies(ctx)
	if err != nil {
		return nil, err
	}
	if copies > 0 {
		if copies != a.Replication {
			a.Logger.Warn("scylla: the keyspace keeps its replication; to change it, alter the keyspace and repair it",
				"keyspace", a.Keyspace, "has", copies, "config", a.Replication)
		}
		usesTablets, err := a.usesTablets(ctx)
		if usesTablets && a.tabletsBreakCounters() {
			a.Logger.Warn("scylla: the keyspace can serve history, but no writer of counters can start", "error", a.noCounters())
		}
		return nil, err
	}
	if a.Replication > a.nodes {
		return nil, invalid("replication is %d, but datacenter %q has only %d node(s); add nodes or set replication to %[3]d",
			a.Replication, a.Datacenter, a.nodes)
	}
	if err := a.change(ctx, a.createKeyspace()); err != nil {
		if a.tabletsBreakCounters() && strings.Contains(err.Error(), "tablets are enforced") {
			return nil, invalid("the cluster enforces tablets, with which %s lacks the lightweight transactions that counters need; "+
				"upgrade every node to 2025.4 or later", a.version)
		}
		return nil, err
	}
	return []string{fmt.Sprintf("created keyspace %s with replication %d in %s", a.Keyspace, a.Replication, a.Datacenter)}, nil
}

func (a *admin) applyMigrations(ctx context.Context) (applied []string, err error) {
	if err := a.change(ctx, a.createVersions()); err != nil {
		return nil, err
	}
	done, err := a.versions(ctx)
	if err != nil {
		return nil, err
	}
	ttls, err := a.ttls(ctx)
	if err != nil {
		return nil, err
	}
	// If a table was dropped, the record is wrong, and every step runs again.
	intact := a.missingTable(ttls) == ""
	for i, m := range a.migrations() {
		if done[i+1] && intact {
			continue
		}
		if err := a.change(ctx, append(m.statements, a.record(i+1, m))...); err != nil {
			return applied, err
		}
		applied = append(applied, fmt.Sprintf("applied migration %d: %s", i+1, m.name))
	}
	return applied, nil
}

func (a *admin) alignTTLs(ctx context.Context) (applied []string, err error) {
	ttls, err := a.ttls(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range a.tables() {
		was := ttls[t.name]
		if roundUp(was, time.Second) == roundUp(t.ttl, time.Second) {
			continue
		}
		if err := a.change(ctx, a.alterTTL(t)); err != nil {
			return applied, err
		}
		applied = append(applied, fmt.Sprintf("changed the TTL of %s from %s to %s", t.name, duration.Format(was), duration.Format(t.ttl)))
	}
	return applied, nil
}

// change runs statements in order, each once the last has reached the nodes.
func (a *admin) change(ctx context.Context, statements ...string) error {
	for _, cql := range statements {
		if err := untilSchemaArrives(ctx, func() error { return a.session.Query(cql).WithContext(ctx).Exec() }); err != nil {
			return failure(ctx, "change the schema", err)
		}
		// The driver waits only after a statement that changed something, but this
		// one may have been a no-op because another process has just run it. A node
		// that is down never agrees, and catches up when it returns.
		if err := a.session.AwaitSchemaAgreement(ctx); err != nil && ctx.Err() == nil {
			a.Logger.Warn("scylla: not every node has the latest schema", "error", err)
		}
	}
	return nil
}

// missingSchema matches how the servers refuse a keyspace or table that they have not heard of.
var missingSchema = regexp.MustCompile(`(?i)does(n't| not) exist|unconfigured table|(unknown|non.?existing|can't find a) (keyspace|table|column family)`)

// untilSchemaArrives repeats a statement while a node lacks a keyspace or table that was just made.
// Agreement does not rule that out: the driver goes by what one node has heard, and leaves out
// the peers that have only just joined.
func untilSchemaArrives(ctx context.Context, run func() error) error {
	for giveUp := time.Now().Add(adminTimeout); ; {
		err := run()
		code, refused := errorCode(err)
		// A replica that lacks the table shows as a failure, with no message.
		lagging := refused && (code == gocql.ErrCodeReadFailure || code == gocql.ErrCodeWriteFailure || missingSchema.MatchString(err.Error()))
		if !lagging || time.Now().After(giveUp) || pause(ctx, 200*time.Millisecond) != nil {
			return err
		}
	}
}

// checkSchema returns the TTL of each table, if the schema is up to date. A newer
// one will do.
func (a *admin) checkSchema(ctx context.Context) (map[string]time.Duration, error) {
	ttls, err := a.ttls(ctx)
	if err != nil {
		return nil, err
	}
	if name := a.missingTable(ttls); name != "" {
		return nil, invalid("there is no table %s.%s; run `winnow migrate`", a.Keyspace, name)
	}
	done, err := a.versions(ctx)
	if err != nil {
		return nil, err
	}
	for i, m := range a.migrations() {
		if !done[i+1] {
			return nil, invalid("keyspace %s lacks migration %d (%s); run `winnow migrate`", a.Keyspace, i+1, m.name)
		}
	}
	return ttls, nil
}

func (a *admin) missingTable(ttls map[string]time.Duration) string {
	for _, t := range slices.Concat(a.tables(), []table{{name: versionsTable}, {name: changesTable}, {name: changeHeadsTable}}, featureTables()) {
		if _, ok := ttls[t.name]; !ok {
			return t.name
		}
	}
	return ""
}
