package winnow.flink;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExternalizedCheckpointRetention;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.configuration.StateBackendOptions;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceOptions;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.execution.CheckpointingMode;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.SingleOutputStreamOperator;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ParameterTool;
import org.apache.flink.util.TimeUtils;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The job's entry point, and the layout of its operators. */
public final class Job {
  private static final String USAGE = "arguments: --plan FILE [--repeat-horizon 48h] [--accept WHAT]";

  private final StreamExecutionEnvironment env;
  private final Plan plan;
  private final Duration horizon;
  private final Store.Address address;
  private final Topic topic;
  private final Records records;
  private Layout layout;
  private Committer.Setup setup;
  private DataStream<Owner.Permit> permits;

  private Job(StreamExecutionEnvironment env, Plan plan, Duration horizon) throws IOException {
    this.env = env;
    this.plan = plan;
    this.horizon = horizon;
    address = new Store.Address(plan.scylla(), Credentials.read(plan.scylla().access()));
    topic = new Topic(plan.kafka().topic(), Credentials.read(plan.kafka().access()).forKafka(plan.kafka()));
    records = new Records(plan.kafka().format(), plan.attributes());
  }

  /** Submits the job, given the file that {@code winnow flink-plan} wrote. */
  public static void main(String[] args) throws Exception {
    ParameterTool flags = ParameterTool.fromArgs(args);
    String file = flags.get("plan");
    Duration horizon = TimeUtils.parseDuration(flags.get("repeat-horizon", "48h"));
    Set<Shortfall> accepted = Shortfall.parse(flags.get("accept", ""));
    if (file == null || !flags.getUnrequestedParameters().isEmpty()) {
      throw new IllegalArgumentException(USAGE);
    }
    if (horizon.toHours() < 24) {
      throw new IllegalArgumentException("--repeat-horizon must be at least 24h");
    }
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    env.configure(settings(env.getConfiguration()));
    new Job(env, Plan.read(Path.of(file)), horizon).layOut(accepted);
    env.execute();
  }

  /** Returns what the job depends on, and defaults for what the cluster leaves unset. */
  private static Configuration settings(ReadableConfig given) {
    Configuration settings = new Configuration()
        .set(CheckpointingOptions.CHECKPOINTING_CONSISTENCY_MODE, CheckpointingMode.EXACTLY_ONCE)
        .set(CheckpointingOptions.ENABLE_UNALIGNED, false)
        .set(CheckpointingOptions.ENABLE_CHECKPOINTS_AFTER_TASKS_FINISH, true)
        // The last checkpoint is the only way to go on from the stored totals.
        .set(CheckpointingOptions.EXTERNALIZED_CHECKPOINT_RETENTION,
            ExternalizedCheckpointRetention.RETAIN_ON_CANCELLATION)
        .set(PipelineOptions.AUTO_WATERMARK_INTERVAL, Duration.ofMillis(200))
        .set(PipelineOptions.GENERIC_TYPES, false)
        .set(PipelineOptions.OBJECT_REUSE, true);
    if (given.getOptional(CheckpointingOptions.CHECKPOINTS_DIRECTORY).isEmpty()) {
      throw new IllegalArgumentException("set execution.checkpointing.dir to durable storage");
    }
    fallBack(settings, given, PipelineOptions.NAME, "winnow");
    fallBack(settings, given, PipelineOptions.MAX_PARALLELISM, 720);
    fallBack(settings, given, CheckpointingOptions.CHECKPOINTING_INTERVAL, Duration.ofSeconds(1));
    fallBack(settings, given, CheckpointingOptions.INCREMENTAL_CHECKPOINTS, true);
    fallBack(settings, given, StateBackendOptions.STATE_BACKEND, "rocksdb");
    return settings;
  }

  private static <T> void fallBack(Configuration settings, ReadableConfig given, ConfigOption<T> option, T value) {
    settings.set(option, given.getOptional(option).orElse(value));
  }

