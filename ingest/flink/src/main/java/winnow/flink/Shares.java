package winnow.flink;

import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Feeds the counters that are keyed by an attribute, so that each event counts for the values that its item has now.
 *
 * <p>It keeps the {@link Share}s of each item. When the item's values change, it takes those back from the values that
 * it has lost, and gives them to the ones that it has gained. An item that has not been put has no values, so its
 * events wait here for as long as that takes. When a user is removed, their shares change hands in the same way.
 */
final class Shares extends Keeper<Shares.Change, Tally> {
  private static final long serialVersionUID = 1;
  private static final long[] NO_VALUES = {};

  private transient ValueState<Labels> labels;
  private transient ShareState shares;
  private transient Names names;

  /**
   * One of three changes to an item. The other two are null.
   *
   * @param gains the shares of new events
   * @param values the values that the item has now, by entity
   */
  public record Change(long item, long received, List<Share> gains, Map<String, long[]> values, Transfer transfer) {
    static Change gains(long item, long received, List<Share> gains) {
      return new Change(item, received, gains, null, null);
    }

    static Change values(long item, long received, Map<String, long[]> values) {
      return new Change(item, received, null, values, null);
    }

    static Change transfer(long item, long received, Transfer transfer) {
      return new Change(item, received, null, null, transfer);
    }

    String key() {
      return Long.toString(item);
    }
  }

  /** Passes the shares of one holder to another, or to nobody if that is null. */
  public record Transfer(Share.Holder from, Share.Holder to) {}

  /** The values that have been given an item's shares, by entity, and the last build that the shares were ready for. */
  public record Labels(Map<String, long[]> values, int generation) {
    long[] of(String entity) {
      return values.getOrDefault(entity, NO_VALUES);
    }
  }

  /**
   * The values that an item once had, by paired entity. A removal looks under them too, since a user's rows can hold
   * events that came before any shares were kept.
   */
  record FormerValues(Map<String, Set<Long>> byEntity) {}

  Shares(Setup setup) {
    super(setup);
  }

  @Override
  public void open() throws Exception {
    super.open();
    labels = state("labels", Labels.class);
    shares = new ShareState(plan, getRuntimeContext());
    names = new Names(plan.attributes(), Plan.ITEM);
  }

  @Override
  Callable<Writes> settle(List<Change> changes, Writes unwritten) throws Exception {
    long item = changes.get(0).item;
    Labels known = labels.value();
    // No edit is stored before this operator has had it, so these are still the attributes that an earlier writer left.
    CompletableFuture<byte[]> inherited = known == null && layout.inherited()
        ? store().readAttributes(Plan.ITEM, item)
        : CompletableFuture.completedFuture(null);
    CompletableFuture<byte[]> note = readIf(known == null && layout.handedOver(), ListNames.shares(item, 0));
    return () -> {
      Writes writes = Writes.none();
      takeOver(item, note.get(), writes);
      Labels now = known != null ? known : new Labels(plan.valuesOf(Attributes.decode(inherited.get()), names), 0);
      if (now.generation != layout.generation()) {
        if (known != null || note.get() != null) {
          shares.dropNewParts(layout.build());
        }
        now = new Labels(now.values, layout.generation());
      }
      for (Change change : changes) {
        if (change.gains != null) {
          add(change.gains, now, change.received);
        } else if (change.transfer != null) {
          transfer(change.transfer, now, change.received);
        } else {
          Labels next = new Labels(change.values, now.generation);
          noteFormerValues(item, move(now, next, change.received), writes, unwritten);
          now = next;
        }
      }
      if (now != known) {
        labels.update(now);
      }
      return writes.isEmpty() ? null : writes;
    };
  }

  /** Moves the notes that a hand-over left of an item's shares into the state. The first note may be null. */
  private void takeOver(long item, byte[] first, Writes writes) throws Exception {
    byte[] note = first;
    for (int part = 0; note != null; part++) {
      Wire.Reader in = new Wire.Reader(note);
      boolean more = in.uvarint() != 0;
      for (Share share : Share.decode(in)) {
        shares.add(share);
      }
      writes.list(ListNames.shares(item, part), null);
      note = readIf(more, ListNames.shares(item, part + 1)).get();
    }
  }

  private void add(List<Share> gains, Labels now, long received) throws Exception {
    for (Share share : gains) {
      shares.add(share);
      give(share, now.of(share.entity()), received);
    }
  }

  private void transfer(Transfer transfer, Labels now, long received) throws Exception {
    List<Share> taken = shares.take(transfer.from);
    taken.forEach(share -> give(share.negated(plan), now.of(share.entity()), received));
    if (transfer.to != null) {
      add(taken.stream().map(share -> share.heldBy(transfer.to)).toList(), now, received);
    }
  }

  /** Moves the shares from one set of values to another, and returns the values that were lost, by entity. */
  private Map<String, long[]> move(Labels from, Labels to, long received) throws Exception {
    Map<String, long[]> lost = difference(from, to);
    Map<String, long[]> gained = difference(to, from);
    if (!lost.isEmpty() || !gained.isEmpty()) {
      shares.forEach(share -> {
        if (lost.containsKey(share.entity())) {
          give(share.negated(plan), lost.get(share.entity()), received);
        }
        give(share, gained.getOrDefault(share.entity(), NO_VALUES), received);
      });
    }
    return lost;
  }

  /** Returns, for each entity that has any, the values that are in some labels and not in others. */
  private static Map<String, long[]> difference(Labels labels, Labels others) {
    Map<String, long[]> difference = new HashMap<>();
    labels.values.forEach((entity, values) -> {
      Set<Long> unwanted = LongStream.of(others.of(entity)).boxed().collect(Collectors.toSet());
      difference.put(entity, LongStream.of(values).filter(value -> !unwanted.contains(value)).toArray());
    });
    difference.values().removeIf(values -> values.length == 0);
    return difference;
  }

  private void give(Share share, long[] values, long received) {
    share.givenTo(values, received).forEach(gain -> output.collect(new StreamRecord<>(gain)));
  }

  private void noteFormerValues(long item, Map<String, long[]> lost, Writes writes, Writes unwritten) throws Exception {
    lost.keySet().removeIf(entity -> plan.entity(entity) == null || !plan.entity(entity).paired());
    if (lost.isEmpty()) {
      return;
    }
    String name = ListNames.formerValues(item);
    FormerValues former = Objects.requireNonNullElse(
        Json.decode(Writes.readList(store(), name, writes, unwritten).get(), FormerValues.class),
        new FormerValues(new HashMap<>()));
    lost.forEach((entity, values) ->
        LongStream.of(values).forEach(former.byEntity.computeIfAbsent(entity, e -> new HashSet<>())::add));
    writes.list(name, Json.encode(former));
  }
}
