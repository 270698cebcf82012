package winnow.flink;

import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The making of what a plan needs and the store has not kept. The new parts are counted from the topic and ranked from
 * the store, beside the old parts, which serve throughout.
 *
 * @param began when the job was submitted, in Unix milliseconds
 * @param planned the manifest of the plan, which may not change until the build is done
 * @param offer the manifest of the old parts, as JSON
 * @param kept the old parts of the tiles, by entity
 * @param extents the records to read, which may be none
 */
record Build(long began, String planned, String offer, Map<String, Kept> kept, List<Extent> extents, boolean done)
    implements Serializable {

  // The scopes of an event, which are sets of bits.
  static final int OLD_PARTS = 1;
  static final int NEW_PARTS = 2;
  static final int ALL_PARTS = OLD_PARTS | NEW_PARTS;

  /** The filters that an entity's tiles have been counting, and the ages to which each size was kept. */
  record Kept(Set<Long> filters, Map<Long, Long> retention) implements Serializable {
    /** Reports whether the entity has no new parts. */
    boolean covers(Plan.Entity entity) {
      return entity.filters().stream().allMatch(filter -> filters.contains(filter.hash())) && keepsAsLong(entity);
    }

    boolean keepsAsLong(Plan.Entity entity) {
      return entity.retention().entrySet().stream()
          .allMatch(size -> retention.getOrDefault(size.getKey(), -1L) >= size.getValue());
    }
  }

  /**
   * The offsets that a partition held, up to before the end.
   *
   * @param wholeSince the time in Unix milliseconds from which Kafka had deleted nothing, or {@link Coverage#ALWAYS}
   */
  record Extent(int partition, long from, long end, long wholeSince) implements Serializable {}

  /** Reports whether a cell is a new part, which lacks the events from before the build. */
  boolean makes(String entity, long filter, Tile tile) {
    Kept old = kept.get(entity);
    if (old == null || !old.filters.contains(filter)) {
      return true;
    }
    Long age = old.retention.get(tile.size());
    return tile.size() > 0 && (age == null || tile.start() + age < Tile.horizon(Tile.minute(began)));
  }

  /** Reports whether the build has yet to count some of an entity's cells. */
  boolean recounts(Plan.Entity entity) {
    return !done && !kept.get(entity.name()).covers(entity);
  }

  Build finished() {
    return new Build(began, planned, offer, kept, extents, true);
  }
}
