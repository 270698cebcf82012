package winnow.flink;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Sums hits before they are shuffled by id, so the hottest item sends one record a checkpoint from each subtask. */
final class Combiner extends Gatherer<Hit, Tally> {
  private static final long serialVersionUID = 1;

  private final Plan plan;
  private final Layout layout;
  private transient Map<Store.Subject, Gains> gains;

  /** The deeds that go to the same cells of the same tiles. */
  record Slot(long minute, Deed.Basis basis) {}

  /** The sums of an id's deeds. The name is the text of a hashed item, or null. */
  private static final class Gains {
    private final Map<Slot, TileRow> slots = new HashMap<>();
    private String name;
    private long received = Long.MAX_VALUE;
  }

  Combiner(Plan plan, Layout layout) {
    this.plan = plan;
    this.layout = layout;
  }

  @Override
  public void open() {
    gains = new HashMap<>();
  }

  @Override
  boolean add(Hit hit) {
    Deed deed = hit.deed();
    Gains gained = gains.computeIfAbsent(new Store.Subject(hit.entity(), hit.id()), key -> new Gains());
    if (deed.name() != null && hit.entity().equals(Plan.ITEM)) {
      gained.name = deed.name();
    }
    gained.received = Math.min(gained.received, deed.received());
    int before = gained.slots.size();
    gained.slots
        .computeIfAbsent(new Slot(Tile.minute(deed.time()), deed.basis()), s -> new TileRow(plan.entity(hit.entity())))
        .add(deed);
    return gained.slots.size() > before;
  }

  @Override
  void drain() {
    long now = Tile.minute(System.currentTimeMillis());
    gains.forEach((key, gained) -> {
      Map<Long, byte[]> rows = spread(plan.entity(key.entity()), layout, gained.slots, now);
      // An item is named and ranked even if nothing counts it.
      if (!rows.isEmpty() || key.entity().equals(Plan.ITEM)) {
        output.collect(new StreamRecord<>(new Tally(key.entity(), key.id(), gained.name, gained.received, rows)));
      }
    });
    gains.clear();
  }

  /** Adds each slot to all the tiles that hold its minute. A total that fades is only in the tile for all time. */
  static Map<Long, byte[]> spread(Plan.Entity entity, Layout layout, Map<Slot, TileRow> slots, long now) {
    Map<Long, TileRow> tiles = new HashMap<>();
    slots.forEach((slot, row) -> {
      if (row.isEmpty()) {
        return;
      }
      for (Tile tile : entity.tiles(slot.minute, now)) {
        tiles.computeIfAbsent(tile.key(), key -> new TileRow(entity)).add(row,
            filter -> (filter.halfLife() == 0 || tile.size() == 0) && layout.takes(entity, filter, tile, slot.basis));
      }
    });
    Map<Long, byte[]> rows = new HashMap<>();
    tiles.forEach((key, row) -> {
      if (!row.isEmpty()) {
        rows.put(key, row.encode());
      }
    });
    return rows;
  }
}
