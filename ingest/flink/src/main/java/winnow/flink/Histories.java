package winnow.flink;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;

/** Batches each user's events into the rows of the history tables, and carries out erasures. */
final class Histories extends Committer<Histories.Past, Histories.Past, Void> {
  /** The time of erasure in a change that has none. */
  static final long NEVER = Long.MIN_VALUE;

  private static final long serialVersionUID = 1;
  private final Duration horizon;
  private transient Map<String, Integer> ttls;
  /**
   * When the user was last erased by a job that had no {@link Users}, which now remembers that. An erasure or a view
   * from before then changes nothing. It is only read, and expires, since its key is the user's id.
   */
  private transient ValueState<Long> erasure;

  /** An item that belongs in a table. */
  public record View(String table, long item, long time, long received) {}

  /** A change to a user's history: perhaps an erasure, and then views. */
  public record Past(String user, long erased, List<View> views) {}

  /** A row, which bears the time of its latest view. */
  record Batch(long time, byte[] items) {}

  Histories(Setup setup, Duration horizon) {
    super(setup, Past.class);
    this.horizon = horizon;
  }

  @Override
  public void open() throws Exception {
    super.open();
    ValueStateDescriptor<Long> descriptor = new ValueStateDescriptor<>("erasure", Types.LONG);
    descriptor.enableTimeToLive(StateTtlConfig.newBuilder(horizon).cleanupFullSnapshot().build());
    erasure = getRuntimeContext().getState(descriptor);
    ttls = new HashMap<>();
    for (Plan.Table table : plan.histories()) {
      ttls.put(table.table(), store().ttl(table.table()));
    }
  }

  @Override
  Callable<Past> settle(List<Past> changes, Past unwritten) {
    return () -> {
      long done = Objects.requireNonNullElse(erasure.value(), NEVER);
      // Repeating an erasure would delete the later views, which are dropped as repeats and so never written again.
      long erased = changes.stream().mapToLong(Past::erased).filter(time -> time > done).max().orElse(NEVER);
      long since = Math.max(erased, done);
      List<View> views = changes.stream().flatMap(c -> c.views.stream()).filter(view -> view.received > since).toList();
      return new Past(changes.get(0).user, erased, views);
    };
  }

  @Override
  Past fold(Past older, Past newer) {
    Stream<View> spared = older.views.stream().filter(view -> view.received > newer.erased);
    List<View> views = Stream.concat(spared, newer.views.stream()).toList();
    return new Past(older.user, Math.max(older.erased, newer.erased), views);
  }

  @Override
  CompletableFuture<?> write(Past past, long stamp) throws Exception {
    List<CompletableFuture<?>> writes = new ArrayList<>();
    if (past.erased != NEVER) {
      for (String table : plan.erased()) {
        writes.add(store().erase(table, past.user, stamp));
      }
      writes.add(store().writeList(ListNames.recent(past.user), null, stamp));
    }
    long now = System.currentTimeMillis();
    for (Plan.Table table : plan.histories()) {
      int ttl = ttls.get(table.table());
      for (Batch row : batches(table, past.views)) {
        long left = ttl == 0 ? 0 : ttl - Math.max(now - row.time, 0) / 1000; // A row lives from its own time.
        if (ttl == 0 || left > 0) {
          writes.add(store().append(table.table(), past.user, row.time, row.items, (int) left, stamp + 1));
        }
      }
    }
    return Store.all(writes);
  }

  /** Returns a view for each table that takes an event. */
  static List<View> views(Plan plan, Message.Event event) {
    return plan.histories().stream()
        .filter(table -> table.actions().isEmpty() || table.actions().contains(event.action()))
        .map(table -> new View(table.table(), Ids.of(event.item()), event.time(), event.received()))
        .toList();
  }

  /** Returns a table's rows, oldest first. */
  static List<Batch> batches(Plan.Table table, List<View> views) {
    return views.stream()
        .filter(view -> view.table.equals(table.table()))
        .collect(Collectors.groupingBy(view -> table.group(view.time), TreeMap::new, Collectors.toList()))
        .values().stream()
        .map(group -> new Batch(
            group.stream().mapToLong(View::time).max().orElseThrow(),
            HistoryRow.encode(group.stream().map(View::item).toList())))
        .toList();
  }
}
