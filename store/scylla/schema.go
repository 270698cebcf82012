package scylla

import (
	"fmt"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/duration"
)

const (
	versionsTable  = "schema_migrations"
	sentTable      = "sent"
	viewedTable    = "viewed"
	intriguedTable = "intrigued"
	ignoredTable   = "ignored"
	servedTable    = "served"
	loggedTable    = "logged"

	tilesTable      = "tiles"
	attributesTable = "attributes"
	listsTable      = "lists"
	partsTable      = "list_parts"
	namesTable      = "names"
	cellsTable      = "cells"
	ownerTable      = "owner"

	changesTable     = "changes"
	changeHeadsTable = "change_heads"
)

// changeRetention is how long the table of changes keeps a row.
const changeRetention = 10 * time.Minute

// featureTables lists the tables whose rows are overwritten and read by name.
func featureTables() []table {
	return []table{
		{name: tilesTable, columns: "entity text, id bigint, tile bigint, value blob, PRIMARY KEY ((entity, id), tile)"},
		{name: attributesTable, columns: "entity text, id bigint, value blob, PRIMARY KEY ((entity, id))"},
		{name: listsTable, columns: "name blob PRIMARY KEY, value blob"},
		{name: partsTable, columns: "name blob, stamp bigint, hash bigint, part int, value blob, PRIMARY KEY (name, stamp, hash, part)"},
		{name: namesTable, columns: "id bigint PRIMARY KEY, value blob"},
		{name: cellsTable, columns: "family text, id bigint, field bigint, value blob, PRIMARY KEY ((family, id), field)"},
		{name: ownerTable, columns: "scope text PRIMARY KEY, name text, ledger text, run text, position bigint, stamp bigint"},
	}
}

// A table has an order and a TTL only if it holds history.
type table struct {
	name    string
	columns string
	order   string
	ttl     time.Duration
}

// tables lists the tables whose TTL [Migrate] keeps in line with the config.
func (c Config) tables() []table {
	return []table{
		historyTable(sentTable, c.SentTTL), historyTable(viewedTable, c.ViewedTTL),
		historyTable(intriguedTable, c.SignalTTL), historyTable(ignoredTable, c.SignalTTL),
		historyTable(servedTable, dedupclient.ServedRetention), historyTable(loggedTable, dedupclient.ServedRetention),
	}
}

func historyTable(name string, ttl time.Duration) table {
	return table{
		name:    name,
		columns: "user text, at timestamp, tie bigint, items blob, PRIMARY KEY (user, at, tie)",
		order:   "at DESC, tie ASC",
		ttl:     ttl,
	}
}

// A migration is a step from one version of the schema to the next. Its version
// is its place in the list, from 1.
type migration struct {
	name       string
	statements []string
}

// migrations lists every step; add new ones at the end. A statement must be safe
// to run twice, since a step is recorded only once it is done, and must leave the
// schema usable by the release before, which runs beside it during a deploy.
func (d dialect) migrations() []migration {
	return []migration{
		{"sent and viewed history", []string{
			d.createTable(historyTable(sentTable, d.SentTTL)),
			d.createTable(historyTable(viewedTable, d.ViewedTTL)),
		}},
		{"features", d.createLeveled(featureTables()...)},
		{"intent signals", []string{
			d.createTable(historyTable(intriguedTable, d.SignalTTL)),
			d.createTable(historyTable(ignoredTable, d.SignalTTL)),
		}},
		{"served pages", []string{d.createTable(historyTable(servedTable, dedupclient.ServedRetention))}},
		{"changes to features", []string{d.createChanges(), d.createChangeHeads()}},
		{"grace periods of tombstones", d.alterTombstones()},
		{"the page log", []string{d.createTable(historyTable(loggedTable, dedupclient.ServedRetention))}},
	}
}

// A dialect writes a config's schema for one kind of server.
type dialect struct {
	Config
	server
}

const scyllaOnly = "\n  /* ScyllaDB only */ AND "

func (d dialect) createKeyspace() string {
	where := "replication_factor" // in every datacenter
	if d.Datacenter != "" {
		where = d.Datacenter
	}
	cql := fmt.Sprintf("CREATE KEYSPACE IF NOT EXISTS \"%s\"\n  WITH replication = {'class': 'NetworkTopologyStrategy', %s: %d}",
		d.Keyspace, literal(where), d.Replication)
	if d.tabletsBreakCounters() {
		cql += scyllaOnly + "tablets = {'enabled': false}"
	}
	return cql + ";"
}

func (d dialect) createVersions() string {
	return "CREATE TABLE IF NOT EXISTS " + d.qualify(versionsTable) + " (version int PRIMARY KEY, name text)\n  WITH " + spareReplica + ";"
}

