package winnow.flink;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;

/**
 * Packs the events of each item into one record, for the counters on attributes. The {@link Catalogue} labels a
 * parcel without opening it, so a hot item costs the one subtask that knows its attributes almost nothing.
 */
final class Parcels extends Gatherer<Deed, Catalogue.Note> {
  private static final long serialVersionUID = 1;
  private static final int NO_USER = 4;

  private transient Map<Long, Wire.Writer> parcels;

  /** Packed events, with those attributes of their item that are entities. */
  public record Labelled(Map<String, String> attributes, byte[] events) {}

  @Override
  public void open() {
    parcels = new HashMap<>();
  }

  @Override
  boolean add(Deed deed) {
    if (deed.isEvent()) { // No counter on an attribute counts votes.
      pack(deed, parcels.computeIfAbsent(deed.item(), item -> Wire.Writer.versioned()));
    }
    return deed.isEvent();
  }

  /** Where the action once was there is an empty text, which tells these from the shorter events in old savepoints. */
  static void pack(Deed event, Wire.Writer parcel) {
    parcel.uvarint(event.user() == null ? 0 : event.user()).text("").text(event.action())
        .octet(event.basis().scope() | (event.user() == null ? NO_USER : 0))
        .varint(event.time()).varint(event.received()).float64(event.value() == null ? Double.NaN : event.value());
  }

  private static List<Deed> events(byte[] parcel) {
    List<Deed> events = new ArrayList<>();
    for (Wire.Reader in = new Wire.Reader(parcel); in.more(); ) {
      long user = in.uvarint();
      String action = in.text();
      int flags = Build.ALL_PARTS;
      long unit = 60_000;
      if (action.isEmpty()) {
        action = in.text();
        flags = (int) in.uvarint();
        unit = 1;
      }
      long time = in.varint() * unit;
      long received = in.varint();
      double value = in.float64();
      events.add(new Deed((flags & NO_USER) != 0 ? null : user, 0, null, action, Double.isNaN(value) ? null : value,
          time, received, Deed.Basis.of(flags & Build.ALL_PARTS), false));
    }
    return events;
  }

  /** Returns a parcel in which a user's events are those of an heir, or of nobody if that is null. */
  static byte[] reassign(byte[] parcel, Long user, Long heir) {
    Wire.Writer out = Wire.Writer.versioned();
    events(parcel).forEach(event -> pack(user.equals(event.user()) ? event.by(heir) : event, out));
    return out.toBytes();
  }

  @Override
  void drain() {
    parcels.forEach((item, parcel) ->
        output.collect(new StreamRecord<>(Catalogue.Note.parcel(item, parcel.toBytes()))));
    parcels.clear();
  }

  /** Emits a hit for each event of a parcel and each value of its attributes. */
  static void unpack(Plan plan, Labelled parcel, Collector<Hit> out) {
    List<Deed> events = events(parcel.events);
    for (Plan.Entity entity : plan.entities()) {
      if (entity.byAttribute()) {
        for (long id : Attributes.keys(entity.type(), parcel.attributes.get(entity.by()))) {
          events.forEach(event -> Hit.emit(entity, id, event, out));
        }
      }
    }
  }
}
