package winnow.flink;

import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.OutputTag;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Merges edits into the attributes of items and users, and tells {@link Shares} the values that each item then has. */
final class Catalogue extends Committer<Catalogue.Note, Catalogue.Entry, Shares.Change> {
  static final OutputTag<Tally> TOUCHED = Sorter.tag("touched", Tally.class);
  static final OutputTag<Items.News> NEWS = Sorter.tag("item news", Items.News.class);

  private static final long serialVersionUID = 1;
  private static final Logger LOG = LoggerFactory.getLogger(Catalogue.class);
  private static final Duration PATIENCE = Duration.ofHours(1);
  private static final int MAX_ROW = 8 << 20;

  /** The events that waited for their item in a savepoint of a job that had no {@link Shares}. */
  private transient MapState<String, byte[]> early;
  private transient Map<String, Names> names;

  /** An edit, or else the attributes that a user inherits. If both are null, it is from the survey of a build. */
  public record Note(String entity, long id, Message.Edit edit, byte[] inherited) {
    static Note of(Message.Edit edit) {
      return new Note(edit.entity(), Ids.of(edit.id()), edit, null);
    }

    static Note inheritance(long user, byte[] row) {
      return new Note(Plan.USER, user, null, row);
    }

    static Note survey(long item) {
      return new Note(Plan.ITEM, item, null, null);
    }

    boolean isSurvey() {
      return edit == null && inherited == null;
    }

    String key() {
      return entity + "/" + id;
    }
  }

  /** A row of the attributes table. */
  public record Entry(String entity, long id, byte[] row) {}

  Catalogue(Setup setup) {
    super(setup, Entry.class, Trait.REVISITS);
  }

  @Override
  public void open() throws Exception {
    super.open();
    names = plan.namesByEntity();
    MapStateDescriptor<String, byte[]> descriptor = new MapStateDescriptor<>("early", String.class, byte[].class);
    descriptor.enableTimeToLive(StateTtlConfig.newBuilder(PATIENCE).build());
    early = getRuntimeContext().getMapState(descriptor);
  }

  @Override
  Callable<Entry> settle(List<Note> notes, Entry unwritten) throws InterruptedException {
    if (notes.isEmpty()) {
      // The job has been restored. A survey reads the store, and so can miss an item that only the state has.
      boolean missed = layout.building() && unwritten.entity.equals(Plan.ITEM);
      return missed ? settle(List.of(Note.survey(unwritten.id)), unwritten) : () -> null;
    }
    Note first = notes.get(0);
    CompletableFuture<byte[]> read = unwritten == null
        ? store().readAttributes(first.entity, first.id)
        : CompletableFuture.completedFuture(unwritten.row);
    return () -> {
      byte[] before = read.get();
      byte[] row = before;
      for (Note note : notes) {
        row = note.isSurvey() ? row : edited(row, note);
      }
      if (first.entity.equals(Plan.ITEM)) {
        if (before == null && layout.lacksNotes()) {
          releaseEarlyEvents(first.id);
        }
        announce(notes, row);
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

  private void releaseEarlyEvents(long item) throws Exception {
    for (byte[] parcel : early.values()) {
      SharePacker.Sums sums = new SharePacker.Sums();
      for (Wire.Reader in = new Wire.Reader(parcel); in.more(); ) {
        long user = in.uvarint();
        String action = in.text();
        long time = Duration.ofMinutes(in.varint()).toMillis();
        long received = in.varint();
        double value = in.float64();
        // The new parts get these events from the backfill.
        sums.add(plan, new Deed(user, item, null, action, Double.isNaN(value) ? null : value, time, received,
            Deed.Basis.of(Build.OLD_PARTS), false));
      }
      output.collect(new StreamRecord<>(sums.toChange(plan, layout, item, Tile.minute(System.currentTimeMillis()))));
    }
    early.clear();
  }

  /** Tells the counters and the lists of an item that was edited or surveyed. */
  private void announce(List<Note> notes, byte[] row) {
    long item = notes.get(0).id;
    List<Message.Edit> edits = notes.stream().map(Note::edit).filter(Objects::nonNull).toList();
    Names itemNames = names.get(Plan.ITEM);
    Map<String, String> values = Attributes.decode(row);
    // Without the notes of a hand-over, only its attributes tell when an earlier writer's item was published.
    boolean surveyed = notes.stream().anyMatch(Note::isSurvey);
    Long published = surveyed && layout.lacksNotes() ? itemNames.published(values) : null;
    for (Message.Edit edit : edits) {
      published = edit.published() == null ? published : edit.published();
    }
    Map<String, long[]> groups = new HashMap<>();
    for (Plan.ListsBy lists : plan.listsBy()) {
      groups.put(lists.by(), Attributes.keys(lists.type(), itemNames.pick(values, lists.by())));
    }
    output.collect(NEWS, new StreamRecord<>(Items.News.put(item, published, groups)));

    long received = edits.isEmpty() ? System.currentTimeMillis() : edits.get(0).received();
    String name = Ids.hashed(item) && !edits.isEmpty() ? edits.get(0).id() : null;
    output.collect(TOUCHED, new StreamRecord<>(Tally.touch(Plan.ITEM, item, name, received)));

    Map<String, long[]> keys = plan.valuesOf(values, itemNames);
    if (!keys.isEmpty() || surveyed) { // A survey also clears away the shares of counters that have left the plan.
      output.collect(new StreamRecord<>(Shares.Change.values(item, received, keys)));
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
