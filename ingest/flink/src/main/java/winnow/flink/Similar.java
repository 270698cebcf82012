package winnow.flink;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Keeps each item's similar list. */
final class Similar extends Keeper<Similar.Meetings, Void> {
  private static final long serialVersionUID = 1;

  private final Plan.Covisits covisits;
  private transient ValueState<Kept> kept;

  /** Says that an item has come into a recent list, and met others there at some ticks. */
  public record Visit(long item, long[] others, long[] ticks) {}

  /** The meetings of one item, packed: for each, the other item and the tick. */
  public record Meetings(long item, byte[] packed) {
    String key() {
      return Long.toString(item);
    }
  }

  /** An item's {@link Neighbours}, and the half-life that their ticks are of. */
  public record Kept(byte[] list, long meetings, long latest, long halfLife) {}

  /** Packs the meetings of each item into one record, before the shuffle. */
  static final class Packer extends Gatherer<Visit, Meetings> {
    private static final long serialVersionUID = 1;
    private transient Map<Long, Wire.Writer> meetings;

    @Override
    public void open() {
      meetings = new HashMap<>();
    }

    @Override
    boolean add(Visit visit) {
      Wire.Writer own = of(visit.item);
      for (int i = 0; i < visit.others.length; i++) {
        own.uvarint(visit.others[i]).uvarint(visit.ticks[i]);
        of(visit.others[i]).uvarint(visit.item).uvarint(visit.ticks[i]);
      }
      return true;
    }

    private Wire.Writer of(long item) {
      return meetings.computeIfAbsent(item, id -> Wire.Writer.versioned());
    }

    @Override
    void drain() {
      meetings.forEach((item, packed) -> output.collect(new StreamRecord<>(new Meetings(item, packed.toBytes()))));
      meetings.clear();
    }
  }

  Similar(Setup setup) {
    super(setup, Trait.WRITES_LAST);
    covisits = plan.covisits();
  }

  @Override
  public void open() throws Exception {
    super.open();
    kept = state("neighbours", Kept.class);
  }

  @Override
  int capacity() {
    return 50_000;
  }

  @Override
  Callable<Writes> settle(List<Meetings> changes, Writes unwritten) throws Exception {
    long item = changes.get(0).item;
    long halfLife = covisits.filter().halfLife();
    Kept known = kept.value();
    CompletableFuture<byte[]> inherited = readIf(known == null && layout.inherited(), ListNames.similar(item));
    CompletableFuture<byte[]> note = readIf(known == null && layout.handedOver(), ListNames.itemNote(item));
    return () -> {
      Kept was = known != null ? known : inherit(inherited.get(), note.get());
      Neighbours neighbours = new Neighbours(
          covisits.similar(), Ranking.decode(was.list), was.meetings, was.halfLife == halfLife ? was.latest : 0);
      for (Meetings meetings : changes) {
        for (Wire.Reader in = new Wire.Reader(meetings.packed); in.more(); ) {
          neighbours.meet(in.uvarint(), in.uvarint());
        }
      }
      byte[] list = neighbours.list().encode();
      kept.update(new Kept(list, neighbours.meetings(), neighbours.latest(), halfLife));
      return Arrays.equals(list, was.list) ? null : Writes.none().list(ListNames.similar(item), list);
    };
  }

  private static Kept inherit(byte[] list, byte[] note) {
    if (note == null) {
      return new Kept(list, 0, 0, 0);
    }
    Wire.Reader in = new Wire.Reader(note);
    in.varint(); // the item's date
    return new Kept(list, in.uvarint(), in.uvarint(), in.uvarint());
  }
}
