package winnow.flink;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Sums events into {@link Share}s before the shuffle, so a hot item is one record a checkpoint from each subtask. */
final class SharePacker extends Gatherer<Deed, Shares.Change> {
  private static final long serialVersionUID = 1;

  private final Plan plan;
  private final Layout layout;
  private transient Map<Long, Sums> items;

  /** The sums of one item's events. */
  static final class Sums {
    private final Map<Key, Map<Combiner.Slot, TileRow>> slots = new HashMap<>();
    private long received = Long.MAX_VALUE;

    /** Names a share. */
    private record Key(String entity, Share.Holder holder) {}

    /** Adds an event, and reports whether that took more memory. */
    boolean add(Plan plan, Deed event) {
      received = Math.min(received, event.received());
      Combiner.Slot slot = new Combiner.Slot(Tile.minute(event.time()), event.basis());
      boolean grew = false;
      for (Plan.Entity entity : plan.entities()) {
        if (entity.byAttribute() && (!entity.paired() || event.user() != null)) {
          Key key = new Key(entity.name(), entity.paired() ? Share.Holder.user(event.user()) : null);
          Map<Combiner.Slot, TileRow> own = slots.computeIfAbsent(key, k -> new HashMap<>());
          grew |= !own.containsKey(slot);
          own.computeIfAbsent(slot, s -> new TileRow(entity)).add(event);
        }
      }
      return grew;
    }

    /** Returns the shares that are not empty, with the tiles that are needed from the minute now on. */
    Shares.Change toChange(Plan plan, Layout layout, long item, long now) {
      List<Share> shares = new ArrayList<>();
      slots.forEach((key, own) ->
          shares.add(new Share(key.entity, key.holder, Combiner.spread(plan.entity(key.entity), layout, own, now))));
      shares.removeIf(share -> share.rows().isEmpty());
      return Shares.Change.gains(item, received, shares);
    }
  }

  SharePacker(Plan plan, Layout layout) {
    this.plan = plan;
    this.layout = layout;
  }

  @Override
  public void open() {
    items = new HashMap<>();
  }

  @Override
  boolean add(Deed deed) {
    // Votes are passed over, since no counter on an attribute counts once a user.
    return deed.isEvent() && items.computeIfAbsent(deed.item(), item -> new Sums()).add(plan, deed);
  }

  @Override
  void drain() {
    long now = Tile.minute(System.currentTimeMillis());
    items.forEach((item, sums) -> {
      Shares.Change change = sums.toChange(plan, layout, item, now);
      if (!change.gains().isEmpty()) {
        output.collect(new StreamRecord<>(change));
      }
    });
    items.clear();
  }
}
