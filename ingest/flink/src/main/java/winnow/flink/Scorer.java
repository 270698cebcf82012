package winnow.flink;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.List;
import java.util.Map;

/** Scores items for the top lists in one minute, from their tiles. */
final class Scorer {
  /** The score of an item that is not in a list. */
  static final double UNRANKED = Double.NaN;

  private final Plan plan;
  private final long minute;
  private final List<List<Window.Term>> windows;
  private final List<Long> tiles;

  private Scorer(Plan plan, long minute) {
    this.plan = plan;
    this.minute = minute;
    windows = plan.tops().stream().map(top -> Window.terms(plan.sizes(), top.window(), minute)).toList();
    tiles = windows.stream().flatMap(List::stream).map(term -> term.tile().key()).distinct().toList();
  }

  /** Returns a scorer for the present minute, which is the last one while that is not null or out of date. */
  static Scorer current(Plan plan, Scorer last) {
    long now = Tile.minute(System.currentTimeMillis());
    return last != null && last.minute == now ? last : new Scorer(plan, now);
  }

  long minute() {
    return minute;
  }

  /** Returns the keys of the tiles that the scores need. */
  List<Long> tiles() {
    return tiles;
  }

  /** Returns an item's score in each of the plan's top lists, given those of the tiles that it has. */
  double[] scores(Map<Long, TileRow> rows) {
    double[] scores = new double[windows.size()];
    for (int i = 0; i < scores.length; i++) {
      scores[i] = score(plan.tops().get(i), windows.get(i), rows);
    }
    return scores;
  }

  private double score(Plan.Top top, List<Window.Term> terms, Map<Long, TileRow> rows) {
    Plan.Filter filter = plan.entity(Plan.ITEM).filter(top.filter());
    Cell total = new Cell(0, filter.valued() ? BigInteger.ZERO : null, 0, 0);
    for (Window.Term term : terms) {
      TileRow row = rows.get(term.tile().key());
      Cell cell = row == null ? null : row.cell(top.filter());
      if (filter.halfLife() > 0) {
        return cell != null && Fading.of(cell).total() > 0 ? Fading.of(cell).rank() : UNRANKED;
      } else if (cell != null) {
        total = total.plus(term.sign() < 0 ? cell.negated() : cell);
      }
    }
    double score = filter.valued() ? new BigDecimal(total.sum(), 9).doubleValue() : total.count();
    return top.window() > 0 && score <= 0 ? UNRANKED : score;
  }
}
