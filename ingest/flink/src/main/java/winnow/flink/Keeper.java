package winnow.flink;

import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;

/**
 * A {@link Committer} that keeps state of its own for each key, and stores lists that follow from it.
 *
 * @param <C> a change
 * @param <O> what the operator emits
 */
abstract class Keeper<C, O> extends Committer<C, Writes, O> {
  private static final long serialVersionUID = 1;

  Keeper(Setup setup, Trait... traits) {
    super(setup, Writes.class, traits);
  }

  final <T> ValueState<T> state(String name, Class<T> type) {
    return getRuntimeContext().getState(new ValueStateDescriptor<>(name, type));
  }

  /** Reads a list that an earlier writer may have left. It yields null at once unless the read is needed. */
  final CompletableFuture<byte[]> readIf(boolean needed, String name) throws InterruptedException {
    return needed ? store().readList(name) : CompletableFuture.completedFuture(null);
  }

  @Override
  final Writes fold(Writes older, Writes newer) {
    return older.then(newer);
  }

  @Override
  final CompletableFuture<?> write(Writes writes, long stamp) throws Exception {
    return writes.start(store(), stamp);
  }
}
