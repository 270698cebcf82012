package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.datastax.oss.driver.api.core.ConsistencyLevel;
import com.datastax.oss.driver.api.core.CqlIdentifier;
import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.DriverException;
import com.datastax.oss.driver.api.core.cql.AsyncResultSet;
import com.datastax.oss.driver.api.core.cql.BatchStatement;
import com.datastax.oss.driver.api.core.cql.BatchStatementBuilder;
import com.datastax.oss.driver.api.core.cql.BatchType;
import com.datastax.oss.driver.api.core.cql.BoundStatement;
import com.datastax.oss.driver.api.core.cql.PreparedStatement;
import com.datastax.oss.driver.api.core.cql.Row;
import com.datastax.oss.driver.api.core.cql.Statement;
import com.datastax.oss.driver.api.core.data.ByteUtils;
import com.datastax.oss.driver.api.core.servererrors.QueryValidationException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A session with the keyspace. Calls start a query and return, but wait while too many are in flight, which is how a
 * slow store slows the job. A query that fails is tried again for as long as it takes, unless the server calls it
 * invalid. Each write has its own timestamp, so a repeated or delayed one undoes nothing.
 */
final class Store implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Store.class);
  private static final int IN_FLIGHT = 64;
  /** The most values that ScyllaDB takes in an IN. */
  private static final int MAX_IN = 100;
  private static final int MAX_BATCH = 20_000;

  /** A longer list is stored in parts. */
  private static final int LIST_PART = 1 << 20;
  private static final int CHANGE_TTL = 600;
  private static final int CHANGES_PER_BLOCK = 64;

  private final ChangeLog changes = new ChangeLog();
  private final Semaphore room = new Semaphore(IN_FLIGHT);
  private final Map<String, PreparedStatement> prepared = new HashMap<>();
  private final CqlSession session;
  private final String keyspace;
  private volatile boolean closed;

  /** Where the keyspace is. */
  record Address(Plan.Scylla scylla, Credentials credentials) implements Serializable {}

  /** A tile's row, or null to delete it, with its TTL in seconds; 0 is none. */
  record TileWrite(long tile, byte[] row, int ttl) {}

  /** What a partition of the tiles or the attributes is about. */
  record Subject(String entity, long id) {}

  Store(Address address) {
    this(Sessions.connect(address), address.scylla().keyspace());
  }

  Store(CqlSession session, String keyspace) {
    this.session = session;
    this.keyspace = keyspace;
  }

  /** Returns those of the tiles that are stored, by key. */
  CompletableFuture<Map<Long, byte[]>> readTiles(String entity, long id, List<Long> tiles) throws InterruptedException {
    Map<Long, byte[]> rows = new ConcurrentHashMap<>();
    List<CompletableFuture<?>> queries = new ArrayList<>();
    for (int i = 0; i < tiles.size(); i += MAX_IN) {
      List<Long> part = tiles.subList(i, Math.min(i + MAX_IN, tiles.size()));
      queries.add(run(bind("SELECT tile, value FROM tiles WHERE entity = ? AND id = ? AND tile IN ?", entity, id, part))
          .thenAccept(found -> found.forEach(row -> putTile(rows, row))));
    }
    return all(queries).thenApply(done -> rows);
  }

  /** Returns every stored tile of an id, by key. */
  CompletableFuture<Map<Long, byte[]>> readAllTiles(String entity, long id) throws InterruptedException {
    return run(bind("SELECT tile, value FROM tiles WHERE entity = ? AND id = ?", entity, id)).thenApply(found -> {
      Map<Long, byte[]> rows = new HashMap<>();
      found.forEach(row -> putTile(rows, row));
      return rows;
    });
  }

  private static void putTile(Map<Long, byte[]> rows, Row row) {
    byte[] value = value(row);
    if (value != null) {
      rows.put(row.getLong("tile"), value);
    }
  }

  /** Returns all that has tiles or attributes in a range of tokens, which includes both its ends. */
  Set<Subject> readSubjects(long from, long to) throws InterruptedException, ExecutionException {
    Set<Subject> subjects = new HashSet<>();
    for (String table : List.of("tiles", "attributes")) {
      run(bind("SELECT DISTINCT entity, id FROM " + table + " WHERE token(entity, id) >= ? AND token(entity, id) <= ?",
          from, to)).get().forEach(row -> subjects.add(new Subject(row.getString(0), row.getLong(1))));
    }
    return subjects;
  }

  /** Writes the tiles of one id in a batch, which readers see whole or not at all. */
  CompletableFuture<?> writeTiles(String entity, long id, List<TileWrite> rows, long stamp)
      throws InterruptedException {
    List<CompletableFuture<?>> batches = new ArrayList<>();
    for (int i = 0; i < rows.size(); i += MAX_BATCH) {
      BatchStatementBuilder batch = BatchStatement.builder(BatchType.UNLOGGED).setQueryTimestamp(stamp);
      List<TileWrite> part = rows.subList(i, Math.min(i + MAX_BATCH, rows.size()));
      changes.tiles(entity, id, stamp, part);
      for (TileWrite w : part) {
        batch.addStatement(bind(
            "UPDATE tiles USING TTL ? SET value = ? WHERE entity = ? AND id = ? AND tile = ?",
            w.ttl, w.row, entity, id, w.tile));
      }
      batches.add(run(batch.build()));
    }
    return all(batches);
  }

  /** Yields null if there is no row. */
  CompletableFuture<byte[]> readAttributes(String entity, long id) throws InterruptedException {
    return run(bind("SELECT value FROM attributes WHERE entity = ? AND id = ?", entity, id))
        .thenApply(rows -> value(first(rows)));
  }

  /** A null row deletes the attributes. */
  CompletableFuture<?> writeAttributes(String entity, long id, byte[] row, long stamp) throws InterruptedException {
    changes.attributes(entity, id, row);
    return write(stamp, "UPDATE attributes SET value = ? WHERE entity = ? AND id = ?", row, entity, id);
  }

  CompletableFuture<?> writeName(long id, String text, long stamp) throws InterruptedException {
    byte[] value = Wire.Writer.versioned().raw(text.getBytes(UTF_8)).toBytes();
    return write(stamp, "UPDATE names SET value = ? WHERE id = ?", value, id);
  }

  /** Yields null if there is no such list. */
  CompletableFuture<byte[]> readList(String name) throws InterruptedException {
    byte[] key = name.getBytes(UTF_8);
    String cql = "SELECT value FROM list_parts WHERE name = ? AND stamp = ? AND hash = ? AND part = ?";
    PreparedStatement readPart = prepare(cql); // Only the caller's thread may prepare.
    return run(bind("SELECT value FROM lists WHERE name = ?", (Object) key)).thenCompose(rows -> {
      byte[] head = value(first(rows));
      if (head == null) {
        return CompletableFuture.completedFuture(null);
      }
      Wire.Reader in = new Wire.Reader(head);
      int parts = (int) in.uvarint();
      if (parts == 0) {
        return CompletableFuture.completedFuture(in.rest());
      }
      long stamp = in.varint();
      long hash = in.fixed64();
      CompletableFuture<Wire.Writer> list = CompletableFuture.completedFuture(new Wire.Writer());
      for (int part = 0; part < parts; part++) {
        BoundStatement read = readPart.bind(ByteBuffer.wrap(key), stamp, hash, part);
        list = list.thenCompose(sofar -> readPages(() -> session.executeAsync(read), new ArrayList<>()).thenApply(
            found -> sofar.raw(Objects.requireNonNull(value(first(found)), "the list " + name + " lacks a part"))));
      }
      return list.thenApply(Wire.Writer::toBytes);
    });
  }

  /** A null list is deleted. For a long one, this waits until its parts and its head are stored. */
  CompletableFuture<?> writeList(String name, byte[] list, long stamp) throws InterruptedException, ExecutionException {
    byte[] key = name.getBytes(UTF_8);
    String setHead = "UPDATE lists SET value = ? WHERE name = ?";
    if (!name.startsWith(ListNames.NOTES)) {
      changes.list(name);
    }
    if (list == null || list.length <= LIST_PART) {
      return write(stamp, setHead, list == null ? null : Wire.Writer.versioned().uvarint(0).raw(list).toBytes(), key);
    }
    long hash = Ids.hash(list);
    int parts = 0;
    for (int from = 0; from < list.length; from += LIST_PART) {
      write(stamp, "UPDATE list_parts SET value = ? WHERE name = ? AND stamp = ? AND hash = ? AND part = ?",
          Arrays.copyOfRange(list, from, Math.min(from + LIST_PART, list.length)), key, stamp, hash, parts++).get();
    }
    write(stamp, setHead, Wire.Writer.versioned().uvarint(parts).varint(stamp).fixed(hash, 8).toBytes(), key).get();
    return dropListParts(name, stamp);
  }

  /** Deletes the parts that a list had before a write. */
  CompletableFuture<?> dropListParts(String name, long stamp) throws InterruptedException {
    return write(stamp, "DELETE FROM list_parts WHERE name = ? AND stamp < ?", name.getBytes(UTF_8), stamp);
  }

  /** Tells the replicas of the tiles, attributes and lists written since the last call, which must all be stored. */
  void logChanges() throws InterruptedException, ExecutionException {
    long now = System.currentTimeMillis();
    List<ChangeLog.Entry> entries = changes.take(now);
    if (entries.isEmpty()) {
      return;
    }
    List<CompletableFuture<?>> writes = new ArrayList<>();
    for (ChangeLog.Entry e : entries) {
      writes.add(write(e.stamp(), "UPDATE changes USING TTL ? SET value = ? WHERE stream = ? AND block = ?"
          + " AND number = ?", CHANGE_TTL, e.value(), e.stream(), e.number() / CHANGES_PER_BLOCK, e.number()));
    }
    all(writes).get();
    ChangeLog.Entry last = entries.get(entries.size() - 1);
    write(last.stamp(), "UPDATE change_heads USING TTL ? SET number = ? WHERE scope = 'streams' AND stream = ?",
        CHANGE_TTL, last.number(), last.stream()).get();
  }

  /** Tells the replicas that a run of the owner logs its changes, so that they may keep what they have read. */
  void promiseChanges(String run, long stamp) throws InterruptedException, ExecutionException {
    write(stamp, "UPDATE change_heads SET number = 0 WHERE scope = ? AND stream = 0", "run/" + run).get();
  }

  /** Forgets the promise of a run that has been replaced. */
  void forgetPromise(String run, long stamp) throws InterruptedException, ExecutionException {
    write(stamp, "DELETE FROM change_heads WHERE scope = ?", "run/" + run).get();
  }

  /** Returns the seconds for which a table keeps rows; 0 is for ever. */
  int ttl(String table) throws InterruptedException, ExecutionException {
    Row row = first(run(bind(
        "SELECT default_time_to_live FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?",
        keyspace, table)).get());
    if (row == null) {
      throw new IllegalStateException("the keyspace " + keyspace + " has no table " + table + ": run winnow migrate");
    }
    return row.getInt(0);
  }

  CompletableFuture<?> append(String table, String user, long at, byte[] items, int ttl, long stamp)
      throws InterruptedException {
    return write(stamp, "INSERT INTO " + quoted(table) + " (user, at, tie, items) VALUES (?, ?, ?, ?) USING TTL ?",
        user, Instant.ofEpochMilli(at), Ids.hash(items), items, ttl);
  }

  /** Returns a user's rows in a table of history. */
  CompletableFuture<List<Writes.HistoryCopy>> readHistory(String table, String user) throws InterruptedException {
    long now = System.currentTimeMillis();
    return run(bind("SELECT at, items, TTL(items) FROM " + quoted(table) + " WHERE user = ?", user))
        .thenApply(rows -> rows.stream().map(row -> new Writes.HistoryCopy(
            table, user, row.getInstant(0).toEpochMilli(), ByteUtils.getArray(row.getByteBuffer(1)),
            row.isNull(2) ? 0 : now + 1000L * row.getInt(2))).toList());
  }

  CompletableFuture<?> erase(String table, String user, long stamp) throws InterruptedException {
    return write(stamp, "DELETE FROM " + quoted(table) + " WHERE user = ?", user);
  }

  Claim readOwner() throws InterruptedException, ExecutionException {
    Row row = first(run(bind("SELECT name, ledger, run, position, stamp FROM owner WHERE scope = 'counters'")
        .setConsistencyLevel(ConsistencyLevel.SERIAL)).get());
    return row == null
        ? Claim.NONE
        : new Claim(row.getString(0), row.getString(1), row.getString(2), row.getLong(3), row.getLong(4));
  }

  /** Reports whether the row became next. If not, a try that timed out may still have made it so. */
  boolean swapOwner(Claim old, Claim next) throws InterruptedException, ExecutionException {
    BoundStatement swap = old.equals(Claim.NONE)
        ? bind("INSERT INTO owner (name, ledger, run, position, stamp, scope) VALUES (?, ?, ?, ?, ?, 'counters')"
            + " IF NOT EXISTS", next.name(), next.ledger(), next.run(), next.position(), next.stamp())
        : bind("UPDATE owner SET name = ?, ledger = ?, run = ?, position = ?, stamp = ?"
            + " WHERE scope = 'counters' IF run = ? AND stamp <= ?",
            next.name(), next.ledger(), next.run(), next.position(), next.stamp(), old.run(), old.stamp());
    return first(run(swap).get()).getBoolean("[applied]");
  }

  static CompletableFuture<?> all(List<CompletableFuture<?>> queries) {
    return CompletableFuture.allOf(queries.toArray(CompletableFuture<?>[]::new));
  }

  @Override
  public void close() {
    closed = true;
    session.close();
  }

  private CompletableFuture<?> write(long stamp, String cql, Object... values) throws InterruptedException {
    return run(bind(cql, values).setQueryTimestamp(stamp));
  }

  private BoundStatement bind(String cql, Object... values) throws InterruptedException {
    for (int i = 0; i < values.length; i++) {
      if (values[i] instanceof byte[] bytes) {
        values[i] = ByteBuffer.wrap(bytes);
      }
    }
    return prepare(cql).bind(values);
  }

  /** Prepares a statement when it is first used, which may be during an outage. So this too is tried again. */
  private PreparedStatement prepare(String cql) throws InterruptedException {
    while (!prepared.containsKey(cql)) {
      try {
        prepared.put(cql, session.prepare(cql));
      } catch (DriverException e) {
        if (!isWorthRetrying(e)) {
          throw e;
        }
        LOG.warn("A query could not be prepared, and will be tried again: {}", e.toString());
        TimeUnit.SECONDS.sleep(1);
      }
    }
    return prepared.get(cql);
  }

  private boolean isWorthRetrying(Throwable error) {
    return !closed && error instanceof DriverException && !(error instanceof QueryValidationException);
  }

  /**
   * Yields the rows of every page. The server may end a page wherever it likes, even before the first row, so no
   * caller is given a single page.
   */
  private CompletableFuture<List<Row>> run(Statement<?> statement) throws InterruptedException {
    room.acquire();
    return readPages(() -> session.executeAsync(statement), new ArrayList<>())
        .whenComplete((rows, error) -> room.release());
  }

  private CompletableFuture<List<Row>> readPages(Supplier<CompletionStage<AsyncResultSet>> fetch, List<Row> rows) {
    CompletableFuture<AsyncResultSet> fetched = new CompletableFuture<>();
    attempt(fetch, fetched);
    return fetched.thenCompose(page -> {
      page.currentPage().forEach(rows::add);
      return page.hasMorePages() ? readPages(page::fetchNextPage, rows) : CompletableFuture.completedFuture(rows);
    });
  }

  private void attempt(Supplier<CompletionStage<AsyncResultSet>> fetch, CompletableFuture<AsyncResultSet> result) {
    fetch.get().whenComplete((page, error) -> {
      if (error == null) {
        result.complete(page);
      } else if (!isWorthRetrying(error)) {
        result.completeExceptionally(error);
      } else {
        LOG.warn("A query failed, and will be tried again: {}", error.toString());
        CompletableFuture.delayedExecutor(1, TimeUnit.SECONDS).execute(() -> attempt(fetch, result));
      }
    });
  }

  private static Row first(List<Row> rows) {
    return rows.isEmpty() ? null : rows.get(0);
  }

  private static String quoted(String table) {
    return CqlIdentifier.fromInternal(table).asCql(false);
  }

  private static byte[] value(Row row) {
    return row == null || row.isNull("value") ? null : ByteUtils.getArray(row.getByteBuffer("value"));
  }
}
