package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.Serializable;
import java.math.BigDecimal;
import java.nio.BufferUnderflowException;
import java.text.Normalizer;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.Header;

/** Turns the records of the topic into messages, accepting and refusing what {@code winnow ingest} does. */
record Records(String format, List<Plan.Attribute> declared) implements Serializable {
  static final String TYPE_HEADER = "winnow-type";
  static final String BEQUEST_TYPE = "estate";

  private static final int MAX_SET_KIND = 128;
  private static final int MAX_MEMBERS = 100_000;
  private static final int MAX_ID = 1024;
  private static final int MAX_ATTRIBUTE = 1 << 20;
  private static final double MAX_VALUE = 1e18;
  /** A little under what a broker takes by default. */
  private static final int MAX_LETTER = 990_000;
  private static final int MAX_REASON = 1000;

  Message read(ConsumerRecord<byte[], byte[]> record, long now) {
    long received = record.timestamp() > 0 ? Math.min(record.timestamp(), now) : now;
    Iterator<Header> types = record.headers().headers(TYPE_HEADER).iterator();
    String type = types.hasNext() ? new String(orEmpty(types.next().value()), UTF_8) : "";
    try {
      return switch (type) {
        case "" -> event(parse(Fields.Shape.EVENT, record), record, received);
        case Plan.ITEM, "expiring_item" -> edit(Plan.ITEM, parse(Fields.Shape.ITEM, record), received);
        case "delete_item" -> new Message.Edit(
            Plan.ITEM, checked("id", parse(Fields.Shape.ITEM, record).id), Map.of(), null, null, true, received);
        case Plan.USER -> edit(type, parse(Fields.Shape.USER, record), received);
        case "set" -> setEdit(parse(Fields.Shape.SET, record), record);
        case "erase" -> new Message.Removal(checked("user", parse(Fields.Shape.USER, record).id), "", received, null);
        case "merge" -> merge(parse(Fields.Shape.MERGE, record), record, received);
        case BEQUEST_TYPE -> bequest(orEmpty(record.value()));
        default -> throw new Unreadable("the header " + TYPE_HEADER
            + " must be item, expiring_item, delete_item, set, user, merge or erase, not " + type);
      };
    } catch (Unreadable e) {
      return deadLetter(record, e.getMessage());
    }
  }

  /** Returns the one spelling of an action. As in Go, each letter is lowered without regard to its neighbours. */
  static String fold(String action) {
    int[] letters = Normalizer.normalize(action, Normalizer.Form.NFKC)
        .codePoints().map(Character::toLowerCase).toArray();
    return new String(letters, 0, letters.length);
  }

  private Fields parse(Fields.Shape shape, ConsumerRecord<byte[], byte[]> record) throws Unreadable {
    byte[] value = orEmpty(record.value());
    return format.equals("protobuf") ? ProtobufFields.parse(shape, value) : JsonFields.parse(shape, value);
  }

  private static Message event(Fields f, ConsumerRecord<?, ?> record, long received) throws Unreadable {
    checked("user", f.user);
    checked("item", f.item);
    String action = fold(checked("action", f.action));
    if (f.value != null && !(Math.abs(f.value) <= MAX_VALUE)) {
      throw new Unreadable("value " + f.value + " is not a finite number within the limit of " + MAX_VALUE);
    }
    String key;
    if (!f.id.isEmpty()) {
      key = checked("id", f.id);
    } else if (f.time == null) {
      key = source(record) + "/" + record.timestamp();
    } else {
      Wire.Writer deed = new Wire.Writer()
          .text(f.user).varint(f.time.getEpochSecond()).uvarint(f.time.getNano()).text(f.item).text(action);
      key = Ids.digest((f.value == null ? deed : deed.float64(f.value)).toBytes());
    }
    long time = f.time == null ? received : Math.min(f.time.toEpochMilli(), received);
    return new Message.Event(Ids.digest(key.getBytes(UTF_8)), f.user, f.item, action, f.value, time, received);
  }

  private Message edit(String entity, Fields f, long received) throws Unreadable {
    checked("id", f.id);
    Names names = new Names(declared, entity);
    Map<String, String> given = new HashMap<>();
    for (Map.Entry<String, String> attribute : f.attributes.entrySet()) {
      String name = checked("an attribute's name", attribute.getKey());
      checkLength("attribute " + name, attribute.getValue(), MAX_ATTRIBUTE);
      String text = Attributes.text(attribute.getValue());
      checkType(name, names.type(name), text);
      String other = given.put(names.canonical(name), text);
      if (other != null && !other.equals(text)) {
        throw new Unreadable("attribute " + name + " is given under two spellings, and their values differ");
      }
    }
    if (f.time != null) {
      f.attributes.keySet().removeIf(name -> names.canonical(name).equals(names.canonical("published")));
      f.attributes.put("published", BigDecimal.valueOf(f.time.toEpochMilli(), 3).stripTrailingZeros().toPlainString());
    }
    return new Message.Edit(entity, f.id, f.attributes, millis(f.time), millis(f.expires), false, received);
  }

