package winnow.flink;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Where a job that has no state starts, as found when it is submitted.
 *
 * @param vacancy the owner row that it may take, or null if a Flink job has that already
 * @param offsets the first offset to count, by partition
 * @param bookmark the same, for only the partitions that {@code winnow ingest} has read
 * @param depth the most offsets before the bookmark that a partition has within the horizon
 * @param layout how any job, with state or not, goes on from what the store has kept
 */
record Origin(
    Lineage.Span vacancy, Map<TopicPartition, Long> offsets, Map<Integer, Long> bookmark, long depth, Layout layout) {

  private static final Logger LOG = LoggerFactory.getLogger(Origin.class);
  /** What a broker from before topic ids reports. */
  private static final String NO_ID = Base64.getEncoder().encodeToString(new byte[16]);

  static Origin find(Plan plan, Store.Address address, Topic topic, Duration horizon, Set<Shortfall> accepted)
      throws Exception {
    Claim claim;
    byte[] stored;
    Layout.Stored found;
    try (Store store = new Store(address)) {
      // The manifest is written after the owner row, and the bookmark before the hand-over.
      found = new Layout.Stored(store.readList(Manifest.NAME).get(), store.readList(ListNames.LAYOUT).get(),
          store.readList(ListNames.HAND_OVER).get());
      boolean written = found.manifest() != null;
      claim = store.readOwner();
      if (claim.vacant() ? written && claim.equals(Claim.NONE) : !claim.ledger().equals(Claim.FLINK)) {
        throw claim.refusal();
      }
      stored = store.readList("bookmark").get();
      store.ttl("changes"); // It fails unless the tables are up to date.
    }
    TopicDescription description;
    try (Admin admin = Admin.create(topic.settings())) {
      description = describe(admin, topic.name());
      describe(admin, plan.kafka().deadLetterTopic());
    }
    Map<Integer, Long> bookmark = bookmark(stored, description);
    try (KafkaConsumer<byte[], byte[]> consumer = topic.consumer()) {
      List<TopicPartition> all = description.partitions().stream().map(p -> topic.partition(p.partition())).toList();
      Map<TopicPartition, Long> offsets = new HashMap<>(consumer.beginningOffsets(all));
      long now = System.currentTimeMillis();
      Layout layout = Layout.choose(plan, found, held(consumer, offsets, now), now);
      bookmark.forEach((partition, next) -> {
        long lost = offsets.merge(topic.partition(partition), next, Math::max) - next;
        if (lost > 0 && claim.vacant()) {
          LOG.error("Kafka deleted {} records of partition {} before they were read", lost, partition);
        }
      });
      Layout last = Json.decode(found.layout(), Layout.class);
      if (last != null && last.build() != null && layout.generation() > last.generation()) {
        checkCaughtUp(last.build(), plan.kafka().group(), topic, offsets);
      }
      Shortfall.check(plan, layout, last == null, accepted, now);
      Lineage.Span vacancy = claim.vacant() ? new Lineage.Span(claim.run(), claim.position(), claim.position()) : null;
      long depth = bookmark.isEmpty() ? 0 : depth(consumer, offsets, horizon);
      return new Origin(vacancy, offsets, bookmark, depth, layout.serving(plan));
    }
  }

  /** Returns what the topic holds, given the first offset of each partition. */
  private static List<Build.Extent> held(
      KafkaConsumer<byte[], byte[]> consumer, Map<TopicPartition, Long> firsts, long now) throws IOException {
    List<Build.Extent> held = new ArrayList<>();
    for (Map.Entry<TopicPartition, Long> end : consumer.endOffsets(firsts.keySet()).entrySet()) {
      long from = firsts.get(end.getKey());
      // No event is later than its record, and those that Kafka has deleted came before the first that is left.
      long wholeSince = from == 0 ? Coverage.ALWAYS : firstTime(consumer, end.getKey(), from, end.getValue(), now);
      held.add(new Build.Extent(end.getKey().partition(), from, end.getValue(), wholeSince));
    }
    return held;
  }

  /** Returns the timestamp of the first record between two offsets, but no later than a limit. */
  private static long firstTime(
      KafkaConsumer<byte[], byte[]> consumer, TopicPartition partition, long from, long to, long limit)
      throws IOException {
    ConsumerRecord<byte[], byte[]> first = Topic.first(consumer, partition, from, to);
    return first == null ? limit : Math.min(first.timestamp(), limit);
  }

  /**
   * Refuses a build while the job has yet to read records that the last one counted. {@link Dedup} tells the two
   * readings of an event apart only for the latest build, so what the earlier one made would count the event again.
   *
   * @param starts where a job with no state starts, for the partitions in which the group has committed nothing
   */
  private static void checkCaughtUp(Build last, String group, Topic topic, Map<TopicPartition, Long> starts)
      throws Exception {
    try (Admin admin = Admin.create(topic.settings()); KafkaConsumer<byte[], byte[]> consumer = topic.consumer()) {
      Map<TopicPartition, OffsetAndMetadata> committed =
          admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
      for (Build.Extent extent : last.extents()) {
        TopicPartition partition = topic.partition(extent.partition());
        OffsetAndMetadata read = committed.get(partition);
        long next = Math.max(starts.get(partition), read == null ? 0 : read.offset());
        if (Topic.first(consumer, partition, next, extent.end()) != null) {
          throw new IllegalStateException("the last job had not caught up with its own build: it needs offset "
              + extent.end() + " of " + partition + ", and the group " + group + " is at " + next
              + ". Run it with its own counters and lists until the group is there, and then change the plan");
        }
      }
    }
  }

  private static TopicDescription describe(Admin admin, String topic) throws InterruptedException, IOException {
    try {
      return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
    } catch (ExecutionException e) {
      throw new IOException("cannot find the Kafka topic " + topic + "; winnow migrate creates it", e.getCause());
    }
  }

  /**
   * Returns no offsets if the bookmark is of another topic, or of an earlier one with this name. A topic that has only
   * gained an id, as when its brokers are upgraded, is the same topic: reading it again would count its events twice.
   */
  static Map<Integer, Long> bookmark(byte[] stored, TopicDescription topic) throws IOException {
    Map<Integer, Long> next = new HashMap<>();
    if (stored != null) {
      JsonNode json = new ObjectMapper().readTree(new Wire.Reader(stored).rest());
      String id = Base64.getEncoder().encodeToString(ByteBuffer.allocate(16)
          .putLong(topic.topicId().getMostSignificantBits())
          .putLong(topic.topicId().getLeastSignificantBits())
          .array());
      String storedId = json.path("topic_id").asText();
      boolean sameId = storedId.equals(id) || storedId.equals(NO_ID) || id.equals(NO_ID);
      if (json.path("topic").asText().equals(topic.name()) && sameId) {
        json.path("next").properties().forEach(p -> next.put(Integer.valueOf(p.getKey()), p.getValue().asLong()));
      }
    }
    return next;
  }

  /** Measures the horizon back from the oldest record that is not counted, however long ago the hand-over was. */
  private static long depth(KafkaConsumer<byte[], byte[]> consumer, Map<TopicPartition, Long> offsets, Duration horizon)
      throws IOException {
    long oldest = System.currentTimeMillis();
    for (Map.Entry<TopicPartition, Long> end : consumer.endOffsets(offsets.keySet()).entrySet()) {
      oldest = firstTime(consumer, end.getKey(), offsets.get(end.getKey()), end.getValue(), oldest);
    }
    long since = Math.max(0, oldest - horizon.toMillis());
    return consumer.offsetsForTimes(offsets.keySet().stream().collect(Collectors.toMap(p -> p, p -> since)))
        .entrySet().stream()
        .mapToLong(first -> first.getValue() == null ? 0 : offsets.get(first.getKey()) - first.getValue().offset())
        .reduce(0, Math::max);
  }
}