  private void layOut(Set<Shortfall> accepted) throws Exception {
    Origin origin = Origin.find(plan, address, topic, horizon, accepted);
    layout = origin.layout();
    setup = new Committer.Setup(plan, layout, address);
    SingleOutputStreamOperator<Delivery> read = named("sort", source(origin).process(new Sorter()));
    DataStream<Delivery> events = gated(read);
    DataStream<Owner.Notice> notices = read.getSideOutput(Sorter.NOTICES);
    List<DataStream<Catalogue.Note>> notes = new ArrayList<>();
    List<DataStream<Tally>> gains = new ArrayList<>();
    if (layout.building()) {
      SingleOutputStreamOperator<Delivery> backfill = backfill();
      events = events.union(gated(backfill));
      notes.add(backfill.getSideOutput(Backfill.ITEMS));
      gains.add(backfill.getSideOutput(Backfill.OTHERS));
      notices = notices.union(backfill.getSideOutput(Backfill.END)
          .transform("backfill end", TypeInformation.of(Owner.Notice.class), new Backfill.End())
          .uid("backfill end " + layout.generation()).forceNonParallel().disableChaining());
    }
    SingleOutputStreamOperator<Owner.Permit> owner = notices
        .transform("owner", TypeInformation.of(Owner.Permit.class), new Owner(plan, address, origin.vacancy(), layout))
        .uid("owner").forceNonParallel()
        .disableChaining(); // Otherwise a savepoint of parallelism 1 would fit no other.
    permits = owner.broadcast();

    DataStream<Delivery> personal =
        once(events, origin).union(read.getSideOutput(Sorter.PERSONAL)).union(owner.getSideOutput(Owner.USER_EDITS));
    SingleOutputStreamOperator<Deed> deeds =
        commit("users", Deed.class, new Users(setup, topic), personal.keyBy(Delivery::userHash));
    read.getSideOutput(Sorter.DEAD).union(deeds.getSideOutput(Users.DEAD)).union(owner.getSideOutput(Owner.DEAD))
        .sinkTo(deadLetters()).name("dead letters").uid("dead letters");
    commit("histories", Void.class, new Histories(setup, horizon),
        deeds.getSideOutput(Users.PASTS).keyBy(Histories.Past::user));
    commit("similar", Void.class, new Similar(setup), deeds.getSideOutput(Users.VISITS)
        .transform("meetings", TypeInformation.of(Similar.Meetings.class), new Similar.Packer())
        .keyBy(Similar.Meetings::key));
    notes.add(owner.getSideOutput(Owner.EDITS));
    notes.add(deeds.getSideOutput(Users.NOTES));
    gains.add(deeds.getSideOutput(Users.GAINS));
    rank(count(deeds, notes, gains));
  }

  /** Lays out the operators that keep attributes and counters, and returns what they learn of items. */
  private DataStream<Items.News> count(
      SingleOutputStreamOperator<Deed> deeds, List<DataStream<Catalogue.Note>> notes, List<DataStream<Tally>> gains) {
    SingleOutputStreamOperator<Shares.Change> catalogue =
        commit("catalogue", Shares.Change.class, new Catalogue(setup), all(notes).keyBy(Catalogue.Note::key));
    gains.add(catalogue.getSideOutput(Catalogue.TOUCHED));

    Plan planned = plan; // The lambda must not capture the job.
    FlatMapFunction<Deed, Hit> hits = (deed, out) -> Hit.direct(planned, deed, out);
    gains.add(named("hits", deeds.flatMap(hits, TypeInformation.of(Hit.class)))
        .transform("combine", TypeInformation.of(Tally.class), new Combiner(plan, layout)));

    DataStream<Shares.Change> changes = catalogue.union(deeds.getSideOutput(Users.TRANSFERS));
    if (plan.entities().stream().anyMatch(Plan.Entity::byAttribute)) {
      changes = changes.union(
          deeds.transform("pack", TypeInformation.of(Shares.Change.class), new SharePacker(plan, layout)));
    }
    // Every plan has this operator, so that a savepoint fits a plan that has dropped its counters on attributes.
    gains.add(commit("shares", Tally.class, new Shares(setup), changes.keyBy(Shares.Change::key))
        .transform("add", TypeInformation.of(Tally.class), new Adder(plan)));

    return commit("counters", Items.News.class, new Counters(setup), all(gains).keyBy(Tally::key))
        .union(catalogue.getSideOutput(Catalogue.NEWS))
        .union(deeds.transform("sightings", TypeInformation.of(Items.News.class), new Items.Sightings()));
  }

