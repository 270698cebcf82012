package winnow.flink;

import java.io.IOException;
import java.time.Duration;
import java.util.Objects;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkGenerator;
import org.apache.flink.api.common.eventtime.WatermarkOutput;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.util.Collector;

/**
 * Passes the first event with each marker. Its second input is the markers that {@code winnow ingest} counted before
 * a hand-over. The watermark is only a gate: it is {@link #OPEN} once that input has ended, and events wait until then.
 *
 * <p>During a {@link Build}, an event may come both from the source and from the backfill. Whichever is first counts
 * it for the new parts.
 */
final class Dedup extends KeyedCoProcessFunction<String, Delivery, String, Delivery> {
  private static final long serialVersionUID = 1;
  private static final long OPEN = 1;

  private final Duration horizon;
  private final Layout layout;
  private transient ValueState<Boolean> counted;
  /** The generation of the last build whose new parts have counted the event. */
  private transient ValueState<Integer> built;
  private transient ListState<Delivery> waiting;
  /** What waits in a savepoint of a job that had no {@link #waiting}. */
  private transient ValueState<Message.Event> held;
  private transient Counter accepted;
  private transient Counter duplicates;

  Dedup(Duration horizon, Layout layout) {
    this.horizon = horizon;
    this.layout = layout;
  }

  /** The watermarks of the events, which leave the gate to the other input. */
  static final class Gate implements WatermarkGenerator<Delivery> {
    @Override
    public void onEvent(Delivery event, long timestamp, WatermarkOutput output) {}

    @Override
    public void onPeriodicEmit(WatermarkOutput output) {
      output.emitWatermark(new Watermark(OPEN));
    }
  }

  @Override
  public void open(OpenContext context) {
    counted = expiring(new ValueStateDescriptor<>("counted", Types.BOOLEAN));
    built = expiring(new ValueStateDescriptor<>("built", Types.INT));
    waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Delivery.class));
    held = getRuntimeContext().getState(new ValueStateDescriptor<>("held", Message.Event.class));
    MetricGroup metrics = getRuntimeContext().getMetricGroup().addGroup("winnow");
    accepted = metrics.counter("accepted");
    duplicates = metrics.counter("duplicates");
  }

  private <T> ValueState<T> expiring(ValueStateDescriptor<T> descriptor) {
    descriptor.enableTimeToLive(StateTtlConfig.newBuilder(horizon).build());
    return getRuntimeContext().getState(descriptor);
  }

  @Override
  public void processElement1(Delivery delivery, Context context, Collector<Delivery> out) throws Exception {
    if (context.timerService().currentWatermark() >= OPEN) {
      admit(delivery, out);
    } else {
      waiting.add(delivery);
      context.timerService().registerEventTimeTimer(OPEN);
    }
  }

  @Override
  public void processElement2(String marker, Context context, Collector<Delivery> out) throws IOException {
    counted.update(true);
  }

  @Override
  public void onTimer(long time, OnTimerContext context, Collector<Delivery> out) throws Exception {
    Message.Event event = held.value();
    if (event != null) {
      admit(Delivery.of(event, event.received(), 0), out);
      held.clear();
    }
    for (Delivery delivery : waiting.get()) {
      admit(delivery, out);
    }
    waiting.clear();
  }

  private void admit(Delivery delivery, Collector<Delivery> out) throws IOException {
    int scope = delivery.scope();
    if (scope == Build.ALL_PARTS) {
      if (counted.value() != null) {
        duplicates.inc();
        return;
      }
      counted.update(true);
      accepted.inc();
    }
    if (backfillMayHave(delivery.event())) {
      if (Objects.equals(built.value(), layout.generation())) {
        scope &= ~Build.NEW_PARTS;
      } else {
        built.update(layout.generation());
      }
    }
    if (scope != 0) {
      out.collect(delivery.withScope(scope));
    }
  }

  private boolean backfillMayHave(Message.Event event) {
    Build build = layout.build();
    return build != null && !build.extents().isEmpty() && event.received() < build.began() + horizon.toMillis();
  }
}
