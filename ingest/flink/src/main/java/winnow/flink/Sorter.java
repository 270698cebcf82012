package winnow.flink;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.metrics.Counter;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Sorts the messages. Events go on, and the rest go to side outputs. */
final class Sorter extends ProcessFunction<Delivery, Delivery> {
  static final OutputTag<Owner.Notice> NOTICES = tag("notices", Owner.Notice.class);
  static final OutputTag<Delivery> PERSONAL = tag("personal", Delivery.class);
  static final OutputTag<Message.DeadLetter> DEAD = tag("dead", Message.DeadLetter.class);

  private static final long serialVersionUID = 1;
  private static final String TOO_MANY_NAMES = "there would be over " + Vocabulary.MAX_NAMES + " attribute names";

  private transient Counter deadLetters;

  /** Parses the records inside the source. It keeps the latest timestamp that it has met in each partition. */
  record Schema(Records records, Map<Integer, Long> latest) implements KafkaRecordDeserializationSchema<Delivery> {
    Schema(Records records) {
      this(records, new HashMap<>());
    }

    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Delivery> out) {
      long now = System.currentTimeMillis();
      long order = latest.merge(record.partition(), Math.min(record.timestamp(), now), Math::max);
      Delivery delivery = Delivery.of(records.read(record, now), order, record.offset());
      out.collect(delivery.edit() == null
          ? delivery
          : delivery.withEdit(delivery.edit(), Records.deadLetter(record, TOO_MANY_NAMES)));
    }

    @Override
    public TypeInformation<Delivery> getProducedType() {
      return TypeInformation.of(Delivery.class);
    }
  }

  static <T> OutputTag<T> tag(String name, Class<T> type) {
    return new OutputTag<>(name, TypeInformation.of(type));
  }

  @Override
  public void open(OpenContext context) {
    deadLetters = getRuntimeContext().getMetricGroup().addGroup("winnow").counter("deadLetters");
  }

  @Override
  public void processElement(Delivery delivery, Context context, Collector<Delivery> out) {
    if (delivery.event() != null) {
      out.collect(delivery);
    } else if (delivery.edit() != null) {
      context.output(NOTICES, new Owner.Notice(delivery, marks(delivery.edit())));
    } else if (delivery.dead() != null) {
      deadLetters.inc();
      context.output(DEAD, delivery.dead());
    } else {
      context.output(PERSONAL, delivery);
    }
  }

  /** Finds the kind of each value here, which spares the one subtask that takes all the edits. */
  private static List<Manifest.Mark> marks(Message.Edit edit) {
    List<Manifest.Mark> marks = new ArrayList<>();
    edit.attributes().forEach((name, text) ->
        marks.add(new Manifest.Mark(edit.entity(), name, Kind.of(text).ordinal())));
    return marks;
  }
}
