package winnow.flink;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What to count and where, as {@code winnow flink-plan} prints it. Lengths of time are minutes. */
record Plan(
    int version, Kafka kafka, Scylla scylla, List<Long> sizes, List<Entity> entities, List<Counter> counters,
    List<Top> tops, List<ListsBy> listsBy, Covisits covisits, Limits limits, List<Attribute> attributes,
    List<Table> histories, List<String> erased, List<String> merged, String manifest) implements Serializable {

  private static final int VERSION = 2;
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

  /**
   * Which events count.
   *
   * @param actions are folded, and none means all
   * @param halfLife is in milliseconds, and 0 if the events do not fade
   * @param votes is 0 unless the filter counts once a user, and is then equal for filters that can share their votes
   */
  record Filter(
      long hash, List<String> actions, Double minValue, boolean valued, long halfLife, int votes, List<String> undoneBy)
      implements Serializable {

    boolean matches(String action, Double value) {
      return hasAction(action) && allowsValue(value);
    }

    boolean hasAction(String action) {
      return actions.isEmpty() || actions.contains(action);
    }

    boolean allowsValue(Double value) {
      return value == null ? !needsValue() : minValue == null || value >= minValue;
    }

    boolean needsValue() {
      return valued || minValue != null;
    }
  }

  /** What events are counted by: the item, the user or an attribute of a type, perhaps paired with the user. */
  record Entity(String name, String by, String type, boolean paired, List<Filter> filters, Map<Long, Long> retention)
      implements Serializable {

    boolean byAttribute() {
      return !type.isEmpty();
    }

    /** Reports whether each row belongs to one user. */
    boolean personal() {
      return paired || by.equals(USER);
    }

    /** Returns null for a filter that has left the plan. */
    Filter filter(long hash) {
      for (Filter filter : filters) {
        if (filter.hash == hash) {
          return filter;
        }
      }
      return null;
    }

    /** Returns the tiles that hold a minute, less those that no read from the minute now on can need. */
    List<Tile> tiles(long minute, long now) {
      List<Tile> tiles = new ArrayList<>(List.of(Tile.ALL_TIME));
      for (long size : retention.keySet()) {
        Tile tile = Tile.at(size, minute);
        if (needs(tile, now)) {
          tiles.add(tile);
        }
      }
      return tiles;
    }

    /** Reports whether any read from the minute now on can need a tile. */
    boolean needs(Tile tile, long now) {
      Long age = retention.get(tile.size());
      return tile.equals(Tile.ALL_TIME) || age != null && tile.start() + age >= Tile.horizon(now);
    }
  }

  /** A counter as the config names it, with the hash of its filter. A window of 0 is all time. */
  record Counter(String name, String entity, long filter, long window) implements Serializable {}

  /** A top list, which keeps up to a limit of items in each shard. A window of 0 is all time. */
  record Top(String name, long filter, long window, int limit) implements Serializable {}

  /** Divides a top list, or the newest list, by an attribute. The key is what the manifest calls the result. */
  record ListsBy(String key, String ranking, String by, String type) implements Serializable {}

  /** The events that make the recent and similar lists, and how many recent items a new one meets. */
  record Covisits(Filter filter, int recent, int pairings, int similar) implements Serializable {}

  /** The most entries in the newest list, a list by attribute, a part of the catalogue and a set. */
  record Limits(int newest, int listBy, int cataloguePart, int set) implements Serializable {}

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
    if (tree.path("version").asInt() != VERSION) {
      throw new IOException(
          file + " is not a plan of version " + VERSION + ": make it with this release's winnow flink-plan");
    }
    return mapper.treeToValue(tree, Plan.class);
  }

  Map<String, Names> namesByEntity() {
    return Map.of(ITEM, new Names(attributes, ITEM), USER, new Names(attributes, USER));
  }

  /** Returns the ids that an item's attributes stand for, in each entity that is keyed by one. */
  Map<String, long[]> valuesOf(Map<String, String> item, Names names) {
    Map<String, long[]> values = new HashMap<>();
    for (Entity entity : entities) {
      if (entity.byAttribute()) {
        values.put(entity.name, Attributes.keys(entity.type, names.pick(item, entity.by)));
      }
    }
    return values;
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
