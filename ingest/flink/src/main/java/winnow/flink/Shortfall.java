package winnow.flink;

import java.time.Instant;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A way in which the job would count differently from {@code winnow ingest}. It is refused unless it is accepted. */
enum Shortfall {
  /** A new counter lacks events that the topic does not hold. */
  SHORT_COUNTERS,
  /** The events that an earlier release counted stay with their values when an attribute changes. */
  UNMOVED_EVENTS;

  /** Returns the name by which {@code --accept} knows it. */
  String word() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }

  /** Reads the value of {@code --accept}: names with commas between them, or none. */
  static Set<Shortfall> parse(String words) {
    Set<Shortfall> accepted = EnumSet.noneOf(Shortfall.class);
    for (String word : words.isEmpty() ? new String[0] : words.split(",")) {
      accepted.add(Stream.of(values()).filter(known -> known.word().equals(word.strip())).findAny()
          .orElseThrow(() -> new IllegalArgumentException(
              "--accept takes " + join(Stream.of(values())) + " or one of those, not " + word)));
    }
    return accepted;
  }

  /**
   * Throws if a layout has shortfalls that are not accepted, and names them all.
   *
   * @param first whether no job has stored a layout yet
   */
  static void check(Plan plan, Layout layout, boolean first, Set<Shortfall> accepted, long now) {
    Map<Shortfall, String> found = new TreeMap<>();
    List<Plan.Counter> lacking = layout.coverage().shortCounters(plan, now);
    if (!lacking.isEmpty()) {
      found.put(SHORT_COUNTERS, explainShortCounters(layout.coverage(), lacking));
    }
    if (first && layout.lacksNotes()) {
      List<Plan.Counter> stuck = plan.counters().stream()
          .filter(counter -> plan.entity(counter.entity()).byAttribute())
          .filter(counter -> !layout.build().makes(counter.entity(), counter.filter(), Tile.ALL_TIME)).toList();
      if (!stuck.isEmpty()) {
        found.put(UNMOVED_EVENTS, "An earlier release counted " + names(stuck) + ", and did not record which item"
            + " each event came from. When an item's attribute changes, those events will stay with the old value.");
      }
    }
    if (!accepted.containsAll(found.keySet())) {
      throw new IllegalStateException(String.join(" ", found.values()) + " Take those counters out of the config, or"
          + " submit with --accept " + join(found.keySet().stream()) + " to serve them as they are.");
    }
  }

  private static String explainShortCounters(Coverage coverage, List<Plan.Counter> counters) {
    long since = counters.stream().mapToLong(coverage::wholeSince).max().orElseThrow();
    String why = since > coverage.inheritedAt()
        ? "Kafka has deleted older records"
        : "the job took over then, and the topic never held what was imported before";
    return "The new counters " + names(counters) + " are counted from the topic, and may lack events from before "
        + Instant.ofEpochMilli(since) + ": " + why + ".";
  }

  private static String names(List<Plan.Counter> counters) {
    return counters.stream()
        .map(counter -> counter.entity() + "." + counter.name()).collect(Collectors.joining(", "));
  }

  private static String join(Stream<Shortfall> shortfalls) {
    return shortfalls.map(Shortfall::word).collect(Collectors.joining(","));
  }
}
