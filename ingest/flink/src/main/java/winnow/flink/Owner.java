package winnow.flink;

import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.flink.api.common.JobInfo;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.runtime.execution.SuppressRestartsException;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.IOUtils;

/**
 * Holds the owner row for the whole job, and keeps the manifest. When a checkpoint completes it records that in the
 * row, and only then permits the {@link Committer}s to write what the checkpoint holds. So the row always knows the
 * most that the store can contain, and a job that would start from less is refused before it writes anything.
 */
final class Owner extends AbstractStreamOperator<Owner.Permit>
    implements OneInputStreamOperator<Manifest.Mark, Owner.Permit> {
  private static final long serialVersionUID = 1;
  /** The write timestamps that each permit reserves. */
  private static final long STAMPS = 1000;

  private final Plan plan;
  private final Store.Address address;
  private final Lineage.Span origin;

  private transient ListState<Lineage.Span> savedSpans;
  private transient ListState<Manifest.Mark> savedMarks;
  private transient Lineage lineage;
  /** Those that the stored manifest may lack. */
  private transient Set<Manifest.Mark> marks;
  private transient Store store;
  private transient String run;
  private transient Claim claim;
  private transient Manifest manifest;
  private transient byte[] published;

  /** Leave to write all that a checkpoint holds, with timestamps from the stamp on. */
  public record Permit(long checkpoint, long stamp) {}

  /** The origin is the vacant row that a job with no state may take, or null if there was none at submission. */
  Owner(Plan plan, Store.Address address, Lineage.Span origin) {
    this.plan = plan;
    this.address = address;
    this.origin = origin;
  }

  @Override
  public void initializeState(StateInitializationContext context) throws Exception {
    savedSpans = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("spans", Lineage.Span.class));
    savedMarks = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("marks", Manifest.Mark.class));
    lineage = new Lineage(context.isRestored() ? savedSpans.get() : Stream.ofNullable(origin).toList());
    marks = new HashSet<>();
    savedMarks.get().forEach(marks::add);
  }

  @Override
  public void open() throws Exception {
    store = new Store(address);
    run = UUID.randomUUID().toString();
    claim = admitted();
    manifest = new Manifest(plan, store.readList(Manifest.NAME).get());
    List<String> lacking = manifest.lacking();
    if (!lacking.isEmpty()) {
      throw new SuppressRestartsException(new IllegalStateException(
          "the plan needs what the store has not kept, and the job cannot build: " + String.join(", ", lacking)));
    }
  }

  @Override
  public void processElement(StreamRecord<Manifest.Mark> element) {
    marks.add(element.getValue());
  }

  @Override
  public void snapshotState(StateSnapshotContext context) throws Exception {
    lineage.extend(run, context.getCheckpointId());
    savedSpans.update(lineage.spans());
    savedMarks.update(List.copyOf(marks));
  }

  @Override
  public void notifyCheckpointComplete(long checkpoint) throws Exception {
    super.notifyCheckpointComplete(checkpoint);
    if (claim.run().equals(run) && checkpoint <= claim.position()) {
      return; // notices can cross
    }
    long stamp = advance(checkpoint);
    manifest.note(marks);
    byte[] current = manifest.encode(Tile.minute(System.currentTimeMillis()));
    if (!Arrays.equals(current, published)) {
      store.writeList(Manifest.NAME, current, stamp).get();
      published = current;
    }
    marks.clear();
    output.collect(new StreamRecord<>(new Permit(checkpoint, stamp)));
  }

  /** Moves the row to a checkpoint, and returns the first of the stamps that come with it. */
  private long advance(long checkpoint) throws Exception {
    JobInfo job = getRuntimeContext().getJobInfo();
    String name = "Flink job " + job.getJobName() + " (" + job.getJobId() + ")";
    while (true) {
      long stamp = Math.max(claim.stamp() + 1, System.currentTimeMillis() * 1000);
      Claim next = new Claim(name, Claim.FLINK, run, checkpoint, stamp + STAMPS);
      if (store.swapOwner(claim, next)) {
        claim = next;
        lineage.confirm(run, checkpoint);
        return stamp;
      }
      claim = admitted(); // a swap of this run or the last may have landed late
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
