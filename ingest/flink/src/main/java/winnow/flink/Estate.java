package winnow.flink;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;

/**
 * What a removed user leaves. In a merge it has to reach the heir, whose state is under another key, and Flink has no
 * loops. So it waits in the store, and a {@link Message.Bequest} in the topic tells the heir of it.
 *
 * @param events those that came after the removal, and are yet to be counted
 * @param votes by item, for each item that the user has events of
 * @param attributes may be null, as may the recent list
 * @param sets by kind
 * @param holder the holder of the shares that were the user's, in the items that have votes here
 */
record Estate(
    List<Late> events, Map<Long, byte[]> votes, List<Row> rows, byte[] attributes, byte[] recent,
    Map<String, byte[]> sets, List<Writes.HistoryCopy> history, Share.Holder holder) {

  /** An event and its scope. */
  record Late(Message.Event event, int scope) {}

  /** The tiles of one of the user's own ids. In a pair, the other is an item or a value of an attribute. */
  record Row(String entity, long other, Map<Long, byte[]> tiles) {}

  static Estate of(List<Late> events) {
    return new Estate(events, Map.of(), List.of(), null, null, Map.of(), List.of(), null);
  }

  /** Reads the rest of an estate from the store, which must hold all that was settled for the user. */
  static Estate gather(Plan plan, Store store, String user, Profile profile, Map<Long, byte[]> votes, boolean merged)
      throws Exception {
    long id = Ids.of(user);
    List<Row> rows = new ArrayList<>();
    // The user's own row is looked for even if the plan has stopped counting users.
    rows.add(new Row(Plan.USER, 0, store.readAllTiles(Plan.USER, id).get()));
    for (Plan.Entity entity : plan.entities()) {
      if (entity.paired()) {
        Map<Long, CompletableFuture<Map<Long, byte[]>>> reads = new HashMap<>();
        for (long other : entity.byAttribute() ? values(plan, store, entity, votes.keySet()) : votes.keySet()) {
          reads.put(other, store.readAllTiles(entity.name(), Ids.pair(id, other)));
        }
        for (var read : reads.entrySet()) {
          rows.add(new Row(entity.name(), read.getKey(), read.getValue().get()));
        }
      }
    }
    rows.removeIf(row -> row.tiles.isEmpty());
    if (!merged) {
      return new Estate(List.of(), votes, rows, null, null, Map.of(), List.of(), null);
    }
    Map<String, byte[]> sets = new HashMap<>();
    for (String kind : profile.setKinds) {
      sets.put(kind, store.readList(ListNames.set(user, kind)).get());
    }
    List<Writes.HistoryCopy> history = new ArrayList<>();
    for (String table : plan.merged()) {
      history.addAll(store.readHistory(table, user).get());
    }
    byte[] attributes = store.readAttributes(Plan.USER, id).get();
    return new Estate(List.of(), votes, rows, attributes, profile.recentList(), sets, history, holder(id, profile));
  }

  /** Returns the holder of a user's shares while they pass to an heir. It differs each time that an id is removed. */
  static Share.Holder holder(long user, Profile profile) {
    return new Share.Holder(Ids.pair(user, profile.removed), true);
  }

  /** Returns the values that some items have, or once had, of the attribute that keys an entity. */
  private static Set<Long> values(Plan plan, Store store, Plan.Entity entity, Set<Long> items) throws Exception {
    List<CompletableFuture<byte[]>> rows = new ArrayList<>();
    List<CompletableFuture<byte[]>> notes = new ArrayList<>();
    for (long item : items) {
      rows.add(store.readAttributes(Plan.ITEM, item));
      notes.add(store.readList(ListNames.formerValues(item)));
    }
    Names names = new Names(plan.attributes(), Plan.ITEM);
    Set<Long> values = new HashSet<>();
    for (CompletableFuture<byte[]> row : rows) {
      for (long value : Attributes.keys(entity.type(), names.pick(Attributes.decode(row.get()), entity.by()))) {
        values.add(value);
      }
    }
    for (CompletableFuture<byte[]> note : notes) {
      Shares.FormerValues former = Json.decode(note.get(), Shares.FormerValues.class);
      if (former != null) {
        values.addAll(former.byEntity().getOrDefault(entity.name(), Set.of()));
      }
    }
    return values;
  }
}
