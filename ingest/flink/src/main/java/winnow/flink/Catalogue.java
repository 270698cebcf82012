package winnow.flink;

import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Merges edits into the attributes of items and users, and labels each parcel of events with its item's. Partitions
 * are read at different paces, so events whose item has no attributes yet wait for them for a while.
 */
final class Catalogue extends Committer<Catalogue.Note, Catalogue.Entry, Parcels.Labelled> {
  private static final long serialVersionUID = 1;
  private static final Logger LOG = LoggerFactory.getLogger(Catalogue.class);
  private static final Duration PATIENCE = Duration.ofHours(1);
  private static final int MAX_ROW = 8 << 20;

  private final Plan plan;
  private transient MapState<String, byte[]> early;
  private transient Map<String, Names> names;

  /** An edit or, if events is not null, a parcel. */
  public record Note(String entity, long id, Map<String, String> edit, byte[] events) {
    static Note of(Message.Edit edit) {
      return new Note(edit.entity(), Ids.of(edit.id()), edit.attributes(), null);
    }

    String key() {
      return entity + "/" + id;
    }
  }

  /** A row of the attributes table. */
  public record Entry(String entity, long id, byte[] row) {}

  Catalogue(Plan plan, Store.Address address) {
    super(address, Entry.class);
    this.plan = plan;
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
        row = note.edit.isEmpty() ? row : edited(row, note);
      }
      label(notes, row, before == null);
      return Arrays.equals(row, before) ? null : new Entry(first.entity, first.id, row);
    };
  }

  private byte[] edited(byte[] row, Note note) {
    Map<String, String> values = Attributes.decode(row);
    names.get(note.entity).merge(values, note.edit);
    byte[] next = Attributes.encode(values);
    if (next.length > MAX_ROW) {
      LOG.error("Left out an edit that would take the attributes of {} over {} bytes", note.key(), MAX_ROW);
      return row;
    }
    return next;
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
