package winnow.flink;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import org.apache.flink.api.common.state.MapState;

/**
 * The order of one list. Its leaders are in one value, with some to spare, and every other member has an entry in a
 * map. That map is read through only when so many leaders have fallen that the list would be short.
 */
final class Leaders {
  private final int limit;
  private final int capacity;
  private final MapState<Long, byte[]> rest;
  private final List<Standing> leaders = new ArrayList<>();
  /** No leader comes after this, and none of the rest comes before it. It is null if there is no rest. */
  private Ranking.Entry bound;

  /** An entry, the minute in which its score was true, and the last checkpoint before it was worked out. */
  record Standing(Ranking.Entry entry, long minute, long checkpoint) implements Comparable<Standing> {
    @Override
    public int compareTo(Standing other) {
      return entry.compareTo(other.entry);
    }

    private Wire.Writer write(Wire.Writer out) {
      return out.score(entry.score()).varint(minute).uvarint(checkpoint);
    }

    private static Standing read(long id, Wire.Reader in) {
      return new Standing(new Ranking.Entry(id, in.score()), in.varint(), in.uvarint());
    }
  }

  /** Goes on from what {@link #encode} returned, or from nothing if that is null. */
  Leaders(int limit, byte[] encoded, MapState<Long, byte[]> rest) {
    this.limit = limit;
    this.rest = rest;
    capacity = limit + limit / 4;
    if (encoded != null) {
      Wire.Reader in = new Wire.Reader(encoded);
      bound = in.uvarint() == 0 ? null : new Ranking.Entry(in.uvarint(), in.score());
      while (in.more()) {
        leaders.add(Standing.read(in.uvarint(), in));
      }
    }
  }

  byte[] encode() {
    Wire.Writer out = Wire.Writer.versioned().octet(bound == null ? 0 : 1);
    if (bound != null) {
      out.uvarint(bound.id()).score(bound.score());
    }
    leaders.forEach(leader -> leader.write(out.uvarint(leader.entry.id())));
    return out.toBytes();
  }

  /** Returns the leaders in order. The list is the first of them, and they are more than that if the members are. */
  List<Standing> all() {
    return Collections.unmodifiableList(leaders);
  }

  Ranking list() {
    List<Standing> listed = leaders.subList(0, Math.min(limit, leaders.size()));
    return new Ranking(
        listed.stream().mapToLong(Standing::minute).min().orElse(0), listed.stream().map(Standing::entry).toList());
  }

  /** Gives members new standings, of which the last for each counts. A score that is not a number removes one. */
  void update(List<Standing> standings) throws Exception {
    Map<Long, Standing> outsiders = new HashMap<>();
    standings.forEach(standing -> outsiders.put(standing.entry.id(), standing));
    for (int i = 0; i < leaders.size(); i++) {
      Standing next = outsiders.remove(leaders.get(i).entry.id());
      if (next != null) {
        leaders.set(i, next);
      }
    }
    leaders.removeIf(leader -> Double.isNaN(leader.entry.score()));
    for (Standing outsider : outsiders.values()) {
      boolean ranked = !Double.isNaN(outsider.entry.score());
      if (ranked && !leads(outsider)) {
        demote(outsider);
        continue;
      }
      if (bound != null) {
        rest.remove(outsider.entry.id());
      }
      if (ranked) {
        leaders.add(outsider);
      }
    }
    Collections.sort(leaders);
    while (leaders.size() > capacity || !leaders.isEmpty() && !leads(leaders.get(leaders.size() - 1))) {
      demote(leaders.remove(leaders.size() - 1));
    }
    if (leaders.size() <= limit && bound != null) {
      refill();
    }
  }

  private boolean leads(Standing standing) {
    return bound == null || standing.entry.compareTo(bound) <= 0;
  }

  private void demote(Standing standing) throws Exception {
    rest.put(standing.entry.id(), standing.write(Wire.Writer.versioned()).toBytes());
    if (leads(standing)) {
      bound = standing.entry;
    }
  }

  private void refill() throws Exception {
    int room = capacity - leaders.size();
    PriorityQueue<Standing> best = new PriorityQueue<>(Collections.reverseOrder());
    for (Map.Entry<Long, byte[]> member : rest.entries()) {
      best.add(Standing.read(member.getKey(), new Wire.Reader(member.getValue())));
      if (best.size() > room + 1) {
        best.poll();
      }
    }
    bound = best.size() > room ? best.poll().entry : null;
    for (Standing promoted : best) {
      rest.remove(promoted.entry.id());
      leaders.add(promoted);
    }
    Collections.sort(leaders);
  }
}
