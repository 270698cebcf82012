package winnow.flink;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** What to count and where, as {@code winnow flink-plan} prints it. Lengths of time are minutes. */
record Plan(
    int version, Kafka kafka, Scylla scylla, List<Long> sizes, List<Entity> entities, List<Top> tops,
    List<Attribute> attributes, List<Table> histories, List<String> erased, String manifest) implements Serializable {

  static final String ITEM = "item";
  static final String USER = "user";

  /** The config's kafka section. */
  record Kafka(
      List<String> brokers, String topic, String deadLetterTopic, String group, String format, String rack,
      String mechanism, Access access) implements Serializable {}

  /** The config's scylla section. */
  record Scylla(List<String> hosts, String keyspace, String datacenter, Access access) implements Serializable {}

  /** How to be let in. Texts that are not set are empty. */
  record Access(String username, String passwordFile, boolean tls, String caFile, String certFile, String keyFile)
      implements Serializable {}

  /** Which events count. Its actions are folded, and none means all. */
  record Filter(long hash, List<String> actions, Double minValue, boolean valued) implements Serializable {
    boolean matches(String action, Double value) {
      return (actions.isEmpty() || actions.contains(action))
          && (value == null ? minValue == null && !valued : minValue == null || value >= minValue);
    }
  }

  /** What events are counted by: the item, the user or an attribute of a type, perhaps paired with the user. */
  record Entity(String name, String by, String type, boolean paired, List<Filter> filters, Map<Long, Long> retention)
      implements Serializable {

    boolean byAttribute() {
      return !type.isEmpty();
    }

    /** Returns the tiles that hold a minute, less those that no read from the minute now on can need. */
    List<Tile> tiles(long minute, long now) {
      List<Tile> tiles = new ArrayList<>(List.of(Tile.ALL_TIME));
      retention.forEach((size, age) -> {
        Tile tile = Tile.at(size, minute);
        if (tile.start() + age >= Tile.horizon(now)) {
          tiles.add(tile);
        }
      });
      return tiles;
    }
  }

  /** A top list, which keeps up to a limit of items in each shard. A window of 0 is all time. */
  record Top(String name, long filter, long window, int limit) implements Serializable {}

  /** An attribute whose type is declared. The type "family" marks a name that belongs to a family. */
  record Attribute(String entity, String name, String type) implements Serializable {}

  /** A table of history, with a row for each user and "minute" or "millisecond". No actions means all. */
  record Table(String table, List<String> actions, String grouping) implements Serializable {
    long group(long millis) {
      return grouping.equals("minute") ? Tile.minute(millis) : millis;
    }
  }

  static Plan read(Path file) throws IOException {
    ObjectMapper mapper = new ObjectMapper();
    JsonNode tree = mapper.readTree(file.toFile());
    if (tree.path("version").asInt() != 1) {
      throw new IOException(file + " is not a plan of version 1: make it with this release's winnow flink-plan");
    }
    return mapper.treeToValue(tree, Plan.class);
  }

  /** Returns null for an entity that has left the plan since a savepoint. */
  Entity entity(String name) {
    for (Entity entity : entities) {
      if (entity.name.equals(name)) {
        return entity;
      }
    }
    return null;
  }
}
