package winnow.flink;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;

/**
 * Keeps the {@link Share}s of the current item in Flink's state. They grow with its users and with the tiles that the
 * windows need, and not with its events.
 *
 * <p>An event changes only a few small entries, however popular its item is: the shares of pairs have their entries by
 * holder, and the others by tile.
 */
final class ShareState {
  /** A tile is needed for up to two hours past its age, for the sake of clocks that are behind. */
  private static final Duration MARGIN = Duration.ofHours(3);

  private final Plan plan;
  /** The tiles for all time. */
  private final MapState<String, byte[]> totals;
  /** The other tiles. An entry expires once no window can need it. */
  private final MapState<String, byte[]> windows;

  /** Names an entry of one of the two maps. */
  private record Place(MapState<String, byte[]> map, String key) {}

  ShareState(Plan plan, RuntimeContext context) {
    this.plan = plan;
    totals = context.getMapState(new MapStateDescriptor<>("totals", String.class, byte[].class));

    long oldest = plan.entities().stream().filter(Plan.Entity::byAttribute)
        .flatMap(entity -> entity.retention().values().stream()).reduce(0L, Math::max);
    MapStateDescriptor<String, byte[]> expiring = new MapStateDescriptor<>("windows", String.class, byte[].class);
    expiring.enableTimeToLive(StateTtlConfig.newBuilder(MARGIN.plusMinutes(oldest)).cleanupFullSnapshot().build());
    windows = context.getMapState(expiring);
  }

  /** Adds a share to the one that is kept for the same entity and holder. */
  void add(Share share) throws Exception {
    Plan.Entity entity = plan.entity(share.entity());
    if (entity == null) {
      return;
    }
    Map<Place, Map<Long, byte[]>> parts = new HashMap<>();
    share.rows().forEach((tile, row) -> {
      String key = share.holder() == null ? "tile/" + tile : keyOf(share.holder());
      Place place = new Place(tile == Tile.ALL_TIME.key() ? totals : windows, key);
      parts.computeIfAbsent(place, p -> new HashMap<>()).put(tile, row);
    });
    for (Map.Entry<Place, Map<Long, byte[]>> part : parts.entrySet()) {
      Place place = part.getKey();
      List<Share> kept = decode(place.map.get(place.key));
      Share same = kept.stream().filter(other -> other.entity().equals(share.entity())).findAny().orElse(null);
      if (same == null) {
        kept.add(new Share(share.entity(), share.holder(), part.getValue()));
      } else {
        part.getValue().forEach((tile, row) ->
            same.rows().merge(tile, row, (a, b) -> new TileRow(entity).add(a).add(b).encode()));
      }
      place.map.put(place.key, Share.encode(kept));
    }
  }

  /** Removes and returns the shares of a holder. */
  List<Share> take(Share.Holder holder) throws Exception {
    List<Share> taken = new ArrayList<>();
    for (MapState<String, byte[]> map : List.of(totals, windows)) {
      taken.addAll(decode(map.get(keyOf(holder))));
      map.remove(keyOf(holder));
    }
    return taken;
  }

  /** Passes on all the shares, a few tiles at a time. */
  void forEach(Consumer<Share> visitor) throws Exception {
    for (MapState<String, byte[]> map : List.of(totals, windows)) {
      map.values().forEach(entry -> decode(entry).forEach(visitor));
    }
  }

  /** Drops the cells that a build is going to count, which an earlier plan may have left. */
  void dropNewParts(Build build) throws Exception {
    for (MapState<String, byte[]> map : List.of(totals, windows)) {
      for (Iterator<Map.Entry<String, byte[]>> entries = map.iterator(); entries.hasNext(); ) {
        Map.Entry<String, byte[]> entry = entries.next();
        List<Share> kept = decode(entry.getValue());
        for (Share share : kept) {
          share.rows().replaceAll((tile, row) ->
              new TileRow(plan.entity(share.entity())).add(row).dropNewParts(build, Tile.ofKey(tile)).encode());
        }
        if (kept.isEmpty()) {
          entries.remove();
        } else {
          map.put(entry.getKey(), Share.encode(kept));
        }
      }
    }
  }

  private static String keyOf(Share.Holder holder) {
    return (holder.estate() ? "estate/" : "user/") + holder.id();
  }

  /** Reads an entry, which may be null, less the entities and the tiles that the plan no longer needs. */
  private List<Share> decode(byte[] entry) {
    List<Share> shares = entry == null ? new ArrayList<>() : Share.decode(new Wire.Reader(entry));
    long now = Tile.minute(System.currentTimeMillis());
    for (Share share : shares) {
      Plan.Entity entity = plan.entity(share.entity());
      share.rows().keySet().removeIf(tile -> entity == null || !entity.needs(Tile.ofKey(tile), now));
    }
    shares.removeIf(share -> share.rows().isEmpty());
    return shares;
  }
}
