package winnow.flink;

import java.util.List;
import java.util.concurrent.Callable;
import org.apache.flink.api.common.state.ValueState;

/** Keeps the list of all items, by which readers reach those that the top lists have no room for. It has one key. */
final class Register extends Keeper<Long, Void> {
  static final String KEY = "all";

  private static final long serialVersionUID = 1;

  private final int partLength;
  private transient ValueState<Long> lastPart;
  private transient ValueState<byte[]> lastList;
  /**
   * The first part, while a survey is still finding an earlier writer's items. Readers take a list that lacks it for
   * none at all, where they would take one that is short for the whole catalogue.
   */
  private transient ValueState<byte[]> withheld;

  Register(Setup setup) {
    super(setup, Trait.WRITES_LAST, Trait.REVISITS);
    partLength = plan.limits().cataloguePart();
  }

  @Override
  public void open() throws Exception {
    super.open();
    lastPart = state("last part", Long.class);
    lastList = state("last list", byte[].class);
    withheld = state("withheld", byte[].class);
  }

  @Override
  Callable<Writes> settle(List<Long> items, Writes unwritten) {
    return () -> {
      Writes writes = Writes.none();
      if (!items.isEmpty()) {
        append(items, writes);
      }
      String first = ListNames.catalogue(0);
      boolean surveying = layout.building() && layout.lacksNotes() && !isWhole();
      if (surveying && writes.lists().containsKey(first)) {
        withheld.update(writes.lists().remove(first));
      }
      if (withheld.value() != null && surveying) {
        revisit();
        return writes;
      } else if (withheld.value() != null) {
        writes.lists().putIfAbsent(first, withheld.value());
        withheld.clear();
      }
      return writes.isEmpty() ? null : writes;
    };
  }

  private void append(List<Long> items, Writes writes) throws Exception {
    if (lastPart.value() == null) {
      lastPart.update(Math.max(layout.itemsHandedOver(), 0) / partLength);
      lastList.update(readIf(layout.handedOver(), ListNames.catalogue(lastPart.value())).get());
    }
    long part = lastPart.value();
    Ranking list = Ranking.decode(lastList.value());
    for (long item : items) {
      list.entries().add(new Ranking.Entry(item, 0));
      if (list.entries().size() == partLength) {
        writes.list(ListNames.catalogue(part++), list.encode());
        list.entries().clear();
      }
    }
    writes.list(ListNames.catalogue(part), list.encode());
    lastPart.update(part);
    lastList.update(list.encode());
  }
}
