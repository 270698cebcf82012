package winnow.flink;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.DriverTimeoutException;
import com.datastax.oss.driver.api.core.cql.AsyncResultSet;
import com.datastax.oss.driver.api.core.cql.BoundStatement;
import com.datastax.oss.driver.api.core.cql.PreparedStatement;
import com.datastax.oss.driver.api.core.cql.Row;
import java.lang.reflect.Proxy;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

/** Reads from a stand-in for the driver, since Cassandra does not cut pages short as ScyllaDB does. */
class StoreTest {
  private static final byte[] LIST = Wire.Writer.versioned().uvarint(0).octet(7).toBytes();

  /** How many fetches of a later page are still to time out. */
  private final AtomicInteger timeouts = new AtomicInteger();

  @Test
  void readsTheTilesOfEveryPage() throws Exception {
    Store store = answering(List.of(List.of(row(1), row(2)), List.of(), List.of(row(3)), List.of(row(4))));
    timeouts.set(1);
    assertEquals(Set.of(1L, 2L, 3L, 4L), store.readTiles("item", 9, List.of(1L, 2L, 3L, 4L)).get().keySet());
  }

  @Test
  void findsOneRowAfterAnEmptyPage() throws Exception {
    Store store = answering(List.of(List.of(), List.of(row(1))));
    assertArrayEquals(LIST, store.readAttributes("item", 9).get());
    assertArrayEquals(new byte[] {7}, store.readList("top").get());
    assertEquals(60, store.ttl("viewed"));
    assertEquals("text", store.readOwner().name());
  }

  @Test
  void findsNoRowInEmptyPages() throws Exception {
    assertNull(answering(List.of(List.of(), List.of())).readAttributes("item", 9).get());
  }

  private Store answering(List<List<Row>> pages) {
    BoundStatement last = stub(BoundStatement.class, Map.of());
    BoundStatement bound = stub(BoundStatement.class, Map.of("setConsistencyLevel", () -> last));
    return new Store(stub(CqlSession.class, Map.of(
        "prepare", () -> stub(PreparedStatement.class, Map.of("bind", () -> bound)),
        "executeAsync", () -> page(pages))), "feed");
  }

  private CompletableFuture<AsyncResultSet> page(List<List<Row>> pages) {
    return CompletableFuture.completedFuture(stub(AsyncResultSet.class, Map.of(
        "currentPage", () -> pages.get(0),
        "hasMorePages", () -> pages.size() > 1,
        "fetchNextPage", () -> timeouts.getAndDecrement() > 0
            ? CompletableFuture.failedFuture(new DriverTimeoutException("no answer"))
            : page(pages.subList(1, pages.size())))));
  }

  private static Row row(long tile) {
    return stub(Row.class, Map.of(
        "getLong", () -> tile,
        "getInt", () -> 60,
        "getString", () -> "text",
        "isNull", () -> false,
        "getByteBuffer", () -> ByteBuffer.wrap(LIST)));
  }

  /** Returns an object that answers each method by its name. */
  private static <T> T stub(Class<T> type, Map<String, Supplier<Object>> answers) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type},
        (proxy, method, arguments) -> answers.get(method.getName()).get()));
  }
}
