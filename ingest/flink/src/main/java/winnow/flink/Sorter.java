package winnow.flink;

import java.util.HashSet;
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
final class Sorter extends ProcessFunction<Sorter.Read, Message.Event> {
  static final OutputTag<Message.Edit> EDITS = tag("edits", Message.Edit.class);
  static final OutputTag<Manifest.Mark> MARKS = tag("marks", Manifest.Mark.class);
  static final OutputTag<Message.Erasure> ERASURES = tag("erasures", Message.Erasure.class);
  static final OutputTag<Message.DeadLetter> DEAD = tag("dead", Message.DeadLetter.class);

  private static final long serialVersionUID = 1;
  private static final int MAX_MARKS = 16_384;

  /** The marks already sent, which spares the one subtask that takes them all. */
  private transient Set<Manifest.Mark> marked;
  private transient Counter deadLetters;

  /** A message in a form that Flink can serialize: one field is set, and the others are null. */
  public record Read(Message.Event event, Message.Edit edit, Message.Erasure erasure, Message.DeadLetter dead) {}

  /** Parses the records inside the source. */
  record Schema(Records records) implements KafkaRecordDeserializationSchema<Read> {
    @Override
    public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<Read> out) {
      Message m = records.read(record, System.currentTimeMillis());
      out.collect(new Read(
          m instanceof Message.Event event ? event : null,
          m instanceof Message.Edit edit ? edit : null,
          m instanceof Message.Erasure erasure ? erasure : null,
          m instanceof Message.DeadLetter dead ? dead : null));
    }

    @Override
    public TypeInformation<Read> getProducedType() {
      return TypeInformation.of(Read.class);
    }
  }

  private static <T> OutputTag<T> tag(String name, Class<T> type) {
    return new OutputTag<>(name, TypeInformation.of(type));
  }

  @Override
  public void open(OpenContext context) {
    marked = new HashSet<>();
    deadLetters = getRuntimeContext().getMetricGroup().addGroup("winnow").counter("deadLetters");
  }

  @Override
  public void processElement(Read read, Context context, Collector<Message.Event> out) {
    if (read.event != null) {
      out.collect(read.event);
    } else if (read.erasure != null) {
      context.output(ERASURES, read.erasure);
    } else if (read.dead != null) {
      deadLetters.inc();
      context.output(DEAD, read.dead);
    } else {
      context.output(EDITS, read.edit);
      if (marked.size() >= MAX_MARKS) {
        marked.clear();
      }
      read.edit.attributes().forEach((name, text) -> {
        Manifest.Mark mark = new Manifest.Mark(read.edit.entity(), name, Kind.of(text).ordinal());
        if (marked.add(mark)) {
          context.output(MARKS, mark);
        }
      });
    }
  }
}
