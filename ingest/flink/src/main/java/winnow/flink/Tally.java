package winnow.flink;

import java.util.Map;

/**
 * Encoded rows of one id, by the keys of their tiles: first gains, then totals. The name is the text of a hashed item,
 * or null. Received is when the oldest of its events was.
 */
public record Tally(String entity, long id, String name, long received, Map<Long, byte[]> rows) {
  /** Returns a tally that adds nothing. It still has an item named and scored. */
  static Tally touch(String entity, long id, String name, long received) {
    return new Tally(entity, id, name, received, Map.of());
  }

  String key() {
    return entity + "/" + id;
  }
}
