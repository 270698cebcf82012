package winnow.flink;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.Serializable;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * How a plan is fitted to what the store has kept. It is chosen at submission, and stored for the next one.
 *
 * @param generation how many builds have begun
 * @param inherited whether another writer, or a job that stored no layout, came first
 * @param itemsHandedOver how many items the notes of a hand-over describe, or -1 if there are no notes
 * @param voting the generation in which a filter began to gather votes, if not 0, by entity and hash
 * @param numbers those in the names of the lists by attribute, by the manifest's keys
 * @param build the latest, or null if there has been none
 * @param coverage which events the builds could not count
 */
record Layout(
    int generation, boolean inherited, long itemsHandedOver, Map<String, Map<Long, Integer>> voting,
    Map<String, Long> numbers, Build build, Coverage coverage) implements Serializable {

  /** A ledger numbers its lists from 1. Each generation has a range far above, so no number is used twice. */
  private static final long FIRST_NUMBER = 1L << 31;
  private static final long NUMBERS_PER_GENERATION = 1 << 16;

  /** The lists that a layout is chosen from. Each is null if the store lacks it. */
  record Stored(byte[] manifest, byte[] layout, byte[] handOver) {}

  /** Returns the layout for a plan, given the records that the topic holds at the time now. */
  static Layout choose(Plan plan, Stored stored, List<Build.Extent> held, long now) throws IOException {
    if (stored.manifest == null) {
      Map<String, Long> numbers = numbers(plan, Json.MAPPER.missingNode(), 0);
      return new Layout(0, false, -1, Map.of(), numbers, null, Coverage.whole(Coverage.ALWAYS));
    }
    Layout last = Json.decode(stored.layout, Layout.class);
    boolean first = last == null; // Another writer, or a job of an earlier release, wrote the keyspace.
    if (first) {
      long items = stored.handOver == null ? -1 : new Wire.Reader(stored.handOver).uvarint();
      last = new Layout(0, true, items, Map.of(), Map.of(), null, Coverage.whole(now));
    } else if (last.building() && last.build.planned().equals(plan.manifest())) {
      return last;
    } else if (last.building()) {
      throw new IllegalStateException("the last job had not finished building its counters and lists:"
          + " run it with its own plan until it has, and then change the plan");
    }
    JsonNode manifest = Manifest.parse(stored.manifest);
    Map<String, Build.Kept> kept = new HashMap<>();
    for (Plan.Entity entity : plan.entities()) {
      kept.put(entity.name(), kept(plan, entity, manifest, !first || stored.handOver != null));
    }
    boolean counted = plan.entities().stream().allMatch(entity -> kept.get(entity.name()).covers(entity));
    boolean ranked = plan.tops().stream().allMatch(top -> offers(manifest, top.name()))
        && plan.listsBy().stream().allMatch(lists -> manifest.path("lists_by").has(lists.key()));
    if (counted && ranked && !first) { // The first job has to learn the scores that the stored lists leave out.
      return last;
    }
    // A user's rows in a paired entity can be found, and so deleted, only through the items of their events.
    boolean untraced = first && last.lacksNotes() && plan.entities().stream().anyMatch(Plan.Entity::paired);
    List<Build.Extent> extents = counted && !untraced ? List.of() : held;
    Build build = new Build(now, plan.manifest(), offer(plan, manifest, kept), kept, extents, false);
    return last.next(plan, manifest, build);
  }

  private Layout next(Plan plan, JsonNode manifest, Build begun) {
    Map<String, Map<Long, Integer>> began = new HashMap<>();
    for (Plan.Entity entity : plan.entities()) {
      Map<Long, Integer> filters = new HashMap<>();
      for (Plan.Filter filter : entity.filters()) {
        boolean isNew = begun.makes(entity.name(), filter.hash(), Tile.ALL_TIME);
        filters.put(filter.hash(), isNew ? generation + 1 : votingSince(entity, filter));
      }
      began.put(entity.name(), filters);
    }
    return new Layout(generation + 1, inherited, itemsHandedOver, began, numbers(plan, manifest, generation + 1), begun,
        coverage.after(plan, begun));
  }

  /** Returns what the manifest vouches for. A filter that counts once a user cannot go on without its votes. */
  private static Build.Kept kept(Plan plan, Plan.Entity entity, JsonNode manifest, boolean hasVotes)
      throws IOException {
    JsonNode have = manifest.path("tiles").path(entity.name());
    JsonNode want = Json.MAPPER.readTree(plan.manifest()).path("tiles").path(entity.name());
    Set<Long> filters = new HashSet<>();
    Map<Long, Long> retention = new HashMap<>();
    if (want.path("key").equals(have.path("key"))) {
      have.path("filters").valueStream().map(hash -> entity.filter(hash.longValue()))
          .filter(filter -> filter != null && (hasVotes || filter.votes() == 0))
          .forEach(filter -> filters.add(filter.hash()));
      have.path("retention").properties().forEach(p -> retention.put(Long.valueOf(p.getKey()), p.getValue().asLong()));
    }
    return new Build.Kept(filters, retention);
  }

  private static boolean offers(JsonNode manifest, String top) {
    return manifest.path("tops").valueStream().anyMatch(name -> name.asText().equals(top));
  }

  /** Returns the plan's manifest, less what the stored one lacks. */
  private static String offer(Plan plan, JsonNode stored, Map<String, Build.Kept> kept) throws IOException {
    ObjectNode offer = (ObjectNode) Json.MAPPER.readTree(plan.manifest());
    for (Map.Entry<String, JsonNode> entity : offer.path("tiles").properties()) {
      Build.Kept old = kept.get(entity.getKey());
      ObjectNode tiles = (ObjectNode) entity.getValue();
      tiles.withArrayProperty("filters").removeIf(hash -> !old.filters().contains(hash.longValue()));
      ObjectNode retention = Json.MAPPER.createObjectNode();
      plan.entity(entity.getKey()).retention().forEach((size, age) -> {
        if (old.retention().containsKey(size)) {
          retention.put(size.toString(), Math.min(age, old.retention().get(size)));
        }
      });
      tiles.set("retention", retention);
    }
    offer.withArrayProperty("tops").removeIf(top -> !offers(stored, top.asText()));
    ObjectNode lists = offer.putObject("lists_by");
    plan.listsBy().stream().map(Plan.ListsBy::key).filter(stored.path("lists_by")::has)
        .forEach(key -> lists.set(key, stored.path("lists_by").get(key)));
    return offer.toString();
  }

  private static Map<String, Long> numbers(Plan plan, JsonNode manifest, int generation) {
    Map<String, Long> numbers = new HashMap<>();
    for (Plan.ListsBy lists : plan.listsBy()) {
      long fresh = FIRST_NUMBER + generation * NUMBERS_PER_GENERATION + numbers.size();
      numbers.put(lists.key(), manifest.path("lists_by").path(lists.key()).asLong(fresh));
    }
    return numbers;
  }

  /** Returns the manifest that is true now, as JSON. */
  String offer(Plan plan) throws IOException {
    if (building()) {
      return build.offer();
    }
    ObjectNode offer = (ObjectNode) Json.MAPPER.readTree(plan.manifest());
    plan.listsBy().forEach(lists -> offer.withObjectProperty("lists_by").put(lists.key(), numbers.get(lists.key())));
    return offer.toString();
  }

  boolean building() {
    return build != null && !build.done();
  }

  Layout finished() {
    return new Layout(generation, inherited, itemsHandedOver, voting, numbers, build.finished(), coverage);
  }

  /** Returns the layout once the plan's counters have passed {@link Shortfall#check}. */
  Layout serving(Plan plan) {
    return new Layout(generation, inherited, itemsHandedOver, voting, numbers, build, coverage.serving(plan));
  }

  boolean handedOver() {
    return itemsHandedOver >= 0;
  }

  /** Reports whether an earlier writer left only what readers need. */
  boolean lacksNotes() {
    return inherited && !handedOver();
  }

  int votingSince(Plan.Entity entity, Plan.Filter filter) {
    return voting.getOrDefault(entity.name(), Map.of()).getOrDefault(filter.hash(), 0);
  }

  /** Reports whether a cell takes deeds of some basis. A new part sums up votes of its own, gathered by its build. */
  boolean takes(Plan.Entity entity, Plan.Filter filter, Tile tile, Deed.Basis basis) {
    boolean isNew = build != null && build.makes(entity.name(), filter.hash(), tile);
    if (filter.votes() != 0) {
      return basis.generation() == (isNew ? generation : votingSince(entity, filter));
    }
    return (basis.scope() & (isNew ? Build.NEW_PARTS : Build.OLD_PARTS)) != 0;
  }
}
