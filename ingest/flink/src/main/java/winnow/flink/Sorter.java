package winnow.flink;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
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
  private static final int MAX_MARKS = 16_384;

  /** The marks already sent, which spares the one subtask that takes them all. */
  private transient Set<Manifest.Mark> marked;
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
      out.collect(Delivery.of(records.read(record, now), order, record.offset()));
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
    marked = new HashSet<>();
    deadLetters = getRuntimeContext().getMetricGroup().addGroup("winnow").counter("deadLetters");
  }

  @Override
  public void processElement(Delivery delivery, Context context, Collector<Delivery> out) {
    Message.Edit edit = delivery.edit();
    if (edit != null) {
      mark(edit, context);
    }
    if (delivery.event() != null) {
      out.collect(delivery);
    } else if (delivery.dead() != null) {
      deadLetters.inc();
      context.output(DEAD, delivery.dead());
    } else if (edit != null && edit.entity().equals(Plan.ITEM)) {
      context.output(NOTICES, new Owner.Notice(null, edit, false));
    } else {
      context.output(PERSONAL, delivery);
    }
  }

  private void mark(Message.Edit edit, Context context) {
    if (marked.size() >= MAX_MARKS) {
      marked.clear();
    }
    edit.attributes().forEach((name, text) -> {
      Manifest.Mark mark = new Manifest.Mark(edit.entity(), name, Kind.of(text).ordinal());
      if (marked.add(mark)) {
        context.output(NOTICES, new Owner.Notice(mark, null, false));
      }
    });
  }
}
