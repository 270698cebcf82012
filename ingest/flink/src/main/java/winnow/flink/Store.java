package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.datastax.oss.driver.api.core.ConsistencyLevel;
import com.datastax.oss.driver.api.core.CqlIdentifier;
import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.CqlSessionBuilder;
import com.datastax.oss.driver.api.core.DriverException;
import com.datastax.oss.driver.api.core.config.DriverConfigLoader;
import com.datastax.oss.driver.api.core.config.OptionsMap;
import com.datastax.oss.driver.api.core.config.TypedDriverOption;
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
import com.datastax.oss.driver.api.core.ssl.ProgrammaticSslEngineFactory;
import java.io.Serializable;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.kafka.common.utils.Utils;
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

  private final Semaphore room = new Semaphore(IN_FLIGHT);
  private final Map<String, PreparedStatement> prepared = new HashMap<>();
  private final CqlSession session;
  private final String keyspace;
  private volatile boolean closed;

  /** Where the keyspace is. */
  record Address(Plan.Scylla scylla, Credentials credentials) implements Serializable {}

  /** A tile's row, with its TTL in seconds; 0 is none. */
  record TileWrite(long tile, byte[] row, int ttl) {}

  Store(Address address) {
    this(connect(address), address.scylla().keyspace());
  }

  Store(CqlSession session, String keyspace) {
    this.session = session;
    this.keyspace = keyspace;
  }

  private static CqlSession connect(Address address) {
    Plan.Scylla scylla = address.scylla();
    String keyspace = scylla.keyspace();
    CqlSessionBuilder builder = CqlSession.builder()
        .withClassLoader(Store.class.getClassLoader())
        .withConfigLoader(settings(keyspace))
        .withKeyspace(CqlIdentifier.fromInternal(keyspace));
    for (String host : scylla.hosts()) {
      builder.addContactPoint(new InetSocketAddress(Utils.getHost(host), Utils.getPort(host)));
    }
    if (!scylla.datacenter().isEmpty()) {
      builder.withLocalDatacenter(scylla.datacenter());
    }
    Credentials credentials = address.credentials();
    if (!credentials.username().isEmpty()) {
      builder.withAuthCredentials(credentials.username(), credentials.password());
    }
    if (credentials.tls() != null) {
      builder.withSslEngineFactory(new ProgrammaticSslEngineFactory(credentials.sslContext(), null, true));
    }
    return builder.build();
  }

  private static DriverConfigLoader settings(String keyspace) {
    OptionsMap options = OptionsMap.driverDefaults();
    Duration timeout = Duration.ofSeconds(10);
    options.put(TypedDriverOption.LOAD_BALANCING_POLICY_CLASS, "DcInferringLoadBalancingPolicy");
    options.put(TypedDriverOption.REQUEST_CONSISTENCY, "LOCAL_QUORUM");
    options.put(TypedDriverOption.REQUEST_DEFAULT_IDEMPOTENCE, true);
    options.put(TypedDriverOption.REQUEST_TIMEOUT, timeout);
    options.put(TypedDriverOption.CONTROL_CONNECTION_TIMEOUT, timeout);
    options.put(TypedDriverOption.METADATA_SCHEMA_REQUEST_TIMEOUT, timeout);
    options.put(TypedDriverOption.METADATA_SCHEMA_REFRESHED_KEYSPACES, List.of(keyspace));
    options.put(TypedDriverOption.METADATA_SCHEMA_WINDOW, Duration.ofMillis(10));
    options.put(TypedDriverOption.RECONNECTION_MAX_DELAY, Duration.ofSeconds(2));
    // Each subtask has a session of its own, and one thread to feed it.
    options.put(TypedDriverOption.SESSION_LEAK_THRESHOLD, 0);
    options.put(TypedDriverOption.NETTY_IO_SIZE, 1);
    options.put(TypedDriverOption.NETTY_IO_SHUTDOWN_QUIET_PERIOD, 0);
    options.put(TypedDriverOption.NETTY_ADMIN_SHUTDOWN_QUIET_PERIOD, 0);
    return DriverConfigLoader.fromMap(options);
  }

  /** Returns those of the tiles that are stored, by key. */
  CompletableFuture<Map<Long, byte[]>> readTiles(String entity, long id, List<Long> tiles) throws InterruptedException {
    Map<Long, byte[]> rows = new ConcurrentHashMap<>();
    List<CompletableFuture<?>> queries = new ArrayList<>();
    for (int i = 0; i < tiles.size(); i += MAX_IN) {
      List<Long> part = tiles.subList(i, Math.min(i + MAX_IN, tiles.size()));
      queries.add(run(bind("SELECT tile, value FROM tiles WHERE entity = ? AND id = ? AND tile IN ?", entity, id, part))
          .thenAccept(found -> found.forEach(row -> rows.put(row.getLong("tile"), value(row)))));
    }
    return all(queries).thenApply(done -> rows);
  }

  /** Writes the tiles of one id in a batch, which readers see whole or not at all. */
  CompletableFuture<?> writeTiles(String entity, long id, List<TileWrite> rows, long stamp)
      throws InterruptedException {
    List<CompletableFuture<?>> batches = new ArrayList<>();
    for (int i = 0; i < rows.size(); i += MAX_BATCH) {
      BatchStatementBuilder batch = BatchStatement.builder(BatchType.UNLOGGED).setQueryTimestamp(stamp);
      for (TileWrite w : rows.subList(i, Math.min(i + MAX_BATCH, rows.size()))) {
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

  CompletableFuture<?> writeAttributes(String entity, long id, byte[] row, long stamp) throws InterruptedException {
    return write(stamp, "UPDATE attributes SET value = ? WHERE entity = ? AND id = ?", row, entity, id);
  }

  CompletableFuture<?> writeName(long id, String text, long stamp) throws InterruptedException {
    byte[] value = Wire.Writer.versioned().raw(text.getBytes(UTF_8)).toBytes();
    return write(stamp, "UPDATE names SET value = ? WHERE id = ?", value, id);
  }

  /** Reads a list that is stored in one piece, as all of the job's are. Yields null if there is none. */
  CompletableFuture<byte[]> readList(String name) throws InterruptedException {
    return run(bind("SELECT value FROM lists WHERE name = ?", (Object) name.getBytes(UTF_8))).thenApply(rows -> {
      byte[] head = value(first(rows));
      if (head == null) {
        return null;
      }
      Wire.Reader in = new Wire.Reader(head);
      if (in.uvarint() != 0) {
        throw new IllegalStateException("the list " + name + " is over the limit of 1 MiB");
      }
      return in.rest();
    });
  }

  CompletableFuture<?> writeList(String name, byte[] list, long stamp) throws InterruptedException {
    byte[] head = Wire.Writer.versioned().uvarint(0).raw(list).toBytes();
    return write(stamp, "UPDATE lists SET value = ? WHERE name = ?", head, name.getBytes(UTF_8));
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

  private BoundStatement bind(String cql, Object... values) {
    return prepared.computeIfAbsent(cql, session::prepare)
        .bind(Stream.of(values).map(value -> value instanceof byte[] b ? ByteBuffer.wrap(b) : value).toArray());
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
      } else if (closed || error instanceof QueryValidationException || !(error instanceof DriverException)) {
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
