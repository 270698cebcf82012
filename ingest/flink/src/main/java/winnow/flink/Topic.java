package winnow.flink;

import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.function.Predicate;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The topic of events, as the job reads and writes it outside the Kafka source. */
record Topic(String name, Properties settings) implements Serializable {
  private static final Duration POLL = Duration.ofMillis(200);
  private static final Duration SILENCE = Duration.ofMinutes(1);

  KafkaConsumer<byte[], byte[]> consumer() {
    Properties all = new Properties();
    all.putAll(settings);
    all.put(ConsumerConfig.ISOLATION_LEVEL_CONFIG, "read_committed");
    all.put(ConsumerConfig.AUTO_OFFSET_RESET_CONFIG, "earliest");
    all.put(ConsumerConfig.FETCH_MAX_WAIT_MS_CONFIG, "10");
    return new KafkaConsumer<>(all, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  KafkaProducer<byte[], byte[]> producer() {
    Properties all = new Properties();
    all.putAll(settings);
    all.put(ProducerConfig.LINGER_MS_CONFIG, "0");
    return new KafkaProducer<>(all, new ByteArraySerializer(), new ByteArraySerializer());
  }

  TopicPartition partition(int number) {
    return new TopicPartition(name, number);
  }

  /** Returns the first record from one offset to before another, or null if there is none. */
  static ConsumerRecord<byte[], byte[]> first(
      KafkaConsumer<byte[], byte[]> consumer, TopicPartition partition, long from, long to) throws IOException {
    List<ConsumerRecord<byte[], byte[]>> found = new ArrayList<>();
    scan(consumer, partition, from, to, record -> {
      found.add(record);
      return false;
    });
    return found.isEmpty() ? null : found.get(0);
  }

  /** Passes the records from one offset to before another, for as long as the visitor returns true. */
  static void scan(
      KafkaConsumer<byte[], byte[]> consumer, TopicPartition partition, long from, long to,
      Predicate<ConsumerRecord<byte[], byte[]>> visitor) throws IOException {
    consumer.assign(List.of(partition));
    consumer.seek(partition, from);
    Instant heard = Instant.now();
    for (long at = from; at < to; at = consumer.position(partition)) {
      for (ConsumerRecord<byte[], byte[]> record : consumer.poll(POLL)) {
        if (record.offset() >= to || !visitor.test(record)) {
          return;
        }
      }
      if (consumer.position(partition) != at) {
        heard = Instant.now();
      } else if (Instant.now().isAfter(heard.plus(SILENCE))) {
        throw new IOException("Kafka sends nothing of " + partition + " from offset " + at);
      }
    }
  }
}
