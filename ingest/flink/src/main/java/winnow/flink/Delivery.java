package winnow.flink;

import java.util.Comparator;

/**
 * A message in a form that Flink can serialize: one of the first six fields is set, and the others are null.
 *
 * @param scope the parts that an event counts for, as {@link Build} names them
 * @param order a time that never falls along a partition, so that with the offset it gives back the topic's order
 */
public record Delivery(
    Message.Event event, Message.Edit edit, Message.Removal removal, Message.SetEdit setEdit, Message.Bequest bequest,
    Message.DeadLetter dead, int scope, long order, long offset) {

  static final Comparator<Delivery> TOPIC_ORDER =
      Comparator.comparingLong(Delivery::order).thenComparingLong(Delivery::offset);

  static Delivery of(Message m, long order, long offset) {
    return new Delivery(
        m instanceof Message.Event event ? event : null,
        m instanceof Message.Edit edit ? edit : null,
        m instanceof Message.Removal removal ? removal : null,
        m instanceof Message.SetEdit setEdit ? setEdit : null,
        m instanceof Message.Bequest bequest ? bequest : null,
        m instanceof Message.DeadLetter dead ? dead : null,
        Build.ALL_PARTS, order, offset);
  }

  Delivery withScope(int parts) {
    return parts == scope ? this : new Delivery(event, edit, removal, setEdit, bequest, dead, parts, order, offset);
  }

  /** Returns the user whom the message is about. The sets that have no owner belong to the empty one. */
  String user() {
    if (event != null) {
      return event.user();
    } else if (edit != null) {
      return edit.id();
    } else if (removal != null) {
      return removal.user();
    }
    return setEdit != null ? setEdit.owner() : bequest.heir();
  }
}
