package winnow.flink;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.Partitioner;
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
  private static final String USAGE = "arguments: --plan FILE [--repeat-horizon 48h]";

  private final StreamExecutionEnvironment env;
  private final Plan plan;
  private final Duration horizon;
  private final Store.Address address;
  private final Topic topic;
  private final Records records;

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
    if (file == null || !flags.getUnrequestedParameters().isEmpty()) {
      throw new IllegalArgumentException(USAGE);
    }
    if (horizon.toHours() < 24) {
      throw new IllegalArgumentException("--repeat-horizon must be at least 24h");
    }
    StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
    env.configure(settings(env.getConfiguration()));
    new Job(env, Plan.read(Path.of(file)), horizon).layOut();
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

  private void layOut() throws Exception {
    Plan planned = plan; // for the lambdas, which must not capture the job
    Origin origin = Origin.find(plan, address, topic, horizon);
    SingleOutputStreamOperator<Message.Event> read = named("sort", source(origin).process(new Sorter()));
    read.getSideOutput(Sorter.DEAD).sinkTo(deadLetters()).name("dead letters").uid("dead letters");
    DataStream<Message.Edit> edits = read.getSideOutput(Sorter.EDITS);
    DataStream<Message.Event> events = once(read, origin);
    DataStream<Owner.Permit> permits = read.getSideOutput(Sorter.MARKS)
        .transform("owner", TypeInformation.of(Owner.Permit.class), new Owner(plan, address, origin.vacancy()))
        .uid("owner").forceNonParallel()
        .disableChaining() // or a savepoint of parallelism 1 would fit no other
        .broadcast();

    DataStream<Histories.Past> pasts = named("views", events.map(event -> Histories.Past.of(planned, event)))
        .filter(past -> !past.views().isEmpty())
        .union(named("erasures", read.getSideOutput(Sorter.ERASURES).map(erasure -> Histories.Past.of(erasure))));
    pasts.keyBy(Histories.Past::user).connect(permits)
        .transform("histories", Types.VOID, new Histories(plan, address)).uid("histories");

    DataStream<Catalogue.Note> notes = named("edits", edits.map(Catalogue.Note::of));
    if (plan.entities().stream().anyMatch(Plan.Entity::byAttribute)) {
      notes = notes.union(events.transform("parcels", notes.getType(), new Parcels()));
    }
    DataStream<Parcels.Labelled> parcels = notes.keyBy(Catalogue.Note::key).connect(permits)
        .transform("catalogue", TypeInformation.of(Parcels.Labelled.class), new Catalogue(plan, address))
        .uid("catalogue").rebalance();

    DataStream<Tally> direct = combine("hits", events, (event, out) -> Hit.direct(planned, event, out));
    DataStream<Tally> labelled = combine("unpack", parcels, (parcel, out) -> Parcels.unpack(planned, parcel, out));
    DataStream<Tally> listed = named("items", edits.filter(edit -> edit.entity().equals(Plan.ITEM)).map(Tally::of));
    direct.union(labelled, listed).keyBy(Tally::key).connect(permits)
        .transform("counters", TypeInformation.of(Tops.Change.class), new Counters(plan, address)).uid("counters")
        .partitionCustom((Partitioner<Integer>) (shard, subtasks) -> shard % subtasks, c -> Ranking.shard(c.item()))
        .transform("tops", Types.VOID, new Tops(plan, address));
  }

  private DataStream<Sorter.Read> source(Origin origin) {
    String rack = plan.kafka().rack();
    KafkaSource<Sorter.Read> source = KafkaSource.<Sorter.Read>builder()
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

  private DataStream<Message.Event> once(DataStream<Message.Event> events, Origin origin) {
    Recall recall = new Recall(topic, records, origin.bookmark());
    // A sequence cannot be empty, and one stretch too many is harmless.
    DataStream<Long> stretches = named("stretches", env.fromSequence(0, recall.stretches(origin.depth())));
    DataStream<String> counted = named("recall", stretches.flatMap(recall));
    return named("dedup", events
        .assignTimestampsAndWatermarks(WatermarkStrategy.<Message.Event>forGenerator(context -> new Dedup.Gate())
            .withTimestampAssigner((event, previous) -> event.received()))
        .keyBy(Message.Event::marker)
        .connect(counted.keyBy(marker -> marker))
        .process(new Dedup(horizon)));
  }

  private <T> DataStream<Tally> combine(String name, DataStream<T> input, FlatMapFunction<T, Hit> hits) {
    return named(name, input.flatMap(hits, TypeInformation.of(Hit.class)))
        .transform("combine", TypeInformation.of(Tally.class), new Combiner(plan));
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
