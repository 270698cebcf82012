package winnow.flink;

import java.util.ArrayList;
import java.util.List;

/** A stored list: its entries in order, and the minute that their scores are for, or 0. */
record Ranking(long minute, List<Entry> entries) {
  /** An item in a list. The best comes first, and ties go by unsigned id. */
  record Entry(long id, double score) implements Comparable<Entry> {
    @Override
    public int compareTo(Entry other) {
      return score == other.score ? Long.compareUnsigned(id, other.id) : Double.compare(other.score, score);
    }
  }

  static int shard(long id) {
    return (int) (id * 0x9E3779B97F4A7C15L >>> 59);
  }

  byte[] encode() {
    Wire.Writer out = Wire.Writer.versioned().varint(minute).uvarint(entries.size());
    entries.forEach(entry -> out.uvarint(entry.id).score(entry.score));
    return out.toBytes();
  }

  /** Reads a stored list into one that may be changed; null is an absent one. */
  static Ranking decode(byte[] list) {
    if (list == null) {
      return new Ranking(0, new ArrayList<>());
    }
    Wire.Reader in = new Wire.Reader(list);
    Ranking ranking = new Ranking(in.varint(), new ArrayList<>());
    for (long n = in.uvarint(); n > 0; n--) {
      ranking.entries.add(new Entry(in.uvarint(), in.score()));
    }
    return ranking;
  }
}
