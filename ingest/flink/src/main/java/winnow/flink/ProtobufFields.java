package winnow.flink;

import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.Timestamp;
import winnow.v1.Ingest;

/** Reads a record with the classes that are generated from winnow/v1/ingest.proto. */
final class ProtobufFields {
  private ProtobufFields() {}

  static Fields parse(Fields.Shape shape, byte[] value) throws Unreadable {
    try {
      return switch (shape) {
        case EVENT -> of(Ingest.Event.parseFrom(value));
        case ITEM -> of(Ingest.Item.parseFrom(value));
        case USER -> of(Ingest.User.parseFrom(value));
        case MERGE -> of(Ingest.MergeUsersRequest.parseFrom(value));
        case SET -> of(Ingest.EditSetRequest.parseFrom(value));
      };
    } catch (InvalidProtocolBufferException e) {
      throw new Unreadable("malformed protobuf: " + e.getMessage());
    }
  }

  private static Fields of(Ingest.Event event) throws Unreadable {
    Fields fields = new Fields();
    fields.id = event.getId();
    fields.user = event.getUser();
    fields.item = event.getItem();
    fields.action = event.getAction();
    if (event.hasTime()) {
      setTime(fields, "time", event.getTime());
    }
    if (event.hasValue()) {
      fields.value = event.getValue();
    }
    return fields;
  }

  private static Fields of(Ingest.Item item) throws Unreadable {
    Fields fields = new Fields();
    fields.id = item.getId();
    fields.attributes.putAll(item.getAttributesMap());
    if (item.hasPublished()) {
      setTime(fields, "published", item.getPublished());
    }
    if (item.hasExpires()) {
      setTime(fields, "expires", item.getExpires());
    }
    return fields;
  }

  private static Fields of(Ingest.User user) {
    Fields fields = new Fields();
    fields.id = user.getId();
    fields.attributes.putAll(user.getAttributesMap());
    return fields;
  }

  private static Fields of(Ingest.MergeUsersRequest merge) {
    Fields fields = new Fields();
    fields.user = merge.getFrom();
    fields.into = merge.getInto();
    return fields;
  }

  private static Fields of(Ingest.EditSetRequest edit) {
    Fields fields = new Fields();
    fields.id = edit.getName();
    fields.add.addAll(edit.getAddList());
    fields.remove.addAll(edit.getRemoveList());
    return fields;
  }

  private static void setTime(Fields fields, String name, Timestamp time) throws Unreadable {
    fields.setTime(name, time.getSeconds(), time.getNanos());
  }
}
