package winnow.flink;

import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.LongStream;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;

/** Keeps each item's date, scores and groups, and tells the {@link Rankings} how its places in the lists change. */
final class Items extends Keeper<Items.News, Rankings.Placing> {
  /** The items that the {@link Register} lacks. */
  static final OutputTag<Long> UNREGISTERED = Sorter.tag("unregistered", Long.class);

  private static final long serialVersionUID = 1;
  // As in a ledger, a date is twice a time in Unix milliseconds, plus 1 if that is of publication and not of the
  // item's first event.
  private static final long NO_DATE = Long.MAX_VALUE - 1;
  /** The date of an item that an earlier writer knew, but did not have in the newest list. */
  private static final long LONG_AGO = Long.MIN_VALUE;

  private transient ValueState<Facts> facts;
  /** Stands for the lists that there are, so that an item is placed afresh when they change. */
  private transient long fingerprint;
  private transient Map<Long, Long> datesInNewestList;

  /**
   * What has been learnt of an item. Whatever is null has not.
   *
   * @param scores are in the order of the plan's top lists, and true in the minute
   * @param groups has the item's values of the attributes that lists are divided by
   */
  public record News(long item, Long date, double[] scores, long minute, Map<String, long[]> groups) {

    static News scored(long item, double[] scores, long minute) {
      return new News(item, null, scores, minute, null);
    }

    static News put(long item, Long published, Map<String, long[]> groups) {
      return new News(item, published == null ? null : published * 2 + 1, null, 0, groups);
    }

    String key() {
      return Long.toString(item);
    }
  }

  /** What the lists have been told of an item. The scores are null until they are known. */
  public record Facts(long fingerprint, long date, double[] scores, long minute, Map<String, long[]> groups) {}

  /** Finds the earliest event of each item, before the shuffle. */
  static final class Sightings extends Gatherer<Deed, News> {
    private static final long serialVersionUID = 1;
    private final HashMap<Long, Long> earliest = new HashMap<>();

    @Override
    boolean add(Deed deed) {
      int before = earliest.size();
      if (deed.isEvent()) {
        earliest.merge(deed.item(), deed.time(), Math::min);
      }
      return earliest.size() > before;
    }

    @Override
    void drain() {
      earliest.forEach((item, time) ->
          output.collect(new StreamRecord<>(new News(item, time * 2, null, 0, null))));
      earliest.clear();
    }
  }

  Items(Setup setup) {
    super(setup);
  }

  @Override
  public void open() throws Exception {
    super.open();
    facts = state("facts", Facts.class);
    Wire.Writer lists = new Wire.Writer().uvarint(layout.generation());
    plan.tops().forEach(top -> lists.text(top.name()));
    fingerprint = Ids.hash(lists.toBytes());
    datesInNewestList = new HashMap<>();
    Ranking.decode(readIf(layout.lacksNotes(), ListNames.NEWEST).get()).entries()
        .forEach(entry -> datesInNewestList.put(entry.id(), Math.round(entry.score() * 1000) * 2));
  }

  @Override
  int capacity() {
    return 100_000;
  }

  @Override
  Callable<Writes> settle(List<News> news, Writes unwritten) throws Exception {
    long item = news.get(0).item;
    Facts known = facts.value();
    CompletableFuture<byte[]> note = readIf(known == null && layout.handedOver(), ListNames.itemNote(item));
    CompletableFuture<Map<Long, byte[]>> tiles = store().readTiles(
        Plan.ITEM, item, known == null && layout.lacksNotes() ? List.of(Tile.ALL_TIME.key()) : List.of());
    return () -> {
      Facts was = known;
      if (was == null) {
        long date = datesInNewestList.getOrDefault(item, tiles.get().isEmpty() ? NO_DATE : LONG_AGO);
        was = new Facts(0, note.get() == null ? date : new Wire.Reader(note.get()).varint(), null, 0, Map.of());
        if (note.get() == null) {
          output.collect(UNREGISTERED, new StreamRecord<>(item));
        }
      }
      Facts now = updated(was, news);
      facts.update(now);
      place(item, was, now);
      return null; // The lists that follow from the facts are stored by other operators.
    };
  }

  private Facts updated(Facts was, List<News> news) {
    long date = was.date;
    double[] scores = was.fingerprint == fingerprint ? was.scores : null;
    long minute = was.minute;
    Map<String, long[]> groups = was.groups;
    for (News learnt : news) {
      // A time of publication replaces any date. The time of an event replaces only that of a later event.
      if (learnt.date != null && (isPublication(learnt.date) || !isPublication(date) && learnt.date < date)) {
        date = learnt.date;
      }
      if (learnt.scores != null) {
        scores = learnt.scores;
        minute = learnt.minute;
      }
      groups = Objects.requireNonNullElse(learnt.groups, groups);
    }
    return new Facts(fingerprint, date, scores, minute, groups);
  }

  private static boolean isPublication(long date) {
    return (date & 1) == 1;
  }

  private void place(long item, Facts was, Facts now) {
    boolean afresh = was.fingerprint != fingerprint;
    double seconds = now.date == NO_DATE || now.date == LONG_AGO ? Scorer.UNRANKED : (now.date >> 1) / 1000.0;
    Rankings.Placing newest = new Rankings.Placing(ListNames.NEWEST, item, seconds, 0);
    place(ListNames.NEWEST, newest, afresh || now.date != was.date, was, now);
    for (int i = 0; i < plan.tops().size(); i++) {
      Plan.Top top = plan.tops().get(i);
      double score = now.scores == null ? Scorer.UNRANKED : now.scores[i];
      boolean rescored = afresh || was.scores == null || Double.compare(score, was.scores[i]) != 0;
      // A score in a window is sent again in a new minute even if it is the same, to tell the list that it holds.
      boolean renewed = top.window() > 0 && now.minute != was.minute && !Double.isNaN(score);
      boolean changed = now.scores != null && (rescored || renewed);
      Rankings.Placing placing =
          new Rankings.Placing(ListNames.shard(top, item), item, score, top.window() > 0 ? now.minute : 0);
      place(top.name(), placing, changed, was, now);
    }
  }

  /** Sends an item's place in a whole ranking if that has changed, and its places in the lists that divide it. */
  private void place(String ranking, Rankings.Placing placing, boolean changed, Facts was, Facts now) {
    if (changed) {
      output.collect(new StreamRecord<>(placing));
    }
    for (Plan.ListsBy lists : plan.listsBy()) {
      if (!lists.ranking().equals(ranking)) {
        continue;
      }
      long number = layout.numbers().get(lists.key());
      Set<Long> left = new HashSet<>();
      LongStream.of(was.groups.getOrDefault(lists.by(), new long[0])).forEach(left::add);
      for (long value : now.groups.getOrDefault(lists.by(), new long[0])) {
        boolean joined = !left.remove(value);
        if (changed || joined && !Double.isNaN(placing.score())) {
          output.collect(new StreamRecord<>(placing.in(ListNames.by(number, value), placing.score())));
        }
      }
      for (long value : left) {
        output.collect(new StreamRecord<>(placing.in(ListNames.by(number, value), Scorer.UNRANKED)));
      }
    }
  }
}
