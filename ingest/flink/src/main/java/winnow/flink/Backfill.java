package winnow.flink;

import java.util.List;
import org.apache.flink.streaming.api.functions.ProcessFunction;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.BoundedOneInput;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.Collector;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.OutputTag;
import org.apache.kafka.clients.consumer.KafkaConsumer;

/**
 * Does the reading for a {@link Build}. Its input numbers the steps, so checkpoints fall between them and any subtask
 * can take any. The first steps survey slices of the store, so that every item is ranked. The others read stretches of
 * the topic, for the new parts to count.
 */
final class Backfill extends ProcessFunction<Long, Delivery> {
  static final OutputTag<Catalogue.Note> ITEMS = Sorter.tag("surveyed items", Catalogue.Note.class);
  /** Ids whose tiles are to be written again, for longer, even if the topic has none of their events. */
  static final OutputTag<Tally> OTHERS = Sorter.tag("surveyed ids", Tally.class);
  /** Has no records, and ends with the backfill. */
  static final OutputTag<Boolean> END = Sorter.tag("end", Boolean.class);

  private static final long serialVersionUID = 1;
  private static final int SLICE_BITS = 8;
  private static final int SLICES = 1 << SLICE_BITS;
  private static final long STRETCH = 20_000;

  private final Plan plan;
  private final Build build;
  private final Store.Address address;
  private final Topic topic;
  private final Records records;
  private transient Store store;
  private transient KafkaConsumer<byte[], byte[]> consumer;

  /** Tells the {@link Owner} when every subtask of the backfill has ended. */
  static final class End extends AbstractStreamOperator<Owner.Notice>
      implements OneInputStreamOperator<Boolean, Owner.Notice>, BoundedOneInput {
    private static final long serialVersionUID = 1;

    @Override
    public void processElement(StreamRecord<Boolean> none) {}

    @Override
    public void endInput() {
      output.collect(new StreamRecord<>(Owner.Notice.BACKFILLED));
    }
  }

  Backfill(Plan plan, Build build, Store.Address address, Topic topic, Records records) {
    this.plan = plan;
    this.build = build;
    this.address = address;
    this.topic = topic;
    this.records = records;
  }

  long steps() {
    long longest = build.extents().stream().mapToLong(extent -> extent.end() - extent.from()).max().orElse(0);
    return SLICES + (longest + STRETCH - 1) / STRETCH * build.extents().size();
  }

  @Override
  public void processElement(Long step, Context context, Collector<Delivery> out) throws Exception {
    if (step < SLICES) {
      survey(step, context);
    } else {
      read(step - SLICES, out);
    }
  }

  private void survey(long slice, Context context) throws Exception {
    if (store == null) {
      store = new Store(address);
    }
    // A slice is the tokens that have its number in their top bits.
    long first = slice << (Long.SIZE - SLICE_BITS);
    long last = first | (-1L >>> SLICE_BITS);
    for (Store.Subject subject : store.readSubjects(first, last)) {
      Plan.Entity entity = plan.entity(subject.entity());
      if (subject.entity().equals(Plan.ITEM)) {
        context.output(ITEMS, Catalogue.Note.survey(subject.id()));
      } else if (entity != null && build.recounts(entity) && !entity.personal()) {
        // A user's own rows are left out, since writing one again could undo a deletion that is under way.
        context.output(OTHERS, Tally.touch(subject.entity(), subject.id(), null, System.currentTimeMillis()));
      }
    }
  }

  private void read(long stretch, Collector<Delivery> out) throws Exception {
    if (consumer == null) {
      consumer = topic.consumer();
    }
    List<Build.Extent> extents = build.extents();
    Build.Extent extent = extents.get((int) (stretch % extents.size()));
    long from = extent.from() + stretch / extents.size() * STRETCH;
    Topic.scan(consumer, topic.partition(extent.partition()), from, Math.min(from + STRETCH, extent.end()), record -> {
      if (records.read(record, build.began()) instanceof Message.Event event) {
        out.collect(Delivery.of(event, event.received(), record.offset()).withScope(Build.NEW_PARTS));
      }
      return true;
    });
  }

  @Override
  public void close() throws Exception {
    IOUtils.closeAll(store, consumer);
  }
}
