package winnow.flink;

import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.LongStream;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Merges edits into the attributes of items and users, and labels each parcel of events with its item's. Partitions
 * are read at different paces, so events whose item has no attributes yet wait for them for a while.
 */
final class Catalogue extends Committer<Catalogue.Note, Catalogue.Entry, Parcels.Labelled> {
  static final OutputTag<Tally> TOUCHED = Sorter.tag("touched", Tally.class);
  static final OutputTag<Items.News> NEWS = Sorter.tag("item news", Items.News.class);

  private static final long serialVersionUID = 1;
  private static final Logger LOG = LoggerFactory.getLogger(Catalogue.class);
  private static final Duration PATIENCE = Duration.ofHours(1);
  private static final int MAX_ROW = 8 << 20;

  private final Plan plan;
  private final Layout layout;
  private transient MapState<String, byte[]> early;
  private transient Map<String, Names> names;

  /** Says that the events of a user, if they are still waiting, are those of an heir, or of nobody if that is null. */
  public record Succession(long user, Long heir) {}

  /**
   * One of four things: an edit, a parcel of events, the attributes that a user inherits, or a succession. The other
   * three are null. If all are, the note is from the survey of a build.
   */
  public record Note(
      String entity, long id, Message.Edit edit, byte[] events, byte[] inherited, Succession succession) {

    static Note of(Message.Edit edit) {
      return new Note(edit.entity(), Ids.of(edit.id()), edit, null, null, null);
    }

    static Note parcel(long item, byte[] events) {
      return new Note(Plan.ITEM, item, null, events, null, null);
    }

    static Note inheritance(long user, byte[] row) {
      return new Note(Plan.USER, user, null, null, row, null);
    }

    static Note of(long item, Succession succession) {
      return new Note(Plan.ITEM, item, null, null, null, succession);
    }

    static Note survey(long item) {
      return new Note(Plan.ITEM, item, null, null, null, null);
    }

    boolean isSurvey() {
      return edit == null && events == null && inherited == null && succession == null;
    }

    String key() {
      return entity + "/" + id;
    }
  }

  /** A row of the attributes table. */
  public record Entry(String entity, long id, byte[] row) {}

  Catalogue(Plan plan, Layout layout, Store.Address address) {
    super(address, Entry.class);
    this.plan = plan;
    this.layout = layout;
  }

  @Override
  public void open() throws Exception {
    super.open();
    names = Map.of(
        Plan.ITEM, new Names(plan.attributes(), Plan.ITEM), Plan.USER, new Names(plan.attributes(), Plan.USER));
    MapStateDescriptor<String, byte[]> descriptor = new MapStateDescriptor<>("early", String.class, byte[].class);
    descriptor.enableTimeToLive(StateTtlConfig.newBuilder(PATIENCE).build());
    early = getRuntimeContext().getMapState(descriptor);
  }

  @Override
  Callable<Entry> settle(List<Note> notes, Entry unwritten) throws InterruptedException {
    Note first = notes.get(0);
    CompletableFuture<byte[]> read = unwritten == null
        ? store().readAttributes(first.entity, first.id)
        : CompletableFuture.completedFuture(unwritten.row);
    return () -> {
      byte[] before = read.get();
      byte[] row = before;
      for (Note note : notes) {
        if (note.edit != null || note.inherited != null) {
          row = edited(row, note);
        } else if (note.succession != null && before == null) {
          reassign(note.succession);
        }
      }
      if (first.entity.equals(Plan.ITEM)) {
        label(notes, row, before == null);
        announce(notes, before, row);
      }
      return Arrays.equals(row, before) ? null : new Entry(first.entity, first.id, row);
    };
  }

