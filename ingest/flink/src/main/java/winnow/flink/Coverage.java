package winnow.flink;

import java.io.Serializable;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * How far back the stored tiles have every event. A build counts from the topic, which has lost what Kafka deleted, and
 * never held what an earlier writer imported. Times are Unix milliseconds.
 *
 * @param inheritedAt when the job took over from another writer, or {@link #ALWAYS} if there was none
 * @param wholeSince the time from which nothing is missing, for the filters and the windows that builds have counted
 * @param served the counters that the last job served, which were whole or have been accepted as they are
 */
record Coverage(long inheritedAt, Map<String, Long> wholeSince, Set<String> served) implements Serializable {
  /** The time before all events. */
  static final long ALWAYS = Long.MIN_VALUE;

  /** After so many half-lives an event weighs under a billionth, which is what weights are rounded to. */
  private static final int HALF_LIVES = 30;

  /** Returns the coverage of tiles that no build has counted. */
  static Coverage whole(long inheritedAt) {
    return new Coverage(inheritedAt, Map.of(), Set.of());
  }

  /** Returns the coverage that a build leaves. */
  Coverage after(Plan plan, Build build) {
    long since = build.extents().stream().mapToLong(Build.Extent::wholeSince).reduce(inheritedAt, Math::max);
    Map<String, Long> times = new HashMap<>(wholeSince);
    Set<String> unchanged = new HashSet<>(served);
    for (Plan.Counter counter : plan.counters()) {
      if (build.makes(counter.entity(), counter.filter(), Tile.ALL_TIME)) {
        times.put(filterKey(counter), since);
        unchanged.remove(counterKey(counter));
      }
      if (!build.kept().get(counter.entity()).keepsAsLong(plan.entity(counter.entity()))) {
        times.put(windowsKey(counter), since);
      }
    }
    return new Coverage(inheritedAt, times, unchanged);
  }

  /** Returns the counters that the last job did not serve, and that may lack events at the time now. */
  List<Plan.Counter> shortCounters(Plan plan, long now) {
    return plan.counters().stream()
        .filter(counter -> !served.contains(counterKey(counter)) && start(plan, counter, now) < wholeSince(counter))
        .toList();
  }

  /** Returns the time from which a counter lacks no event. */
  long wholeSince(Plan.Counter counter) {
    long windows = counter.window() > 0 ? wholeSince.getOrDefault(windowsKey(counter), ALWAYS) : ALWAYS;
    return Math.max(wholeSince.getOrDefault(filterKey(counter), ALWAYS), windows);
  }

  /** Returns the coverage once a job serves a plan. */
  Coverage serving(Plan plan) {
    Set<String> keys = plan.counters().stream().map(Coverage::counterKey).collect(Collectors.toSet());
    return new Coverage(inheritedAt, wholeSince, keys);
  }

  /** Returns the time of the oldest event that matters to a counter. */
  private static long start(Plan plan, Plan.Counter counter, long now) {
    long halfLife = plan.entity(counter.entity()).filter(counter.filter()).halfLife();
    if (halfLife > 0) {
      return now - HALF_LIVES * halfLife;
    }
    return counter.window() == 0 ? ALWAYS : Duration.ofMinutes(Tile.minute(now) - counter.window()).toMillis();
  }

  private static String windowsKey(Plan.Counter counter) {
    return counter.entity() + "/windows";
  }

  private static String filterKey(Plan.Counter counter) {
    return counter.entity() + "/" + counter.filter();
  }

  private static String counterKey(Plan.Counter counter) {
    return filterKey(counter) + "/" + counter.window();
  }
}
