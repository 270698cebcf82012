package winnow.flink;

import java.math.BigInteger;
import java.nio.ByteBuffer;

/**
 * What a tile holds about the events that one filter matches. The sum is in billionths, and null for a count. A cell
 * that is yet to be added to the totals may take events back, and then has a count of 0 or less.
 */
record Cell(long count, BigInteger sum, double min, double max) {
  /** One event, for a filter that only counts. */
  static final Cell ONE = new Cell(1, null, 0, 0);

  private static final long BILLION = 1_000_000_000;

  /** Returns the cell of one event with a value. */
  static Cell of(double value) {
    double magnitude = Math.abs(value);
    long whole = (long) magnitude;
    BigInteger sum = BigInteger.valueOf(whole).multiply(BigInteger.valueOf(BILLION))
        .add(BigInteger.valueOf(Math.round((magnitude - whole) * BILLION)));
    double extreme = value == 0 ? 0 : value; // This turns -0, whose bytes differ, into 0.
    return new Cell(1, value < 0 ? sum.negate() : sum, extreme, extreme);
  }

  /** Returns the cell that takes this one's events back. It leaves the extremes as they are. */
  Cell negated() {
    return sum == null
        ? new Cell(-count, null, 0, 0)
        : new Cell(-count, sum.negate(), Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY);
  }

  Cell plus(Cell other) {
    BigInteger total = sum == null ? null : sum.add(other.sum);
    return new Cell(count + other.count, total, Math.min(min, other.min), Math.max(max, other.max));
  }

  void write(Wire.Writer out) {
    Wire.Writer values = new Wire.Writer();
    if (sum != null) {
      BigInteger zigzag = sum.signum() < 0 ? sum.shiftLeft(1).not() : sum.shiftLeft(1);
      values.uvarint(zigzag.longValue()).uvarint(zigzag.shiftRight(64).longValue()).float64(min).float64(max);
    }
    out.uvarint(count).sized(values.toBytes());
  }

  static Cell read(Wire.Reader in) {
    long count = in.uvarint();
    if (in.uvarint() == 0) {
      return new Cell(count, null, 0, 0);
    }
    long low = in.uvarint();
    BigInteger zigzag = new BigInteger(1, ByteBuffer.allocate(16).putLong(in.uvarint()).putLong(low).array());
    BigInteger half = zigzag.shiftRight(1);
    return new Cell(count, zigzag.testBit(0) ? half.not() : half, in.float64(), in.float64());
  }
}
