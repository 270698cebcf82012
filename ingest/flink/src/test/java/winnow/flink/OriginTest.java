package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.common.Uuid;
import org.junit.jupiter.api.Test;

/** Checks which bookmarks the job goes on from. */
class OriginTest {
  @Test
  void keepsItsPlaceInTheSameTopic() throws IOException {
    assertEquals(Map.of(0, 5L), offsets("events", "AAAAAAAAAAAAAAAAAAAABw=="));
    assertEquals(Map.of(0, 5L), offsets("events", "AAAAAAAAAAAAAAAAAAAAAA=="));
  }

  @Test
  void startsAnotherTopicFromItsBeginning() throws IOException {
    assertEquals(Map.of(), offsets("events", "AAAAAAAAAAAAAAAAAAAACA=="));
    assertEquals(Map.of(), offsets("other", "AAAAAAAAAAAAAAAAAAAAAA=="));
  }

  private static Map<Integer, Long> offsets(String topic, String id) throws IOException {
    String json = "{\"topic\":\"%s\",\"topic_id\":\"%s\",\"next\":{\"0\":5}}".formatted(topic, id);
    return Origin.bookmark(Wire.Writer.versioned().raw(json.getBytes(UTF_8)).toBytes(),
        new TopicDescription("events", false, List.of(), Set.of(), new Uuid(0, 7)));
  }
}
