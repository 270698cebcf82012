package winnow.flink;

import java.util.Comparator;

/**
 * A message in a form that Flink can serialize: one of the first six fields is set, and the others are null. The
 * exception is an edit, which comes with the dead letter to send if it is refused.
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

  /** Returns a delivery from the same place in the topic, of an edit and its dead letter, which may be null. */
  Delivery withEdit(Message.Edit next, Message.DeadLetter ifRefused) {
    return new Delivery(null, next, null, null, null, ifRefused, scope, order, offset);
  }

  Delivery withScope(int parts) {
    return parts == scope ? this : new Delivery(event, edit, removal, setEdit, bequest, dead, parts, order, offset);
  }

  /**
   * Returns the id of the user whom the message is about, or null for a bequest that has only its hash. The sets that
   * have no owner belong to the empty id.
   */
  String user() {
    if (event != null) {
      return event.user();
    } else if (edit != null) {
      return edit.id();
    } else if (removal != null) {
      return removal.user();
    }
    return setEdit != null ? setEdit.owner() : bequest.heirId();
  }

  String userHash() {
    return bequest != null ? bequest.heir() : Ids.userHash(user());
  }
}
