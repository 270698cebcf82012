package winnow.flink;

import java.nio.charset.StandardCharsets;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** Gathers what one {@link Store} has written, as entries of the log from which replicas learn what has changed. */
final class ChangeLog {
  private static final int TILES = 1;
  private static final int ATTRIBUTES = 2;
  private static final int LIST = 3;
  private static final int ENTRY_BYTES = 256 << 10;
  /** Readers forget a stream whose head has expired, so one that has been idle for this long is not used again. */
  private static final Duration IDLE = Duration.ofMinutes(5);

  private final List<Wire.Writer> open = new ArrayList<>();
  private long stream;
  private long number;
  private long stamp;

  /** An entry with its place in the log, and a write timestamp that is above those of the entries before. */
  record Entry(long stream, long number, long stamp, byte[] value) {}

  void tiles(String entity, long id, long written, List<Store.TileWrite> rows) {
    Wire.Writer out = record(TILES).text(entity).fixed(id, 8).varint(written).uvarint(rows.size());
    rows.forEach(row -> out.varint(row.tile()).sized(orEmpty(row.row())));
  }

  void attributes(String entity, long id, byte[] row) {
    record(ATTRIBUTES).text(entity).fixed(id, 8).fixed(Ids.hash(orEmpty(row)), 8);
  }

  void list(String name) {
    record(LIST).fixed(Ids.hash(name.getBytes(StandardCharsets.UTF_8)), 8);
  }

  /** Returns the entries that have gathered, and forgets them. The time is in Unix milliseconds. */
  List<Entry> take(long now) {
    if (!open.isEmpty() && now - stamp / 1000 > IDLE.toMillis()) {
      stream = new SecureRandom().nextLong();
      number = 0;
    }
    List<Entry> entries = new ArrayList<>();
    for (Wire.Writer entry : open) {
      stamp = Math.max(stamp + 1, now * 1000);
      entries.add(new Entry(stream, ++number, stamp, entry.toBytes()));
    }
    open.clear();
    return entries;
  }

  private Wire.Writer record(int kind) {
    if (open.isEmpty() || open.get(open.size() - 1).size() >= ENTRY_BYTES) {
      open.add(Wire.Writer.versioned());
    }
    return open.get(open.size() - 1).octet(kind);
  }

  private static byte[] orEmpty(byte[] row) {
    return row == null ? new byte[0] : row;
  }
}
