package winnow.flink;

import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Sums the gains that {@link Shares} gives to each id, so a popular value is one record a checkpoint from each subtask.
 * No shuffle may come before it: a gain that takes a share back must not overtake the one that gave it.
 */
final class Adder extends Gatherer<Tally, Tally> {
  private static final long serialVersionUID = 1;

  private final Plan plan;
  private transient Map<Store.Subject, Sum> sums;

  /** The rows of one id, by tile, and when the oldest of their events was received. */
  private static final class Sum {
    private final Map<Long, TileRow> rows = new HashMap<>();
    private long received = Long.MAX_VALUE;
  }

  Adder(Plan plan) {
    this.plan = plan;
  }

  @Override
  public void open() {
    sums = new HashMap<>();
  }

  @Override
  boolean add(Tally gain) {
    Plan.Entity entity = plan.entity(gain.entity());
    Sum sum = sums.computeIfAbsent(new Store.Subject(gain.entity(), gain.id()), subject -> new Sum());
    sum.received = Math.min(sum.received, gain.received());
    int before = sum.rows.size();
    gain.rows().forEach((tile, row) -> sum.rows.computeIfAbsent(tile, t -> new TileRow(entity)).add(row));
    return sum.rows.size() > before;
  }

  @Override
  void drain() {
    sums.forEach((subject, sum) -> {
      Map<Long, byte[]> rows = new HashMap<>();
      sum.rows.forEach((tile, row) -> rows.put(tile, row.encode()));
      output.collect(new StreamRecord<>(new Tally(subject.entity(), subject.id(), null, sum.received, rows)));
    });
    sums.clear();
  }
}
