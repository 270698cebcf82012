package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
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
 *
 * <p>The key is a hash of the user's id, since the time of a removal is kept for ever.
 */
final class Users extends Keeper<Delivery, Deed> {
  static final OutputTag<Histories.Past> PASTS = Sorter.tag("pasts", Histories.Past.class);
  static final OutputTag<Similar.Visit> VISITS = Sorter.tag("visits", Similar.Visit.class);
  static final OutputTag<Catalogue.Note> NOTES = Sorter.tag("user notes", Catalogue.Note.class);
  static final OutputTag<Shares.Change> TRANSFERS = Sorter.tag("transfers", Shares.Change.class);
  static final OutputTag<Tally> GAINS = Sorter.tag("inherited gains", Tally.class);
  static final OutputTag<Message.DeadLetter> DEAD = Sorter.tag("refused", Message.DeadLetter.class);

  private static final long serialVersionUID = 1;
  /** A bequest is published again only by a job that is restored from the checkpoint that holds it. */
  private static final Duration REMEMBER_ESTATES = Duration.ofDays(30);

  private final Topic topic;
  private transient ValueState<byte[]> profiles;
  private transient ListState<Delivery> queue;
  private transient Turn.Context context;
  private transient KafkaProducer<byte[], byte[]> producer;

  Users(Setup setup, Topic topic) {
    super(setup, Trait.REVISITS);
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
  Callable<Writes> settle(List<Delivery> arrived, Writes unwritten) throws Exception {
    byte[] known = profiles.value();
    String first = known == null ? idIn(arrived) : null;
    CompletableFuture<byte[]> recent = readIf(first != null && layout.inherited(), ListNames.recent(first));
    CompletableFuture<byte[]> note = readIf(known == null && layout.handedOver(), ListNames.userNote(key()));
    return () -> {
      Writes writes = Writes.none();
      Profile profile = known == null ? new Profile() : Profile.decode(known);
      if (note.get() != null) {
        takeOver(note.get(), profile);
        writes.list(ListNames.userNote(key()), null);
      }
      if (known == null && first == null && !profile.id.isEmpty()) { // Only the note has told whose list to read.
        profile.visitAll(store().readList(ListNames.recent(profile.id)).get(), plan.covisits());
      }
      profile.visitAll(recent.get(), plan.covisits());
      List<Delivery> due = new ArrayList<>();
      if (profile.hasQueue) {
        queue.get().forEach(due::add);
      }
      due.addAll(arrived);
      due.sort(Delivery.TOPIC_ORDER);
      String user = Objects.requireNonNullElse(idIn(due), profile.id);
      Turn turn = new Turn(context, user, profile, writes, unwritten);
      List<Delivery> left = due.subList(carryOut(due, profile, turn), due.size());
      if (profile.hasQueue || !left.isEmpty()) {
        queue.update(left);
      }
      profile.hasQueue = !left.isEmpty();
      profiles.update(profile.encode());
      turn.end();
      if (profile.hasQueue) {
        revisit();
      }
      return writes.isEmpty() && !profile.hasQueue ? null : writes;
    };
  }

  /** Returns the user's id, or null if none of the messages has it. */
  private static String idIn(List<Delivery> messages) {
    return messages.stream().map(Delivery::user).filter(Objects::nonNull).findAny().orElse(null);
  }

  /** Moves the note that a hand-over left of a user into the state. */
  private void takeOver(byte[] note, Profile profile) throws Exception {
    Wire.Reader in = new Wire.Reader(note);
    profile.readHead(in);
    while (in.more()) {
      context.items().put(in.uvarint(), in.sized());
    }
  }

  /** Returns how many of the messages are done with. */
  private int carryOut(List<Delivery> due, Profile profile, Turn turn) throws Exception {
    for (int i = 0; i < due.size(); i++) {
      Message.Removal removal = due.get(i).removal();
      boolean waits = removal == null
          ? profile.phase == Profile.Phase.AFTER_REMOVAL
          : profile.phase != Profile.Phase.OPEN;
      if (waits && !isWritten(profile.active)) {
        return i;
      }
      profile.active = lastCheckpoint();
      if (removal == null) {
        profile.phase = Profile.Phase.OPEN;
        turn.apply(due.get(i));
        continue;
      }
      profile.phase = turn.advance(removal);
      if (profile.phase == Profile.Phase.BEFORE_REMOVAL || profile.phase == Profile.Phase.GIVING_UP_SHARES) {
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
