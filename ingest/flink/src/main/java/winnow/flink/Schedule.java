package winnow.flink;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;

/** When items may be served, for those that are deleted, expire, or were put before their publication. */
final class Schedule {
  private static final int SHARDS = 256;
  private static final int HAS_FROM = 1;
  private static final int HAS_UNTIL = 2;
  private static final int IS_DELETED = 4;
  /** After this long, no replica's clock can still be short of a time of publication. */
  private static final Duration LONG_AGO = Duration.ofDays(1);

  private final Names names;
  private final Store store;
  /** What the store holds, for the shards that have been read. */
  private final Map<Integer, Map<Long, Times>> shards = new HashMap<>();
  private final List<Change> unwritten = new ArrayList<>();
  /** The last of the unwritten changes to each item. */
  private final Map<Long, Change> latest = new HashMap<>();
  /** The times of publication that the stored attributes may lack, each as the start of a stretch. */
  private final Map<Long, Change> publications = new HashMap<>();

  /** A stretch of Unix milliseconds. A deleted item's starts at the time that a new publication must follow. */
  public record Times(long from, long until) {
    static final long ALWAYS = Long.MIN_VALUE;
    static final long NEVER = Long.MAX_VALUE;
    static final long DELETED = Long.MIN_VALUE;
    static final Times UNBOUNDED = new Times(ALWAYS, NEVER);

    Times after(Message.Edit edit) {
      if (edit.deletes()) {
        return until == DELETED ? this : new Times(Math.max(from, edit.received()), DELETED);
      } else if (until == DELETED && (edit.published() == null || edit.published() <= from)) {
        return this;
      }
      long start = from;
      if (edit.published() != null) {
        start = edit.published() > edit.received() ? edit.published() : ALWAYS;
      }
      long end = until == DELETED ? NEVER : until;
      return new Times(start, edit.expires() == null ? end : edit.expires());
    }
  }

  /** The times that an item was given after a checkpoint. */
  public record Change(long item, Times times, long checkpoint) {}

  Schedule(Plan plan, Store store, Iterable<Change> restored) {
    names = new Names(plan.attributes(), Plan.ITEM);
    this.store = store;
    restored.forEach(this::add);
  }

  /** Takes in an edit that came after a checkpoint, and reports whether it applies: a deleted item may stay so. */
  boolean admit(Message.Edit edit, long checkpoint) throws Exception {
    long item = Ids.of(edit.id());
    Change change = latest.get(item);
    Times was = change != null ? change.times : shard(shardOf(item)).getOrDefault(item, Times.UNBOUNDED);
    Times next = was.after(edit);
    if (edit.deletes() && was.until != Times.DELETED) {
      // The item may have been dated by a clock that is ahead. A repeat of that put must not bring it back.
      next = new Times(Math.max(next.from, Math.min(published(item), System.currentTimeMillis())), Times.DELETED);
    } else if (edit.published() != null && next.until != Times.DELETED) {
      publications.put(item, new Change(item, new Times(edit.published(), Times.NEVER), checkpoint));
    }
    if (!next.equals(was)) {
      add(new Change(item, next, checkpoint));
    }
    return was.until != Times.DELETED || next.until != Times.DELETED;
  }

  List<Change> unwritten() {
    return List.copyOf(unwritten);
  }

  /** Returns an item's time of publication, or the earliest time if it has none. */
  private long published(long item) throws Exception {
    Change put = publications.get(item);
    if (put != null) {
      return put.times.from;
    }
    Long stored = names.published(Attributes.decode(store.readAttributes(Plan.ITEM, item).get()));
    return stored == null ? Times.ALWAYS : stored;
  }

