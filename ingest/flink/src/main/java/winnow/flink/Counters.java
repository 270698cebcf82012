package winnow.flink;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.metrics.Histogram;
import org.apache.flink.runtime.metrics.DescriptiveStatisticsHistogram;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Adds gains to the stored tiles, and tells the {@link Items} the new scores of each item. */
final class Counters extends Committer<Tally, Tally, Items.News> {
  private static final long serialVersionUID = 1;
  /** Keeps a tile for readers whose clocks are behind. */
  private static final Duration GRACE = Duration.ofMinutes(5);
  private static final Duration MAX_TTL = Duration.ofDays(5 * 365);
  /** The most items whose rows are kept on the heap. */
  private static final int REMEMBERED = 20_000;

  /** The generation of the last build for which the id's tiles were made ready. */
  private transient ValueState<Integer> readied;
  private transient Scorer scorer;
  /**
   * The rows of the items that have changed in the scorer's minute, the latest last. They include every tile that the
   * scorer needs and the item has, so an item that keeps changing is read once a minute and not once a checkpoint.
   * Only this operator writes an item's tiles, which is not so of a user's.
   */
  private transient Map<Long, Map<Long, byte[]>> lately;
  private transient Histogram freshness;

  Counters(Setup setup) {
    super(setup, Tally.class);
  }

  @Override
  public void open() throws Exception {
    super.open();
    lately = new LinkedHashMap<>();
    readied = getRuntimeContext().getState(new ValueStateDescriptor<>("readied", Types.INT));
    freshness = getMetricGroup().addGroup("winnow")
        .histogram("freshnessMillis", new DescriptiveStatisticsHistogram(4096));
  }

  @Override
  Callable<Tally> settle(List<Tally> gains, Tally unwritten) throws Exception {
    long id = gains.get(0).id();
    Plan.Entity entity = plan.entity(gains.get(0).entity());
    boolean isItem = entity.name().equals(Plan.ITEM);
    Set<Long> changed = new HashSet<>();
    gains.forEach(gain -> changed.addAll(gain.rows().keySet()));
    Set<Long> needed = new HashSet<>(changed);
    Scorer scoring = Scorer.current(plan, scorer);
    if (scoring != scorer) {
      scorer = scoring;
      lately.clear();
    }
    Map<Long, byte[]> remembered = isItem ? lately.remove(id) : null;
    if (remembered != null) {
      scoring.tiles().forEach(needed::remove);
    } else if (isItem) {
      needed.addAll(scoring.tiles());
    }
    Map<Long, byte[]> known = remembered == null ? new HashMap<>() : remembered;
    if (unwritten != null) {
      known.putAll(unwritten.rows());
    }
    needed.removeAll(known.keySet());
    boolean readies = layout.building() && layout.build().recounts(entity)
        && !Objects.equals(readied.value(), layout.generation());
    CompletableFuture<Map<Long, byte[]>> read = readies
        ? store().readAllTiles(entity.name(), id)
        : store().readTiles(entity.name(), id, List.copyOf(needed));
    return () -> {
      read.get().forEach(known::putIfAbsent);
      Map<Long, TileRow> rows = new HashMap<>();
      known.forEach((tile, row) -> rows.put(tile, new TileRow(entity).add(row)));
      // An item's name is written with its first tiles.
      boolean named = rows.containsKey(Tile.ALL_TIME.key());
      if (readies) {
        ready(rows);
        changed.addAll(rows.keySet());
      }
      String name = null;
      for (Tally gain : gains) {
        gain.rows().forEach((tile, row) -> rows.computeIfAbsent(tile, t -> new TileRow(entity)).add(row));
        if (!named && gain.name() != null) {
          name = gain.name();
        }
      }
      Map<Long, byte[]> totals = new HashMap<>();
      changed.forEach(tile -> totals.put(tile, rows.get(tile).dropSpent().encode()));
      if (isItem) {
        output.collect(new StreamRecord<>(Items.News.scored(id, scoring.scores(rows), scoring.minute())));
        known.putAll(totals);
        remember(id, known, scoring);
      }
      long received = gains.stream().mapToLong(Tally::received).min().orElseThrow();
      return totals.isEmpty() && name == null ? null : new Tally(entity.name(), id, name, received, totals);
    };
  }

  /** Keeps an item's rows for its next change, unless the minute has passed since they were asked for. */
  private void remember(long item, Map<Long, byte[]> rows, Scorer scoring) {
    if (scoring == scorer) {
      lately.put(item, rows);
    }
    if (lately.size() > REMEMBERED) {
      lately.remove(lately.keySet().iterator().next());
    }
  }

  /**
   * Readies all of an id's tiles for a build. An earlier plan may have left cells where the new parts go, and those
   * would count their events twice. The tiles are then all written again, which gives them the new plan's lifetimes.
   */
  private void ready(Map<Long, TileRow> rows) throws IOException {
    rows.forEach((key, row) -> row.dropNewParts(layout.build(), Tile.ofKey(key)));
    readied.update(layout.generation());
  }

  @Override
  Tally fold(Tally older, Tally newer) {
    Map<Long, byte[]> rows = new HashMap<>(older.rows());
    rows.putAll(newer.rows());
    String name = older.name() == null ? newer.name() : older.name();
    return new Tally(older.entity(), older.id(), name, Math.min(older.received(), newer.received()), rows);
  }

  @Override
  CompletableFuture<?> write(Tally totals, long stamp) throws InterruptedException {
    Plan.Entity entity = plan.entity(totals.entity());
    long now = System.currentTimeMillis();
    List<Store.TileWrite> rows = new ArrayList<>();
    totals.rows().forEach((key, row) -> {
      int ttl = entity == null ? -1 : ttl(entity, Tile.ofKey(key), now);
      if (ttl >= 0) {
        // A row whose shares have all moved away is deleted. An item's stays, since a survey finds the item by it.
        boolean vacated = entity.byAttribute() && Arrays.equals(row, TileRow.EMPTY);
        rows.add(new Store.TileWrite(key, vacated ? null : row, ttl));
      }
    });
    CompletableFuture<?> tiles = store().writeTiles(totals.entity(), totals.id(), rows, stamp);
    return totals.name() == null
        ? tiles
        : CompletableFuture.allOf(tiles, store().writeName(totals.id(), totals.name(), stamp));
  }

  /** Returns the seconds for which to keep a tile: 0 for ever, and -1 if it is not to be stored. */
  private static int ttl(Plan.Entity entity, Tile tile, long now) {
    if (tile.equals(Tile.ALL_TIME)) {
      return 0;
    }
    Long age = entity.retention().get(tile.size());
    long left = age == null ? 0 : tile.expires(age) + GRACE.toMillis() - now;
    if (left <= 0) {
      return -1;
    }
    return left > MAX_TTL.toMillis() ? 0 : (int) ((left + 999) / 1000);
  }

  @Override
  void stored(Tally totals) {
    freshness.update(System.currentTimeMillis() - totals.received());
  }
}
