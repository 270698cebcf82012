package winnow.flink;

import java.math.BigInteger;

/** The total of events that have a half-life, as it would stand at the start of an epoch. */
record Fading(long epoch, double total) {
  private static final int HALF_LIVES_PER_EPOCH = 16;
  private static final double BILLION = 1e9;
  /** A difference that is under this share of its terms is what rounding has left of events that were taken back. */
  private static final double RESIDUE = 1e-9;
  private static final double[] TAYLOR = {
    1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120,
    1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1,
  };
  private static final double LN2 = 0.6931471805599453;

  /** Weighs a value at a time as Go does, to the bit, so that the job can take back a vote that a ledger counted. */
  static Fading of(long halfLife, long millis, double value) {
    long length = halfLife * HALF_LIVES_PER_EPOCH;
    long since = Math.floorMod(millis, length);
    double exponent = (double) (since % halfLife) / halfLife * LN2;
    double power = 0;
    for (double coefficient : TAYLOR) {
      power = power * exponent + coefficient;
    }
    double magnitude = Math.abs(value * power);
    double whole = Math.floor(magnitude);
    double rounded = Math.copySign(whole + Math.round((magnitude - whole) * BILLION) / BILLION, value);
    return new Fading(Math.floorDiv(millis, length), Math.scalb(rounded, (int) (since / halfLife)));
  }

  /** In a cell, the epoch and the total take the places of the extremes. */
  static Fading of(Cell cell) {
    return new Fading((long) cell.min(), cell.max());
  }

  Cell toCell() {
    return new Cell(1, BigInteger.ZERO, epoch, total);
  }

  Fading negated() {
    return new Fading(epoch, -total);
  }

  Fading plus(Fading other) {
    if (total == 0 || other.total == 0) {
      return total == 0 ? other : this;
    }
    long latest = Math.max(epoch, other.epoch);
    double own = totalAt(latest);
    double sum = own + other.totalAt(latest);
    return new Fading(latest, Math.abs(sum) < RESIDUE * Math.abs(own) ? 0 : sum);
  }

  /** Returns the base-2 logarithm of the total as of 1970, which orders totals as their values do at any one time. */
  double rank() {
    int exponent = Math.getExponent(total) + 1;
    return epoch * HALF_LIVES_PER_EPOCH + (exponent + Math.log(Math.scalb(total, -exponent)) / LN2);
  }

  private double totalAt(long later) {
    return Math.scalb(total, (int) Math.max((epoch - later) * HALF_LIVES_PER_EPOCH, Integer.MIN_VALUE));
  }
}
