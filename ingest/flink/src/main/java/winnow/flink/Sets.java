package winnow.flink;

import java.util.Set;
import java.util.TreeSet;

/** The stored form of a set, which is a list whose scores are all 0. */
final class Sets {
  private Sets() {}

  /** Returns the members of all of some stored sets, in order. Null is an empty set. */
  static Set<Long> union(byte[]... lists) {
    Set<Long> members = new TreeSet<>(Long::compareUnsigned);
    for (byte[] list : lists) {
      Ranking.decode(list).entries().forEach(entry -> members.add(entry.id()));
    }
    return members;
  }

  static byte[] encode(Set<Long> members) {
    return new Ranking(0, members.stream().map(id -> new Ranking.Entry(id, 0)).toList()).encode();
  }
}