  /**
   * Applies the changes that a checkpoint holds, and returns the shards that they are in. One that brings a deleted
   * item back waits until its checkpoint has been written, so that the item is never served without its attributes.
   */
  private Set<Integer> apply(long checkpoint, long written) throws Exception {
    Set<Integer> changed = new TreeSet<>();
    Map<Long, List<Change>> waiting = new HashMap<>();
    for (Change change : unwritten) {
      Map<Long, Times> shard = shard(shardOf(change.item));
      boolean revives = shard.getOrDefault(change.item, Times.UNBOUNDED).until == Times.DELETED
          && change.times.until != Times.DELETED;
      if (change.checkpoint < (revives ? written : checkpoint)) {
        changed.add(shardOf(change.item));
        shard.put(change.item, change.times);
        waiting.remove(change.item);
      } else {
        waiting.computeIfAbsent(change.item, item -> new ArrayList<>()).add(change);
      }
    }
    unwritten.clear();
    latest.clear();
    waiting.values().forEach(changes -> changes.forEach(this::add));
    return changed;
  }

  /** Stores what a permit allows. The head goes last, since a reader must find the shards that it names. */
  void write(long checkpoint, long written, long stamp) throws Exception {
    publications.values().removeIf(put -> put.checkpoint < written);
    Set<Integer> changed = apply(checkpoint, written);
    if (changed.isEmpty()) {
      return;
    }
    byte[] stored = store.readList(ListNames.SCHEDULE).get();
    Wire.Reader before = stored == null ? null : new Wire.Reader(stored);
    Wire.Writer head = Wire.Writer.versioned();
    List<CompletableFuture<?>> writes = new ArrayList<>();
    long longAgo = System.currentTimeMillis() - LONG_AGO.toMillis();
    for (int shard = 0; shard < SHARDS; shard++) {
      long hash = before == null ? 0 : before.fixed64();
      if (changed.contains(shard)) {
        shard(shard).values().removeIf(times -> times.until == Times.NEVER && times.from < longAgo);
        byte[] blob = encode(shard(shard));
        writes.add(store.writeList(name(shard), blob, stamp));
        hash = Ids.hash(blob);
      }
      head.fixed(hash, 8);
    }
    Store.all(writes).get();
    store.writeList(ListNames.SCHEDULE, head.toBytes(), stamp).get();
  }

  private void add(Change change) {
    unwritten.add(change);
    latest.put(change.item, change);
  }

  private Map<Long, Times> shard(int shard) throws Exception {
    if (!shards.containsKey(shard)) {
      shards.put(shard, decode(store.readList(name(shard)).get()));
    }
    return shards.get(shard);
  }

  static int shardOf(long item) {
    return (int) (item * 0x9E3779B97F4A7C15L >>> 56);
  }

  static String name(int shard) {
    return String.format(Locale.ROOT, "%s/%03d", ListNames.SCHEDULE, shard);
  }

  /** Reads a shard, which is null if it is absent, into a map in the order of its stored form. */
  static Map<Long, Times> decode(byte[] blob) {
    Map<Long, Times> entries = new TreeMap<>(Long::compareUnsigned);
    if (blob != null) {
      long item = 0;
      for (Wire.Reader in = new Wire.Reader(blob); in.more(); ) {
        item += in.uvarint();
        long flags = in.uvarint();
        long from = (flags & HAS_FROM) != 0 ? in.varint() : Times.ALWAYS;
        long until = (flags & HAS_UNTIL) != 0 ? in.varint() : Times.NEVER;
        entries.put(item, new Times(from, (flags & IS_DELETED) != 0 ? Times.DELETED : until));
      }
    }
    return entries;
  }

  static byte[] encode(Map<Long, Times> entries) {
    Wire.Writer out = Wire.Writer.versioned();
    long last = 0;
    for (Map.Entry<Long, Times> entry : entries.entrySet()) {
      Times times = entry.getValue();
      boolean hasFrom = times.from != Times.ALWAYS;
      boolean deleted = times.until == Times.DELETED;
      boolean hasUntil = !deleted && times.until != Times.NEVER;
      out.uvarint(entry.getKey() - last)
          .octet((hasFrom ? HAS_FROM : 0) | (hasUntil ? HAS_UNTIL : 0) | (deleted ? IS_DELETED : 0));
      if (hasFrom) {
        out.varint(times.from);
      }
      if (hasUntil) {
        out.varint(times.until);
      }
      last = entry.getKey();
    }
    return out.toBytes();
  }
}
