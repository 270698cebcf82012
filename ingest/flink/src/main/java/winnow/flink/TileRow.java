package winnow.flink;

import java.util.Map;
import java.util.TreeMap;
import java.util.function.Predicate;

/** The cells of one tile of one id, by the hashes of their filters. */
final class TileRow {
  /** The encoded row that has no cells. */
  static final byte[] EMPTY = Wire.Writer.versioned().toBytes();

  private final Plan.Entity entity;
  private final Map<Long, Cell> cells = new TreeMap<>(Long::compareUnsigned);

  TileRow(Plan.Entity entity) {
    this.entity = entity;
  }

  /** Adds a deed to the cell of each filter that it counts for. */
  TileRow add(Deed deed) {
    for (Plan.Filter filter : entity.filters()) {
      if (!deed.countsFor(filter)) {
        continue;
      }
      if (filter.halfLife() > 0) {
        Fading weight = Fading.of(filter.halfLife(), deed.time(), filter.valued() ? deed.value() : 1);
        add(filter, (deed.takesBack() ? weight.negated() : weight).toCell());
      } else {
        Cell cell = filter.valued() ? Cell.of(deed.value()) : Cell.ONE;
        add(filter, deed.takesBack() ? cell.negated() : cell);
      }
    }
    return this;
  }

  /** Adds an encoded row, less the cells of filters that have left the plan. Null is an absent row. */
  TileRow add(byte[] row) {
    if (row != null) {
      for (Wire.Reader in = new Wire.Reader(row); in.more(); ) {
        Plan.Filter filter = entity.filter(in.fixed64());
        Cell cell = Cell.read(in);
        if (filter != null) {
          add(filter, cell);
        }
      }
    }
    return this;
  }

  /** Adds some of the cells of another row. */
  TileRow add(TileRow other, Predicate<Plan.Filter> wanted) {
    other.cells.forEach((hash, cell) -> {
      Plan.Filter filter = entity.filter(hash);
      if (wanted.test(filter)) {
        add(filter, cell);
      }
    });
    return this;
  }

  private void add(Plan.Filter filter, Cell cell) {
    cells.merge(filter.hash(), cell, filter.halfLife() > 0 ? TileRow::addFading : Cell::plus);
  }

  private static Cell addFading(Cell a, Cell b) {
    return Fading.of(a).plus(Fading.of(b)).toCell();
  }

  TileRow drop(Predicate<Plan.Filter> unwanted) {
    cells.keySet().removeIf(hash -> unwanted.test(entity.filter(hash)));
    return this;
  }

  /** Drops the cells that a build is going to count in this tile. */
  TileRow dropNewParts(Build build, Tile tile) {
    return drop(filter -> build.makes(entity.name(), filter.hash(), tile));
  }

  /** Turns the row into the one that takes its events back. */
  TileRow negate() {
    cells.replaceAll((hash, cell) ->
        entity.filter(hash).halfLife() > 0 ? Fading.of(cell).negated().toCell() : cell.negated());
    return this;
  }

  /** Drops the cells of a total whose events have all been taken back. */
  TileRow dropSpent() {
    return drop(filter -> {
      Cell cell = cells.get(filter.hash());
      return cell.count() <= 0 || filter.halfLife() > 0 && !filter.valued() && Fading.of(cell).total() <= 0;
    });
  }

  /** Returns null if the filter has no events. */
  Cell cell(long filter) {
    return cells.get(filter);
  }

  boolean isEmpty() {
    return cells.isEmpty();
  }

  byte[] encode() {
    Wire.Writer out = Wire.Writer.versioned();
    cells.forEach((filter, cell) -> cell.write(out.fixed(filter, 8)));
    return out.toBytes();
  }
}
