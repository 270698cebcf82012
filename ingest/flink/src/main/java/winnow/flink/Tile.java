package winnow.flink;

/** A stretch of time, in minutes since the Unix epoch. */
record Tile(long size, long start) {
  static final Tile ALL_TIME = new Tile(0, 0);

  static Tile at(long size, long minute) {
    return new Tile(size, floor(minute, size));
  }

  static Tile ofKey(long key) {
    int start = (int) key;
    return new Tile((key - start) >> 32, start);
  }

  /** Returns the tile's clustering key. */
  long key() {
    return (size << 32) + start;
  }

  static long minute(long millis) {
    return Math.floorDiv(millis, 60_000);
  }

  /** Returns the earliest minute in which reads must still be answered. */
  static long horizon(long now) {
    return floor(now, 60) - 60;
  }

  /** Returns when the horizon leaves the tile behind, in Unix milliseconds, if it is needed up to the given age. */
  long expires(long age) {
    return (floor(start + age, 60) + 120) * 60_000;
  }

  static long floor(long n, long step) {
    return n - Math.floorMod(n, step);
  }
}