  /** Lays out the operators that keep the lists of items. */
  private void rank(DataStream<Items.News> news) {
    SingleOutputStreamOperator<Rankings.Placing> placings =
        commit("item facts", Rankings.Placing.class, new Items(setup), news.keyBy(Items.News::key));
    commit("rankings", Void.class, new Rankings(setup), placings.keyBy(Rankings.Placing::list));
    commit("register", Void.class, new Register(setup),
        placings.getSideOutput(Items.UNREGISTERED).keyBy(item -> Register.KEY, Types.STRING)).setParallelism(1);
  }

  private <C, O> SingleOutputStreamOperator<O> commit(
      String name, Class<O> emits, Committer<C, ?, O> committer, DataStream<C> keyedChanges) {
    return keyedChanges.connect(permits).transform(name, TypeInformation.of(emits), committer).uid(name);
  }

  private static <T> DataStream<T> all(List<DataStream<T>> streams) {
    return streams.stream().reduce((a, b) -> a.union(b)).orElseThrow();
  }

  /** Each build has operators of its own. They end with it, and leave no state for the next job to miss. */
  private SingleOutputStreamOperator<Delivery> backfill() {
    Backfill backfill = new Backfill(plan, layout.build(), address, topic, records);
    DataStream<Long> steps = named("steps " + layout.generation(), env.fromSequence(0, backfill.steps() - 1));
    return named("backfill " + layout.generation(), steps.process(backfill));
  }

  private DataStream<Delivery> source(Origin origin) {
    String rack = plan.kafka().rack();
    KafkaSource<Delivery> source = KafkaSource.<Delivery>builder()
        .setProperties(topic.settings())
        .setProperty(ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed")
        .setProperty(KafkaSourceOptions.PARTITION_DISCOVERY_INTERVAL_MS.key(), "10000")
        .setTopics(topic.name())
        .setGroupId(plan.kafka().group())
        .setStartingOffsets(OffsetsInitializer.offsets(origin.offsets()))
        .setRackIdSupplier(() -> System.getenv().getOrDefault("WINNOW_RACK", rack))
        .setDeserializer(new Sorter.Schema(records))
        .build();
    return env.fromSource(source, WatermarkStrategy.noWatermarks(), "events").uid("events");
  }

  private static DataStream<Delivery> gated(DataStream<Delivery> events) {
    return events.assignTimestampsAndWatermarks(WatermarkStrategy.<Delivery>forGenerator(context -> new Dedup.Gate())
        .withTimestampAssigner((delivery, previous) -> delivery.event().received()));
  }

  private DataStream<Delivery> once(DataStream<Delivery> events, Origin origin) {
    Recall recall = new Recall(topic, records, origin.bookmark());
    // A sequence cannot be empty, and one stretch too many is harmless.
    DataStream<Long> stretches = named("stretches", env.fromSequence(0, recall.stretches(origin.depth())));
    DataStream<String> counted = named("recall", stretches.flatMap(recall));
    return named("dedup", events
        .keyBy(delivery -> delivery.event().marker())
        .connect(counted.keyBy(marker -> marker))
        .process(new Dedup(horizon, layout)));
  }

  private KafkaSink<Message.DeadLetter> deadLetters() {
    String name = plan.kafka().deadLetterTopic();
    return KafkaSink.<Message.DeadLetter>builder()
        .setKafkaProducerConfig(topic.settings())
        .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
        .setRecordSerializer((letter, context, timestamp) -> {
          ProducerRecord<byte[], byte[]> record = new ProducerRecord<>(name, letter.key(), letter.value());
          letter.headers().forEach(header -> record.headers().add(header.key(), header.value()));
          return record;
        })
        .build();
  }

  /** Gives an operator the id by which savepoints know it. */
  private static <T> SingleOutputStreamOperator<T> named(String name, SingleOutputStreamOperator<T> operator) {
    return operator.name(name).uid(name);
  }
}