  private byte[] edited(byte[] row, Note note) {
    Map<String, String> values = Attributes.decode(row);
    if (note.inherited != null) {
      names.get(note.entity).fill(values, Attributes.decode(note.inherited));
    } else if (note.edit.deletes()) {
      values.clear();
    } else {
      names.get(note.entity).merge(values, note.edit.attributes());
    }
    byte[] next = Attributes.encode(values);
    if (next.length > MAX_ROW) {
      LOG.error("Left out an edit that would take the attributes of {} over {} bytes", note.key(), MAX_ROW);
      return row;
    }
    return next;
  }

  private void reassign(Succession succession) throws Exception {
    Map<String, byte[]> rewritten = new HashMap<>();
    for (Map.Entry<String, byte[]> parcel : early.entries()) {
      rewritten.put(parcel.getKey(), Parcels.reassign(parcel.getValue(), succession.user, succession.heir));
    }
    early.putAll(rewritten);
  }

  /** Tells the counters and the lists of an item that was edited or surveyed. */
  private void announce(List<Note> notes, byte[] before, byte[] row) {
    long item = notes.get(0).id;
    List<Message.Edit> edits = notes.stream().map(Note::edit).filter(Objects::nonNull).toList();
    if (edits.isEmpty() && notes.stream().noneMatch(Note::isSurvey)) {
      return;
    }
    Map<String, String> values = Attributes.decode(row);
    // Without the notes of a hand-over, only its attributes tell when an earlier writer's item was published.
    boolean surveyed = notes.stream().anyMatch(Note::isSurvey);
    Long published = surveyed && layout.lacksNotes() ? names.get(Plan.ITEM).published(values) : null;
    for (Message.Edit edit : edits) {
      published = edit.published() == null ? published : edit.published();
    }
    Map<String, long[]> groups = new HashMap<>();
    plan.listsBy().forEach(lists -> groups.put(lists.by(), keys(values, lists.by(), lists.type())));
    Map<String, long[]> lost = new HashMap<>();
    for (Plan.Entity entity : plan.entities()) {
      if (entity.byAttribute() && entity.paired()) {
        long[] now = keys(values, entity.by(), entity.type());
        lost.put(entity.name(), LongStream.of(keys(Attributes.decode(before), entity.by(), entity.type()))
            .filter(value -> LongStream.of(now).noneMatch(kept -> kept == value)).toArray());
      }
    }
    lost.values().removeIf(ids -> ids.length == 0);
    output.collect(NEWS, new StreamRecord<>(Items.News.put(item, published, groups, lost)));
    output.collect(TOUCHED, new StreamRecord<>(edits.isEmpty()
        ? Tally.touch(Plan.ITEM, item, null, System.currentTimeMillis())
        : Tally.touch(Plan.ITEM, item, Ids.hashed(item) ? edits.get(0).id() : null, edits.get(0).received())));
  }

  private long[] keys(Map<String, String> values, String attribute, String type) {
    return Attributes.keys(type, names.get(Plan.ITEM).pick(values, attribute));
  }

  private void label(List<Note> notes, byte[] row, boolean wasUnknown) throws Exception {
    Map<String, String> values = Attributes.decode(row);
    Map<String, String> labels = new HashMap<>();
    for (Plan.Entity entity : plan.entities()) {
      String text = entity.byAttribute() ? names.get(Plan.ITEM).pick(values, entity.by()) : null;
      if (text != null) {
        labels.put(entity.by(), text);
      }
    }
    if (row != null && wasUnknown) {
      for (byte[] events : early.values()) {
        output.collect(new StreamRecord<>(new Parcels.Labelled(labels, events)));
      }
      early.clear();
    }
    for (Note note : notes) {
      if (note.events != null && row == null) {
        early.put(UUID.randomUUID().toString(), note.events);
      } else if (note.events != null) {
        output.collect(new StreamRecord<>(new Parcels.Labelled(labels, note.events)));
      }
    }
  }

  @Override
  Entry fold(Entry older, Entry newer) {
    return newer;
  }

  @Override
  CompletableFuture<?> write(Entry entry, long stamp) throws InterruptedException {
    return store().writeAttributes(entry.entity, entry.id, entry.row, stamp);
  }
}
