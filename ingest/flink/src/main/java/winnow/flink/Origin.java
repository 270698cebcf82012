package winnow.flink;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.KafkaConsumer;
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

  static Origin find(Plan plan, Store.Address address, Topic topic, Duration horizon) throws Exception {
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
      Map<TopicPartition, Long> ends = consumer.endOffsets(all);
      List<Build.Extent> held =
          all.stream().map(p -> new Build.Extent(p.partition(), offsets.get(p), ends.get(p))).toList();
      Layout layout = Layout.choose(plan, found, held, System.currentTimeMillis());
      bookmark.forEach((partition, next) -> {
        long lost = offsets.merge(topic.partition(partition), next, Math::max) - next;
        if (lost > 0 && claim.vacant()) {
          LOG.error("Kafka deleted {} records of partition {} before they were read", lost, partition);
        }
      });
      Lineage.Span vacancy = claim.vacant() ? new Lineage.Span(claim.run(), claim.position(), claim.position()) : null;
      long depth = bookmark.isEmpty() ? 0 : depth(consumer, offsets, horizon);
      return new Origin(vacancy, offsets, bookmark, depth, layout);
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
    LongAccumulator oldest = new LongAccumulator(Math::min, System.currentTimeMillis());
    for (Map.Entry<TopicPartition, Long> end : consumer.endOffsets(offsets.keySet()).entrySet()) {
      Topic.scan(consumer, end.getKey(), offsets.get(end.getKey()), end.getValue(), record -> {
        oldest.accumulate(record.timestamp());
        return false;
      });
    }
    long since = Math.max(0, oldest.get() - horizon.toMillis());
    return consumer.offsetsForTimes(offsets.keySet().stream().collect(Collectors.toMap(p -> p, p -> since)))
        .entrySet().stream()
        .mapToLong(first -> first.getValue() == null ? 0 : offsets.get(first.getKey()) - first.getValue().offset())
        .reduce(0, Math::max);
  }
}