func (d dialect) record(version int, m migration) string {
	return fmt.Sprintf("INSERT INTO %s (version, name) VALUES (%d, %s);", d.qualify(versionsTable), version, literal(m.name))
}

// spareReplica has a coordinator ask another replica when one is silent. The
// default waits for a percentile of past reads, which on a quiet table is seconds.
const spareReplica = "speculative_retry = '25ms'"

func (d dialect) createTable(t table) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n  %s\n) WITH CLUSTERING ORDER BY (%s)\n  AND %s\n  AND %s%s;",
		d.qualify(t.name), t.columns, t.order, spareReplica, t.expiry(), d.timedTombstones())
}

// timedTombstones returns the clause with which ScyllaDB drops a tombstone after
// gc_grace_seconds, as Cassandra does. Its other mode waits for a repair.
func (d dialect) timedTombstones() string {
	if !d.tombstoneModes {
		return ""
	}
	return scyllaOnly + "tombstone_gc = {'mode': 'timeout'}"
}

// createChanges needs no grace period: no row is overwritten or deleted, and each
// expires at the same moment on every replica, so none can come back.
func (d dialect) createChanges() string {
	return fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s (
  stream bigint, block bigint, number bigint, value blob, PRIMARY KEY ((stream, block), number)
) WITH %s
  AND default_time_to_live = %d
  AND gc_grace_seconds = 0
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'MINUTES', 'compaction_window_size': 1}%s;`,
		d.qualify(changesTable), spareReplica, roundUp(changeRetention, time.Second), d.timedTombstones())
}

// createChangeHeads keeps the grace period short, because every read takes a whole
// partition and so steps over the heads that have expired.
func (d dialect) createChangeHeads() string {
	return fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s (
  scope text, stream bigint, number bigint, PRIMARY KEY (scope, stream)
) WITH %s
  AND gc_grace_seconds = %d
  AND compaction = {'class': 'LeveledCompactionStrategy'}%s;`,
		d.qualify(changeHeadsTable), spareReplica, roundUp(changeRetention, time.Second), d.timedTombstones())
}

// createLeveled picks the compaction that keeps an overwritten row in few files.
func (d dialect) createLeveled(tables ...table) (statements []string) {
	for _, t := range tables {
		statements = append(statements, fmt.Sprintf(
			"CREATE TABLE IF NOT EXISTS %s (\n  %s\n) WITH %s\n  AND compaction = {'class': 'LeveledCompactionStrategy'};",
			d.qualify(t.name), t.columns, spareReplica))
	}
	return statements
}

// alterTombstones has every table drop its tombstones after a set time. With tablets, ScyllaDB by
// default keeps them until a repair, and every tile that expires leaves one.
func (d dialect) alterTombstones() (statements []string) {
	for _, t := range d.tables() {
		if t.ttl > longestGrace {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s\n  WITH gc_grace_seconds = %d;", d.qualify(t.name), t.graceSeconds()))
		}
	}
	if d.tombstoneModes {
		for _, t := range featureTables() {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s\n  WITH gc_grace_seconds = %d%s;",
				d.qualify(t.name), roundUp(longestGrace, time.Second), d.timedTombstones()))
		}
	}
	return statements
}

func (d dialect) alterTTL(t table) string {
	return fmt.Sprintf("ALTER TABLE %s\n  WITH %s;", d.qualify(t.name), t.expiry())
}

// longestGrace is the time that operators have to repair a replica that missed a deletion. It is
// the default of both servers.
const longestGrace = 10 * duration.Day

// graceSeconds returns how long a history table keeps a tombstone. One never needs to outlive the
// rows that it hides. A file of expired rows stays on disk for this long too, so it is bounded.
func (t table) graceSeconds() int { return roundUp(min(t.ttl, longestGrace), time.Second) }

// expiry returns the options that follow from the TTL.
func (t table) expiry() string {
	const windows = 24 // ScyllaDB allows 50
	unit, name := time.Minute, "MINUTES"
	switch {
	case t.ttl >= windows*duration.Day:
		unit, name = duration.Day, "DAYS"
	case t.ttl >= windows*time.Hour:
		unit, name = time.Hour, "HOURS"
	}
	return fmt.Sprintf("default_time_to_live = %d\n  AND gc_grace_seconds = %d\n  AND compaction = "+
		"{'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': '%s', 'compaction_window_size': %d}",
		roundUp(t.ttl, time.Second), t.graceSeconds(), name, roundUp(t.ttl, windows*unit))
}

// roundUp returns how many units it takes to cover d.
func roundUp(d, unit time.Duration) int { return int((d + unit - 1) / unit) }

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
