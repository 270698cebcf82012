package winnow.flink;

import java.util.Arrays;
import java.util.List;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.flink.api.common.JobInfo;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.OutputTag;

/**
 * Holds the owner row for the whole job, and keeps the manifest. When a checkpoint completes it records that in the
 * row, and only then permits the {@link Committer}s to write what the checkpoint holds. So the row always knows the
 * most that the store can contain, and a job that would start from less is refused before it writes anything.
 *
 * <p>It also keeps the {@link Schedule}, which it writes before each permit. So an item's times are stored before any
 * list offers it, and its deletion before the loss of its attributes. The edits of users pass through here too, since
 * only this operator has the {@link Vocabulary}.
 */
final class Owner extends AbstractStreamOperator<Owner.Permit>
    implements OneInputStreamOperator<Owner.Notice, Owner.Permit> {
  /** The edits of items that the schedule admits. */
  static final OutputTag<Catalogue.Note> EDITS = Sorter.tag("item edits", Catalogue.Note.class);
  static final OutputTag<Delivery> USER_EDITS = Sorter.tag("user edits", Delivery.class);
  static final OutputTag<Message.DeadLetter> DEAD = Sorter.tag("refused edits", Message.DeadLetter.class);

  private static final long serialVersionUID = 1;
  /** The write timestamps that each permit reserves. */
  private static final long STAMPS = 1000;
  private static final long NOT_YET = Long.MAX_VALUE;

  private final Plan plan;
  private final Store.Address address;
  private final Lineage.Span origin;
  private final Layout submitted;

  private transient ListState<Lineage.Span> savedSpans;
  private transient ListState<Manifest.Mark> savedMarks;
  private transient ListState<Schedule.Change> savedSchedule;
  /** The generation whose backfill has ended, if it has. */
  private transient ListState<Integer> savedBackfill;
  private transient Lineage lineage;
  private transient Vocabulary vocabulary;
  private transient Schedule schedule;
  private transient Store store;
  private transient String run;
  private transient Claim claim;
  private transient Layout layout;
  private transient Manifest manifest;
  private transient byte[] published;
  private transient long lastCheckpoint;
  private transient long lastPermit;
  /** For each checkpoint under way, the last permit before it. Every operator has obeyed that once it completes. */
  private transient NavigableMap<Long, Long> permittedBefore;
  /** The last checkpoint before the backfill ended, and the permit under which its last lists are written. */
  private transient long backfillEnded;
  private transient long backfillPermitted;

  /** An edit, with a mark for each of its attributes. */
  public record Notice(Delivery delivery, List<Manifest.Mark> marks) {
    /** Says that the backfill has ended. */
    static final Notice BACKFILLED = new Notice(null, null);
  }

  /**
   * Leave to write all that a checkpoint holds, with timestamps from the stamp on.
   *
   * @param written the checkpoint of an earlier permit that every operator has obeyed, or 0
   * @param whole whether no build is under way
   */
  public record Permit(long checkpoint, long stamp, long written, boolean whole) {}

  /** The origin is the vacant row that a job with no state may take, or null if there was none at submission. */
  Owner(Plan plan, Store.Address address, Lineage.Span origin, Layout submitted) {
    this.plan = plan;
    this.address = address;
    this.origin = origin;
    this.submitted = submitted;
  }

  @Override
  public void initializeState(StateInitializationContext context) throws Exception {
    OperatorStateStore state = context.getOperatorStateStore();
    savedSpans = state.getListState(new ListStateDescriptor<>("spans", Lineage.Span.class));
    savedMarks = state.getListState(new ListStateDescriptor<>("marks", Manifest.Mark.class));
    savedSchedule = state.getListState(new ListStateDescriptor<>("schedule", Schedule.Change.class));
    savedBackfill = state.getListState(new ListStateDescriptor<>("backfill", Integer.class));
    lineage = new Lineage(context.isRestored() ? savedSpans.get() : Stream.ofNullable(origin).toList());
    lastCheckpoint = context.getRestoredCheckpointId().orElse(0);
    backfillEnded = NOT_YET;
    backfillPermitted = NOT_YET;
    for (int generation : savedBackfill.get()) {
      backfillEnded = generation == submitted.generation() ? lastCheckpoint : NOT_YET;
    }
  }

  @Override
  public void open() throws Exception {
    store = new Store(address);
    run = UUID.randomUUID().toString();
    claim = admitted();
    schedule = new Schedule(plan, store, savedSchedule.get());
    permittedBefore = new TreeMap<>();
    // The build may have finished since the job was submitted, and before this restart.
    Layout stored = Json.decode(store.readList(ListNames.LAYOUT).get(), Layout.class);
    boolean finished = stored != null && stored.generation() == submitted.generation() && !stored.building();
    layout = finished && submitted.building() ? submitted.finished() : submitted;
    manifest = new Manifest(plan, layout.offer(plan), store.readList(Manifest.NAME).get());
    vocabulary = new Vocabulary(plan, manifest, savedMarks.get());
    getMetricGroup().addGroup("winnow").gauge("building", () -> layout.building() ? 1 : 0);
  }

  @Override
  public void processElement(StreamRecord<Notice> element) throws Exception {
    Notice notice = element.getValue();
    Delivery delivery = notice.delivery;
    if (delivery == null) {
      backfillEnded = lastCheckpoint;
      return;
    }
    if (!vocabulary.admit(delivery.edit().entity(), notice.marks)) {
      output.collect(DEAD, new StreamRecord<>(delivery.dead()));
      return;
    }
    Message.Edit edit = vocabulary.respellBooleans(delivery.edit());
    if (edit.entity().equals(Plan.USER)) {
      output.collect(USER_EDITS, new StreamRecord<>(delivery.withEdit(edit, null)));
    } else if (schedule.admit(edit, lastCheckpoint)) {
      output.collect(EDITS, new StreamRecord<>(Catalogue.Note.of(edit)));
    }
  }

  @Override
  public void snapshotState(StateSnapshotContext context) throws Exception {
    lastCheckpoint = context.getCheckpointId();
    permittedBefore.put(lastCheckpoint, lastPermit);
    lineage.extend(run, lastCheckpoint);
    savedSpans.update(lineage.spans());
    savedMarks.update(vocabulary.unnoted());
    savedSchedule.update(schedule.unwritten());
    savedBackfill.update(backfillEnded == NOT_YET ? List.of() : List.of(layout.generation()));
  }

  @Override
  public void notifyCheckpointComplete(long checkpoint) throws Exception {
    super.notifyCheckpointComplete(checkpoint);
    if (checkpoint <= lastPermit || !permittedBefore.containsKey(checkpoint)) {
      return; // The news of two checkpoints can arrive out of order.
    }
    long written = permittedBefore.get(checkpoint);
    permittedBefore.headMap(checkpoint, true).clear();
    long stamp = advance(checkpoint);
    if (lastPermit == 0) {
      store.writeList(ListNames.LAYOUT, Json.encode(layout), stamp).get();
    }
    schedule.write(checkpoint, written, stamp);
    publish(stamp);
    if (written > backfillEnded) {
      backfillPermitted = Math.min(backfillPermitted, checkpoint);
    }
    if (layout.building() && written >= backfillPermitted) {
      layout = layout.finished();
      manifest = new Manifest(plan, layout.offer(plan), published);
      publish(stamp + 1);
      store.writeList(ListNames.LAYOUT, Json.encode(layout), stamp + 1).get();
    }
    store.logChanges();
    lastPermit = checkpoint;
    output.collect(new StreamRecord<>(new Permit(checkpoint, stamp, written, !layout.building())));
  }

  private void publish(long stamp) throws Exception {
    vocabulary.noteIn(manifest);
    byte[] current = manifest.encode(Tile.minute(System.currentTimeMillis()));
    if (!Arrays.equals(current, published)) {
      store.writeList(Manifest.NAME, current, stamp).get();
      published = current;
    }
  }

  /** Moves the row to a checkpoint, and returns the first of the stamps that come with it. */
  private long advance(long checkpoint) throws Exception {
    JobInfo job = getRuntimeContext().getJobInfo();
    String name = "Flink job " + job.getJobName() + " (" + job.getJobId() + ")";
    while (true) {
      long stamp = Math.max(claim.stamp() + 1, System.currentTimeMillis() * 1000);
      Claim next = new Claim(name, Claim.FLINK, run, checkpoint, stamp + STAMPS);
      boolean takingOver = !claim.run().equals(run);
      if (takingOver) {
        store.promiseChanges(run, stamp);
      }
      if (store.swapOwner(claim, next)) {
        if (takingOver) {
          store.forgetPromise(claim.run(), stamp);
        }
        claim = next;
        lineage.confirm(run, checkpoint);
        return stamp;
      }
      claim = admitted(); // An earlier swap, of this run or the last, may have landed late.
    }
  }

  private Claim admitted() throws Exception {
    Claim found = store.readOwner();
    if (!lineage.admits(found)) {
      throw new SuppressRestartsException(found.refusal());
    }
    return found;
  }

  @Override
  public void close() throws Exception {
    IOUtils.closeAll(store, super::close);
  }
}
