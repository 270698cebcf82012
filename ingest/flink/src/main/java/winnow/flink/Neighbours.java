package winnow.flink;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * Counts how often an item has met others, and keeps those that it has met most. When it is full, a newcomer of weight
 * w takes a last place of weight n with probability w/(n+w), and starts at n+w, as in a ledger.
 *
 * <p>If meetings fade, their times are ticks, and one at the latest tick weighs 1. Otherwise every tick is 0.
 */
final class Neighbours {
  private static final int TICKS_PER_HALF_LIFE = 16;

  private final long[] ids;
  private final double[] weights;
  private int size;
  private long meetings;
  private long latest;

  /** Goes on from a list, whose weights are as of a tick, or of the next meeting if that is 0. */
  Neighbours(int length, Ranking list, long meetings, long latest) {
    ids = new long[length];
    weights = new double[length];
    for (Ranking.Entry entry : list.entries().subList(0, Math.min(length, list.entries().size()))) {
      ids[size] = entry.id();
      weights[size++] = entry.score();
    }
    this.meetings = meetings;
    this.latest = latest;
  }

  static long tick(long millis, long halfLife) {
    return halfLife == 0 ? 0 : Math.min(Math.max(millis * TICKS_PER_HALF_LIFE / halfLife, 1), Integer.MAX_VALUE - 1);
  }

  long meetings() {
    return meetings;
  }

  long latest() {
    return latest;
  }

  void meet(long other, long tick) {
    if (tick > latest) {
      double left = latest == 0 ? 1 : weight(latest - tick);
      for (int i = 0; i < size; i++) {
        weights[i] *= left;
      }
      latest = tick;
    }
    double weight = tick == latest ? 1 : weight(tick - latest);
    meetings++;
    int place = 0;
    while (place < size && ids[place] != other) {
      place++;
    }
    if (place == ids.length) {
      place = lastPlace();
      if (roll() * (weights[place] + weight) >= weight) {
        return;
      }
    } else if (place == size) {
      size++;
    }
    ids[place] = other;
    weights[place] += weight;
  }

  /** Returns the neighbours in order, less those that have faded away. */
  Ranking list() {
    List<Ranking.Entry> entries = new ArrayList<>(size);
    for (int i = 0; i < size; i++) {
      if ((float) weights[i] > 0) {
        entries.add(new Ranking.Entry(ids[i], weights[i]));
      }
    }
    Collections.sort(entries);
    return new Ranking(0, entries);
  }

  private static double weight(long ticks) {
    return Math.pow(2, (double) ticks / TICKS_PER_HALF_LIFE);
  }

  private int lastPlace() {
    int last = 0;
    for (int i = 1; i < size; i++) {
      if (weights[i] < weights[last]) {
        last = i;
      }
    }
    return last;
  }

  /** Returns a number from 0 to 1 that depends only on the count of meetings: the finaliser of SplitMix64. */
  private double roll() {
    long x = (meetings ^ meetings >>> 30) * 0xBF58476D1CE4E5B9L;
    x = (x ^ x >>> 27) * 0x94D049BB133111EBL;
    return ((x ^ x >>> 31) >>> 11) * 0x1p-53;
  }
}
