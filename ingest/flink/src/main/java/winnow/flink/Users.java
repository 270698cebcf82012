package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.OutputTag;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * Takes each user's messages in the topic's order, and has a {@link Turn} carry them out.
 *
 * <p>The effects of an event spread over many keys, and reach them in any order. So a removal waits until all that
 * came before it is in the store, and what comes after waits until the removal is. Other users are not held up.
 */
final class Users extends Keeper<Delivery, Deed> {
  static final OutputTag<Histories.Past> PASTS = Sorter.tag("pasts", Histories.Past.class);
  static final OutputTag<Similar.Visit> VISITS = Sorter.tag("visits", Similar.Visit.class);
  static final OutputTag<Catalogue.Note> NOTES = Sorter.tag("user notes", Catalogue.Note.class);
  static final OutputTag<Tally> GAINS = Sorter.tag("inherited gains", Tally.class);
  static final OutputTag<Message.DeadLetter> DEAD = Sorter.tag("refused", Message.DeadLetter.class);

  private static final long serialVersionUID = 1;
  /** A bequest is published again only by a job that is restored from the checkpoint that holds it. */
  private static final Duration REMEMBER_ESTATES = Duration.ofDays(30);

  private final Plan plan;
  private final Layout layout;
  private final Topic topic;
  private transient ValueState<byte[]> profiles;
  private transient ListState<Delivery> queue;
  private transient Turn.Context context;
  private transient KafkaProducer<byte[], byte[]> producer;

  Users(Plan plan, Layout layout, Store.Address address, Topic topic) {
    super(address);
    this.plan = plan;
    this.layout = layout;
    this.topic = topic;
  }

  @Override
  public void open() throws Exception {
    super.open();
    profiles = state("profile", byte[].class);
    queue = getRuntimeContext().getListState(new ListStateDescriptor<>("queue", Delivery.class));
    MapState<Long, byte[]> items =
        getRuntimeContext().getMapState(new MapStateDescriptor<>("items", Long.class, byte[].class));
    MapStateDescriptor<String, Boolean> estates = new MapStateDescriptor<>("estates", String.class, Boolean.class);
    estates.enableTimeToLive(StateTtlConfig.newBuilder(REMEMBER_ESTATES).build());
    context = new Turn.Context(plan, new Votes(plan, layout), store(), items, getRuntimeContext().getMapState(estates),
        new Turn.Outlet() {
          @Override
          public void count(Deed deed) {
            output.collect(new StreamRecord<>(deed));
          }

          @Override
          public <T> void send(OutputTag<T> to, T value) {
            output.collect(to, new StreamRecord<>(value));
          }
        });
  }

  @Override
  int capacity() {
    return 100_000;
  }

  @Override
  boolean revisits() {
    return true;
  }

  @Override
  Callable<Writes> settle(List<Delivery> arrived, Writes unwritten) throws Exception {
    String user = key();
    byte[] known = profiles.value();
    CompletableFuture<byte[]> recent = readIf(known == null && layout.inherited(), ListNames.recent(user));
    CompletableFuture<byte[]> note =
        known == null ? readIf(layout.handedOver(), ListNames.userNote(user)) : CompletableFuture.completedFuture(null);
    return () -> {
      Profile profile = known == null ? new Profile() : Profile.decode(known);
      Turn turn = new Turn(context, user, profile, unwritten);
      profile.visitAll(recent.get(), plan.covisits());
      if (note.get() != null) {
        turn.takeOver(note.get());
      }
      List<Delivery> due = new ArrayList<>();
      if (profile.hasQueue) {
        queue.get().forEach(due::add);
      }
      due.addAll(arrived);
      due.sort(Delivery.TOPIC_ORDER);
      List<Delivery> left = due.subList(carryOut(due, profile, turn), due.size());
      if (profile.hasQueue || !left.isEmpty()) {
        queue.update(left);
      }
      profile.hasQueue = !left.isEmpty();
      profiles.update(profile.encode());
      Writes writes = turn.end();
      if (profile.hasQueue) {
        revisit();
      }
      return writes.isEmpty() && !profile.hasQueue ? null : writes;
    };
  }

  /** Returns how many of the messages are done with. */
  private int carryOut(List<Delivery> due, Profile profile, Turn turn) throws Exception {
    for (int i = 0; i < due.size(); i++) {
      Message.Removal removal = due.get(i).removal();
      boolean quiet = isWritten(profile.active);
      if (!quiet && (profile.phase == Profile.Phase.AFTER_REMOVAL
          || profile.phase == Profile.Phase.BEFORE_REMOVAL && removal != null)) {
        return i;
      }
      profile.active = lastCheckpoint();
      if (removal == null) {
        profile.phase = Profile.Phase.OPEN;
        turn.apply(due.get(i));
      } else if (removal.received() == profile.removed && removal.heir().equals(profile.heir)) {
        profile.phase = Profile.Phase.OPEN; // It is a repeat, which must spare what has come since.
      } else if (profile.phase == Profile.Phase.BEFORE_REMOVAL) {
        profile.phase = Profile.Phase.AFTER_REMOVAL;
        turn.remove(removal);
      } else {
        profile.phase = Profile.Phase.BEFORE_REMOVAL;
        return i;
      }
    }
    return due.size();
  }

  @Override
  void stored(Writes writes) throws Exception {
    for (Message.Bequest bequest : writes.bequests()) {
      if (producer == null) {
        producer = topic.producer();
      }
      ProducerRecord<byte[], byte[]> record =
          new ProducerRecord<>(topic.name(), bequest.heir().getBytes(UTF_8), Json.encode(bequest));
      record.headers().add(Records.TYPE_HEADER, Records.BEQUEST_TYPE.getBytes(UTF_8));
      producer.send(record).get();
    }
  }

  @Override
  public void close() throws Exception {
    IOUtils.closeAll(producer, super::close);
  }
}
