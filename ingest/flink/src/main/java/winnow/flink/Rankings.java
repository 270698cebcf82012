package winnow.flink;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;

/** Keeps the newest list, the shards of the top lists and the lists by attribute. Its key is a list's name. */
final class Rankings extends Keeper<Rankings.Placing, Void> {
  private static final long serialVersionUID = 1;

  private transient ValueState<byte[]> leaders;
  private transient MapState<Long, byte[]> rest;
  private transient Scorer scorer;
  /** The scores that were read since a checkpoint, by item, since an item fades in many lists at once. */
  private transient Map<Long, CompletableFuture<double[]>> rescored;
  private transient long rescoredAfter;

  /**
   * An item's score in a list, or {@link Scorer#UNRANKED}.
   *
   * @param minute in which the score is true, if it is for a window, and otherwise 0
   */
  public record Placing(String list, long item, double score, long minute) {
    Placing in(String other, double itsScore) {
      return new Placing(other, item, itsScore, minute);
    }
  }

  Rankings(Setup setup) {
    super(setup, Trait.WRITES_LAST, Trait.REVISITS);
  }

  @Override
  public void open() throws Exception {
    super.open();
    leaders = state("leaders", byte[].class);
    rest = getRuntimeContext().getMapState(new MapStateDescriptor<>("rest", Long.class, byte[].class));
    rescored = new HashMap<>();
  }

  @Override
  int capacity() {
    return 200_000;
  }

  @Override
  Callable<Writes> settle(List<Placing> placings, Writes unwritten) throws Exception {
    String name = key();
    Plan.Top top = topOf(name);
    boolean windowed = top != null && top.window() > 0;
    if (placings.isEmpty() && !windowed) {
      return () -> null;
    }
    byte[] known = leaders.value();
    CompletableFuture<byte[]> inherited = readIf(known == null && layout.inherited(), name);
    return () -> {
      Leaders order = new Leaders(limit(name, top), known, rest);
      if (inherited.get() != null) {
        Ranking list = Ranking.decode(inherited.get());
        order.update(list.entries().stream().map(entry -> new Leaders.Standing(entry, list.minute(), 0)).toList());
      }
      Ranking before = order.list();
      long checkpoint = windowed ? lastCheckpoint() : 0;
      order.update(placings.stream()
          .map(p -> new Leaders.Standing(new Ranking.Entry(p.item, p.score), p.minute, checkpoint)).toList());
      if (windowed) {
        fade(order, plan.tops().indexOf(top));
      }
      byte[] encoded = order.encode();
      if (!Arrays.equals(encoded, known)) {
        leaders.update(encoded);
      }
      Ranking list = order.list();
      Writes writes = Writes.none();
      if (!list.equals(before)) {
        writes.list(name, list.entries().isEmpty() ? null : list.encode());
      }
      // Readers score the entries of a window again themselves, but only the job can let in others as those fade.
      boolean watched = windowed && order.all().size() > list.entries().size();
      if (watched) {
        revisit();
      }
      return writes.isEmpty() && !watched ? null : writes;
    };
  }

  /** Returns the top list that a list is a part of, or null if it is of the newest list or has left the plan. */
  private Plan.Top topOf(String list) {
    String ranking = plan.listsBy().stream()
        .filter(lists -> list.startsWith(ListNames.BY + layout.numbers().get(lists.key()) + "/"))
        .map(Plan.ListsBy::ranking).findAny().orElse(list.substring(0, Math.max(list.lastIndexOf('/'), 0)));
    return plan.tops().stream().filter(top -> top.name().equals(ranking)).findAny().orElse(null);
  }

  private int limit(String name, Plan.Top top) {
    if (name.startsWith(ListNames.BY)) {
      return plan.limits().listBy();
    }
    return top == null ? plan.limits().newest() : top.limit();
  }

  /**
   * Scores the leaders again whose scores are of an earlier minute. Time only lowers a score, so none of the rest can
   * beat them once they are all of this one. A leader whose tiles are not yet written keeps its score and its minute.
   */
  private void fade(Leaders order, int top) throws Exception {
    Scorer current = Scorer.current(plan, scorer);
    if (current != scorer || rescoredAfter != lastCheckpoint()) {
      rescored.clear();
    }
    scorer = current;
    rescoredAfter = lastCheckpoint();
    while (true) {
      List<Long> stale = order.all().stream()
          .filter(leader -> leader.minute() < current.minute() && isWritten(leader.checkpoint()))
          .map(leader -> leader.entry().id()).toList();
      if (stale.isEmpty()) {
        return;
      }
      for (long item : stale) {
        if (!rescored.containsKey(item)) {
          rescored.put(item, store().readTiles(Plan.ITEM, item, current.tiles()).thenApply(r -> scores(current, r)));
        }
      }
      List<Leaders.Standing> standings = new ArrayList<>();
      for (long item : stale) {
        Ranking.Entry entry = new Ranking.Entry(item, rescored.get(item).get()[top]);
        standings.add(new Leaders.Standing(entry, current.minute(), 0));
      }
      order.update(standings);
    }
  }

  private double[] scores(Scorer current, Map<Long, byte[]> stored) {
    Map<Long, TileRow> rows = new HashMap<>();
    stored.forEach((tile, row) -> rows.put(tile, new TileRow(plan.entity(Plan.ITEM)).add(row)));
    return current.scores(rows);
  }
}
