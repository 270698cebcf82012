package winnow.flink;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;

/**
 * What one key has to store.
 *
 * @param lists by name; one that has no bytes is deleted
 * @param deletions of a removed user's rows
 * @param history the rows that an heir inherits
 * @param bequests to publish once the rest is stored
 */
public record Writes(
    Map<String, byte[]> lists, List<Deletion> deletions, List<HistoryCopy> history, List<Message.Bequest> bequests) {

  /** The tiles of an id or, if they are null, its attributes. */
  public record Deletion(String entity, long id, long[] tiles) {}

  /** A row of history. Its times are Unix milliseconds, and it never expires if that time is 0. */
  public record HistoryCopy(String table, String user, long at, byte[] items, long expires) {}

  static Writes none() {
    return new Writes(new HashMap<>(), new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
  }

  /** Stores a list, or deletes it if it is null. */
  Writes list(String name, byte[] list) {
    lists.put(name, list == null ? new byte[0] : list);
    return this;
  }

  boolean isEmpty() {
    return lists.isEmpty() && deletions.isEmpty() && history.isEmpty() && bequests.isEmpty();
  }

  /** Reads a list as it will be once some writes are done. Any of those may be null, and the latest comes first. */
  static CompletableFuture<byte[]> readList(Store store, String name, Writes... pending) throws InterruptedException {
    for (Writes writes : pending) {
      byte[] list = writes == null ? null : writes.lists.get(name);
      if (list != null) {
        return CompletableFuture.completedFuture(list.length == 0 ? null : list);
      }
    }
    return store.readList(name);
  }

  /** Returns the writes that have the effect of these and then the later ones. */
  Writes then(Writes later) {
    Map<String, byte[]> all = new HashMap<>(lists);
    all.putAll(later.lists);
    return new Writes(all, join(deletions, later.deletions), join(history, later.history),
        join(bequests, later.bequests));
  }

  private static <T> List<T> join(List<T> first, List<T> second) {
    return Stream.concat(first.stream(), second.stream()).toList();
  }

  CompletableFuture<?> start(Store store, long stamp) throws Exception {
    List<CompletableFuture<?>> writes = new ArrayList<>();
    for (Map.Entry<String, byte[]> list : lists.entrySet()) {
      String name = list.getKey();
      boolean deleted = list.getValue().length == 0;
      writes.add(store.writeList(name, deleted ? null : list.getValue(), stamp));
      if (deleted && (name.startsWith(ListNames.SET) || name.startsWith(ListNames.NOTES))) { // These can be long.
        writes.add(store.dropListParts(name, stamp));
      }
    }
    for (Deletion deletion : deletions) {
      if (deletion.tiles == null) {
        writes.add(store.writeAttributes(deletion.entity, deletion.id, null, stamp));
      } else {
        List<Store.TileWrite> tiles = new ArrayList<>();
        for (long tile : deletion.tiles) {
          tiles.add(new Store.TileWrite(tile, null, 0));
        }
        writes.add(store.writeTiles(deletion.entity, deletion.id, tiles, stamp));
      }
    }
    long now = System.currentTimeMillis();
    for (HistoryCopy row : history) {
      int ttl = row.expires == 0 ? 0 : (int) ((row.expires - now) / 1000);
      if (row.expires == 0 || ttl > 0) {
        writes.add(store.append(row.table, row.user, row.at, row.items, ttl, stamp));
      }
    }
    return Store.all(writes);
  }
}
