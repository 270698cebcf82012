CREATE KEYSPACE IF NOT EXISTS "winnow_fixture"
  WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}
  /* ScyllaDB only */ AND tablets = {'enabled': false};
CREATE TABLE IF NOT EXISTS "winnow_fixture".schema_migrations (version int PRIMARY KEY, name text)
  WITH speculative_retry = '25ms';
CREATE TABLE IF NOT EXISTS "winnow_fixture".sent (
  user text, at timestamp, tie bigint, items blob, PRIMARY KEY (user, at, tie)
) WITH CLUSTERING ORDER BY (at DESC, tie ASC)
  AND speculative_retry = '25ms'
  AND default_time_to_live = 172800
  AND gc_grace_seconds = 172800
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'HOURS', 'compaction_window_size': 2}
  /* ScyllaDB only */ AND tombstone_gc = {'mode': 'timeout'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".viewed (
  user text, at timestamp, tie bigint, items blob, PRIMARY KEY (user, at, tie)
) WITH CLUSTERING ORDER BY (at DESC, tie ASC)
  AND speculative_retry = '25ms'
  AND default_time_to_live = 3888000
  AND gc_grace_seconds = 3888000
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'DAYS', 'compaction_window_size': 2}
  /* ScyllaDB only */ AND tombstone_gc = {'mode': 'timeout'};
INSERT INTO "winnow_fixture".schema_migrations (version, name) VALUES (1, 'sent and viewed history');
CREATE TABLE IF NOT EXISTS "winnow_fixture".tiles (
  entity text, id bigint, tile bigint, value blob, PRIMARY KEY ((entity, id), tile)
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".attributes (
  entity text, id bigint, value blob, PRIMARY KEY ((entity, id))
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".lists (
  name blob PRIMARY KEY, value blob
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".list_parts (
  name blob, stamp bigint, hash bigint, part int, value blob, PRIMARY KEY (name, stamp, hash, part)
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".names (
  id bigint PRIMARY KEY, value blob
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".cells (
  family text, id bigint, field bigint, value blob, PRIMARY KEY ((family, id), field)
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".owner (
  scope text PRIMARY KEY, name text, ledger text, run text, position bigint, stamp bigint
) WITH speculative_retry = '25ms'
  AND compaction = {'class': 'LeveledCompactionStrategy'};
INSERT INTO "winnow_fixture".schema_migrations (version, name) VALUES (2, 'features');
CREATE TABLE IF NOT EXISTS "winnow_fixture".intrigued (
  user text, at timestamp, tie bigint, items blob, PRIMARY KEY (user, at, tie)
) WITH CLUSTERING ORDER BY (at DESC, tie ASC)
  AND speculative_retry = '25ms'
  AND default_time_to_live = 3888000
  AND gc_grace_seconds = 3888000
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'DAYS', 'compaction_window_size': 2}
  /* ScyllaDB only */ AND tombstone_gc = {'mode': 'timeout'};
CREATE TABLE IF NOT EXISTS "winnow_fixture".ignored (
  user text, at timestamp, tie bigint, items blob, PRIMARY KEY (user, at, tie)
) WITH CLUSTERING ORDER BY (at DESC, tie ASC)
  AND speculative_retry = '25ms'
  AND default_time_to_live = 3888000
  AND gc_grace_seconds = 3888000
  AND compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': 'DAYS', 'compaction_window_size': 2}
  /* ScyllaDB only */ AND tombstone_gc = {'mode': 'timeout'};
INSERT INTO "winnow_fixture".schema_migrations (version, name) VALUES (3, 'intent signals');