  private static Long millis(Instant time) {
    return time == null ? null : time.toEpochMilli();
  }

  private static Message merge(Fields f, ConsumerRecord<byte[], byte[]> record, long received) throws Unreadable {
    if (checked("from", f.user).equals(checked("into", f.into))) {
      throw new Unreadable("from and into are the same user");
    }
    return new Message.Removal(f.user, f.into, received,
        deadLetter(record, "two of the users' sets would together be over the limit of members"));
  }

  private static Message setEdit(Fields f, ConsumerRecord<byte[], byte[]> record) throws Unreadable {
    String[] name = f.id.split("/", 2);
    checkLength("the kind in the name", checked("name", name[0]), MAX_SET_KIND);
    String owner = name.length == 1 ? "" : checked("the user in the name", name[1]);
    if (f.add.size() + f.remove.size() > MAX_MEMBERS) {
      throw new Unreadable("add and remove have more members than the limit of " + MAX_MEMBERS);
    }
    Set<String> added = new HashSet<>();
    for (String member : f.add) {
      added.add(checked("a member", Attributes.text(checked("a member", member))));
    }
    for (String member : f.remove) {
      if (added.contains(Attributes.text(checked("a member", member)))) {
        throw new Unreadable("a member of remove is also in add: " + member);
      }
    }
    return new Message.SetEdit(owner, name[0], members(f.add), members(f.remove),
        deadLetter(record, "the set would be over the limit of members"));
  }

  /** A member has two spellings: an item's id is exact, and an attribute's value is trimmed and composed. */
  private static long[] members(List<String> texts) {
    return texts.stream().flatMap(text -> Stream.of(text, Attributes.text(text))).mapToLong(Ids::of).toArray();
  }

  private static Message bequest(byte[] value) throws Unreadable {
    Message.Bequest bequest;
    try {
      bequest = Json.decode(value, Message.Bequest.class);
    } catch (IOException | IllegalStateException | BufferUnderflowException e) {
      bequest = null;
    }
    if (bequest == null || bequest.heir() == null || bequest.estate() == null) {
      throw new Unreadable("records of the type " + BEQUEST_TYPE + " are the job's own, and it did not write this one");
    }
    checked("heir", bequest.heir());
    checked("estate", bequest.estate());
    return bequest;
  }

  private static void checkType(String name, String type, String text) throws Unreadable {
    if ("family".equals(type) && !text.isEmpty()) {
      throw new Unreadable(name + " is a feature of a family, and would never be read as an attribute");
    }
    if (type != null && !Attributes.isGap(text) && !Attributes.fits(type, text)) {
      throw new Unreadable("attribute " + name + " is not of type " + type + ": " + text);
    }
  }

  private static String checked(String field, String id) throws Unreadable {
    if (id.isEmpty()) {
      throw new Unreadable(field + " is missing");
    }
    checkLength(field, id, MAX_ID);
    return id;
  }

  private static void checkLength(String field, String text, int limit) throws Unreadable {
    int length = text.getBytes(UTF_8).length;
    if (length > limit) {
      throw new Unreadable(field + " is " + length + " bytes long, over the limit of " + limit);
    }
  }

  /** Adds the reason and the source to a record. If it is too large for that, only those two are sent. */
  static Message.DeadLetter deadLetter(ConsumerRecord<byte[], byte[]> record, String reason) {
    List<Message.Label> headers = new ArrayList<>();
    long size = orEmpty(record.key()).length + orEmpty(record.value()).length;
    for (Header header : record.headers()) {
      headers.add(new Message.Label(header.key(), header.value()));
      size += header.key().getBytes(UTF_8).length + orEmpty(header.value()).length + 10;
    }
    boolean fits = size <= MAX_LETTER;
    if (!fits) {
      headers.clear();
    }
    String brief = reason.substring(0, Math.min(reason.length(), MAX_REASON));
    headers.add(new Message.Label("winnow-error", brief.getBytes(UTF_8)));
    headers.add(new Message.Label("winnow-source", source(record).getBytes(UTF_8)));
    return new Message.DeadLetter(fits ? record.key() : null, fits ? record.value() : null, headers);
  }

  private static String source(ConsumerRecord<?, ?> record) {
    return record.topic() + "/" + record.partition() + "/" + record.offset();
  }

  private static byte[] orEmpty(byte[] bytes) {
    return bytes == null ? new byte[0] : bytes;
  }
}
