package winnow.flink;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.metrics.Counter;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.TwoInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.util.IOUtils;

/**
 * Writes to the store only what a completed checkpoint holds.
 *
 * <p>Changes gather by key, and before each checkpoint are settled into absolute values, which wait in keyed state
 * until the {@link Owner} permits them. The store is thus never ahead of the state, and writing a value again after a
 * restore changes nothing. A value leaves the state once it is stored, so the state is only as large as the last few
 * checkpoints' changes.
 *
 * @param <C> a change
 * @param <V> a value to store
 * @param <O> what the operator emits
 */
abstract class Committer<C, V, O> extends AbstractStreamOperator<O>
    implements TwoInputStreamOperator<C, Owner.Permit, O> {
  private static final long serialVersionUID = 1;
  private static final String STATE = "unwritten";
  /** The most keys whose reads or writes are under way together. */
  private static final int BATCH = 10_000;

  final Plan plan;
  final Layout layout;
  private final Store.Address address;
  private final Class<V> type;
  private final EnumSet<Trait> traits = EnumSet.noneOf(Trait.class);

  /** The values that the store may lack, by the last checkpoint before they were settled. */
  private transient ValueState<Map<Long, V>> unwritten;
  /** The keys that have such values, likewise. */
  private transient NavigableMap<Long, Set<String>> waiting;
  private transient long lastCheckpoint;
  private transient Map<String, List<C>> arrived;
  private transient int arrivals;
  private transient Store store;
  private transient Counter keysWritten;
  private transient Owner.Permit lastPermit;
  /** The keys to settle before the next checkpoint, whether or not they have changes. */
  private transient Set<String> revisits;

  /** A key whose reads are under way. */
  private record Step<V>(String key, NavigableMap<Long, V> versions, Callable<V> value) {}

  /** What every committer of a job is given. */
  record Setup(Plan plan, Layout layout, Store.Address address) {}

  /** The ways in which a committer can differ from the usual. */
  enum Trait {
    /**
     * Its values wait until the other operators have written what the same checkpoint holds. A list that offers items
     * does, so that a reader who finds an item there also finds its name, attributes and counters.
     */
    WRITES_LAST,
    /** After a restore, each key that has unwritten values is settled again. {@link Committer#revisit} needs this. */
    REVISITS
  }

  Committer(Setup setup, Class<V> type, Trait... traits) {
    plan = setup.plan;
    layout = setup.layout;
    address = setup.address;
    this.type = type;
    Collections.addAll(this.traits, traits);
  }

  /**
   * Starts any reads that the changes to one key need, and returns the step that waits for them and makes the value,
   * or null for none. That step runs under the key. What is unwritten, which may be null, is newer than the store.
   */
  abstract Callable<V> settle(List<C> changes, V unwritten) throws Exception;

  /** Returns one value that has the effect of writing two in turn. */
  abstract V fold(V older, V newer);

  /** Starts to write a value. */
  abstract CompletableFuture<?> write(V value, long stamp) throws Exception;

  /** Hears of a value that is now in the store. */
  void stored(V value) throws Exception {}

  /** Returns the most changes that are held on the heap before they are settled. */
  int capacity() {
    return BATCH;
  }

  /** Has the current key settled again before the next checkpoint. The step that calls this must return a value. */
  final void revisit() {
    revisits.add(key());
  }

  final String key() {
    return (String) getCurrentKey();
  }

  /** Returns the number of the last checkpoint, by which {@link #isWritten} knows what is settled now. */
  final long lastCheckpoint() {
    return lastCheckpoint;
  }

  /** Reports whether all that any operator settled after a checkpoint, and before the next, is in the store. */
  final boolean isWritten(long checkpoint) {
    return lastPermit != null && checkpoint < lastPermit.written();
  }

  /** Reports whether no build is under way. */
  final boolean isWhole() {
    return lastPermit != null && lastPermit.whole();
  }

  final Store store() {
    return store;
  }

  @Override
  public void initializeState(StateInitializationContext context) throws Exception {
    unwritten = context.getKeyedStateStore()
        .getState(new ValueStateDescriptor<>(STATE, Types.MAP(Types.LONG, TypeInformation.of(type))));
    lastCheckpoint = context.getRestoredCheckpointId().orElse(0);
    waiting = new TreeMap<>();
    try (Stream<String> keys = this.<String>getKeyedStateBackend().getKeys(STATE, VoidNamespace.INSTANCE)) {
      waiting.put(lastCheckpoint, keys.collect(Collectors.toCollection(HashSet::new)));
    }
    revisits = new HashSet<>(traits.contains(Trait.REVISITS) ? waiting.get(lastCheckpoint) : Set.of());
  }

  @Override
  public void open() throws Exception {
    arrived = new HashMap<>();
    store = new Store(address);
    keysWritten = getMetricGroup().addGroup("winnow").counter("keysWritten");
  }

  @Override
  public final void processElement1(StreamRecord<C> change) throws Exception {
    arrived.computeIfAbsent(key(), key -> new ArrayList<>()).add(change.getValue());
    if (++arrivals >= capacity()) {
      settleAll();
    }
  }

  @Override
  public final void processElement2(StreamRecord<Owner.Permit> element) throws Exception {
    lastPermit = element.getValue();
    long checkpoint = traits.contains(Trait.WRITES_LAST) ? lastPermit.written() : lastPermit.checkpoint();
    Map<Long, Set<String>> due = waiting.headMap(checkpoint);
    List<String> keys = due.values().stream().flatMap(Set::stream).distinct().toList();
    for (int i = 0; i < keys.size(); i += BATCH) {
      writeAll(keys.subList(i, Math.min(i + BATCH, keys.size())), checkpoint, lastPermit.stamp());
    }
    due.clear();
  }

  @Override
  public final void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
    revisits.forEach(key -> arrived.putIfAbsent(key, List.of()));
    revisits.clear();
    settleAll();
    lastCheckpoint = checkpoint;
  }

  @Override
  public final void finish() throws Exception {
    settleAll();
  }

  private void settleAll() throws Exception {
    List<Step<V>> steps = new ArrayList<>();
    for (Map.Entry<String, List<C>> changes : arrived.entrySet()) {
      NavigableMap<Long, V> versions = versions(changes.getKey());
      steps.add(new Step<>(changes.getKey(), versions, settle(changes.getValue(), foldAll(versions))));
      if (steps.size() == BATCH) {
        complete(steps);
      }
    }
    complete(steps);
    arrived.clear();
    arrivals = 0;
  }

  private void complete(List<Step<V>> steps) throws Exception {
    for (Step<V> step : steps) {
      setCurrentKey(step.key);
      V value = step.value.call();
      if (value != null) {
        step.versions.merge(lastCheckpoint, value, this::fold);
        unwritten.update(step.versions);
        waiting.computeIfAbsent(lastCheckpoint, checkpoint -> new HashSet<>()).add(step.key);
      }
    }
    steps.clear();
  }

  /** Drops values from the state as it goes: if a write fails, so does the task, before any other checkpoint. */
  private void writeAll(List<String> keys, long checkpoint, long stamp) throws Exception {
    List<V> values = new ArrayList<>();
    List<CompletableFuture<?>> writes = new ArrayList<>();
    for (String key : keys) {
      NavigableMap<Long, V> versions = versions(key);
      Map<Long, V> due = versions.headMap(checkpoint);
      V value = foldAll(due);
      due.clear();
      unwritten.update(versions.isEmpty() ? null : versions);
      values.add(value);
      writes.add(write(value, stamp));
    }
    Store.all(writes).get();
    store.logChanges();
    keysWritten.inc(values.size());
    for (V value : values) {
      stored(value);
    }
  }

  /** Makes a key the current one, and returns a copy of its unwritten values. */
  private NavigableMap<Long, V> versions(String key) throws IOException {
    setCurrentKey(key);
    return new TreeMap<>(Objects.requireNonNullElse(unwritten.value(), Map.<Long, V>of()));
  }

  private V foldAll(Map<Long, V> versions) {
    return versions.values().stream().reduce(this::fold).orElse(null);
  }

  @Override
  public void close() throws Exception {
    IOUtils.closeAll(store, super::close);
  }
}
