package winnow.flink;

import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The fields of a record's value, as sent. Texts that are absent are empty, and the rest are null. */
final class Fields {
  private static final Instant FIRST = Instant.parse("0001-01-01T00:00:00Z");
  private static final Instant LAST = Instant.parse("9999-12-31T23:59:59.999999999Z");

  /** The id of an event, an item or a user, or the name of a set. */
  String id = "";
  /** The user of an event, or the one who is merged into another. */
  String user = "";
  String into = "";
  String item = "";
  String action = "";
  /** When an event happened, or an item was published. */
  Instant time;
  Instant expires;
  Double value;
  final List<String> add = new ArrayList<>();
  final List<String> remove = new ArrayList<>();
  final Map<String, String> attributes = new HashMap<>();

  /** The messages of winnow.v1 that a record can hold. */
  enum Shape { EVENT, ITEM, USER, MERGE, SET }

  /** Sets the expiry if the field is "expires", and otherwise the time. */
  void setTime(String field, long seconds, long nanos) throws Unreadable {
    if (seconds < FIRST.getEpochSecond() || seconds > LAST.getEpochSecond() || nanos < 0 || nanos > LAST.getNano()) {
      throw new Unreadable(field + " is outside the years 1 to 9999");
    }
    Instant at = Instant.ofEpochSecond(seconds, nanos);
    Instant given = at.equals(FIRST) ? null : at; // Go's zero time
    if (field.equals("expires")) {
      expires = given;
    } else {
      time = given;
    }
  }
}
