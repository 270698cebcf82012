package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

/** What a change of plan builds, and what the manifest offers meanwhile. */
class LayoutTest {
  private static final List<Build.Extent> TOPIC = List.of(new Build.Extent(0, 0, 10, Coverage.ALWAYS));
  private static final long NOW = 6000 * 60_000;
  /** The filter that counts once a user. As the manifest has it, it is past the range of a long. */
  private static final long ONCE = -1;
  private static final Deed.Basis FROM_BACKFILL = Deed.Basis.of(Build.NEW_PARTS);

  /** Returns a plan that keeps tiles of five minutes to an age. */
  private static Plan plan(long age, long... hashes) {
    return planWithWindow(age, age, hashes);
  }

  /** Returns such a plan in which each filter has a counter with a window. */
  private static Plan planWithWindow(long age, long window, long... hashes) {
    List<Plan.Filter> filters = LongStream.of(hashes)
        .mapToObj(hash -> new Plan.Filter(hash, List.of(), null, false, 0, hash == ONCE ? 7 : 0, List.of())).toList();
    Plan.Entity item = new Plan.Entity(Plan.ITEM, Plan.ITEM, "", false, filters, Map.of(5L, age));
    String manifest = "{\"tiles\":{\"item\":{\"filters\":["
        + LongStream.of(hashes).mapToObj(Long::toUnsignedString).collect(Collectors.joining(","))
        + "],\"retention\":{\"5\":" + age + "}}}}";
    List<Plan.Counter> counters =
        LongStream.of(hashes).mapToObj(hash -> new Plan.Counter("c" + hash, Plan.ITEM, hash, window)).toList();
    return new Plan(2, null, null, null, List.of(item), counters, List.of(), List.of(), null, null, List.of(), null,
        null, null, manifest);
  }

  private static Layout choose(Plan kept, Layout last, Plan next) throws IOException {
    return choose(kept, last, next, TOPIC);
  }

  private static Layout choose(Plan kept, Layout last, Plan next, List<Build.Extent> topic) throws IOException {
    byte[] manifest = Wire.Writer.versioned().raw(kept.manifest().getBytes(UTF_8)).toBytes();
    return Layout.choose(next, new Layout.Stored(manifest, last == null ? null : Json.encode(last), null), topic, NOW);
  }

  private static Layout first(Plan plan) throws IOException {
    return Layout.choose(plan, new Layout.Stored(null, null, null), TOPIC, NOW);
  }

  private static boolean takes(Layout layout, Plan plan, long filter, Tile tile, Deed.Basis basis) {
    Plan.Entity item = plan.entity(Plan.ITEM);
    return layout.takes(item, item.filter(filter), tile, basis);
  }

  private static void assertOffers(Plan offered, Layout layout, Plan plan) throws IOException {
    assertEquals(Json.MAPPER.readTree(offered.manifest()).get("tiles"),
        Json.MAPPER.readTree(layout.offer(plan)).get("tiles"));
  }

  @Test
  void aPlanThatNeedsLessBuildsNothing() throws IOException {
    Plan kept = plan(60, 1, ONCE);
    assertFalse(choose(kept, first(kept), plan(30, ONCE)).building());
  }

  @Test
  void aNewFilterIsOfferedOnlyOnceItIsBuilt() throws IOException {
    Plan kept = plan(60, 1, ONCE);
    Plan next = plan(60, 1, 2, ONCE);
    Layout layout = choose(kept, first(kept), next);
    assertOffers(kept, layout, next);
    assertOffers(next, layout.finished(), next);
    assertTrue(takes(layout, next, 2, Tile.ALL_TIME, FROM_BACKFILL));
    assertFalse(takes(layout, next, 1, Tile.ALL_TIME, FROM_BACKFILL));

    assertEquals(layout, choose(kept, layout, next));
    assertThrows(IllegalStateException.class, () -> choose(kept, layout, kept));
  }

  @Test
  void aLongerWindowCountsOnlyTheOlderTilesAgain() throws IOException {
    Plan kept = plan(60, 1, ONCE);
    Plan next = plan(600, 1, ONCE);
    Layout layout = choose(kept, first(kept), next);
    assertOffers(kept, layout, next);
    Tile oldestKept = new Tile(5, Tile.horizon(6000) - 60);
    Tile older = new Tile(5, oldestKept.start() - 5);
    assertFalse(takes(layout, next, 1, oldestKept, FROM_BACKFILL));
    assertTrue(takes(layout, next, 1, older, FROM_BACKFILL));
    assertTrue(takes(layout, next, ONCE, oldestKept, new Deed.Basis(0, 7, 0)));
    assertFalse(takes(layout, next, ONCE, older, new Deed.Basis(0, 7, 0)));
    assertTrue(takes(layout, next, ONCE, older, new Deed.Basis(0, 7, 1)));
  }

  /** Returns the layout that follows a job's first, once Kafka has deleted what is older than 100 minutes. */
  private static Layout afterDeletion(Plan kept, Plan next) throws IOException {
    return choose(kept, first(kept).serving(kept), next, List.of(new Build.Extent(0, 5, 10, NOW - 100 * 60_000)));
  }

  private static List<String> shortCounters(Layout layout, Plan plan, long now) {
    return layout.coverage().shortCounters(plan, now).stream().map(Plan.Counter::name).toList();
  }

  @Test
  void aNewCounterIsShortIfItReachesPastTheTopic() throws IOException {
    Plan day = plan(1440, 1, 2);
    assertEquals(List.of("c2"), shortCounters(afterDeletion(plan(1440, 1), day), day, NOW));
    assertEquals(List.of("c1", "c2"), shortCounters(afterDeletion(plan(60, 1, 2), day), day, NOW));
    assertEquals(List.of(), shortCounters(choose(plan(60, 1), first(plan(60, 1)), day), day, NOW));
    Plan hour = plan(60, 1, 2);
    assertEquals(List.of(), shortCounters(afterDeletion(plan(60, 1), hour), hour, NOW));
  }

  @Test
  void aCounterThatNeedsNoBuildIsShortIfItsTilesAre() throws IOException {
    Plan hour = planWithWindow(1440, 60, 1, 2);
    Layout built = afterDeletion(plan(1440, 1), hour).serving(hour).finished();
    Plan day = plan(1440, 1, 2);
    assertEquals(List.of("c2"), shortCounters(choose(hour, built, day), day, NOW));
    assertEquals(List.of(), shortCounters(choose(hour, built, day), day, NOW + 1440 * 60_000));
    Plan allTime = planWithWindow(1440, 0, 1, 2);
    assertEquals(List.of("c2"), shortCounters(choose(hour, built, allTime), allTime, NOW + 1440 * 60_000));
  }

  @Test
  void aShortCounterHasToBeAcceptedOnce() throws IOException {
    Plan next = plan(60, 1, 2);
    Layout layout = choose(plan(60, 1), null, next); // Another writer came first.
    assertThrows(IllegalStateException.class, () -> Shortfall.check(next, layout, true, Set.of(), NOW));
    Shortfall.check(next, layout, true, Shortfall.parse("short-counters"), NOW);
    Shortfall.check(next, choose(next, layout.serving(next).finished(), next), false, Set.of(), NOW);
    assertThrows(IllegalArgumentException.class, () -> Shortfall.parse("short"));
  }

  @Test
  void aFilterWhoseVotesWereNotHandedOverIsCountedAgain() throws IOException {
    Plan plan = plan(60, 1, ONCE);
    assertOffers(plan(60, 1), choose(plan, null, plan), plan);
  }
}
