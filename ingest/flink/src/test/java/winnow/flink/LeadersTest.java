package winnow.flink;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.flink.api.common.state.MapState;
import org.junit.jupiter.api.Test;

/** Compares a list, whose scores rise, fall and vanish, with a sort of all its members. */
class LeadersTest {
  private static final int LIMIT = 8;

  private final Map<Long, byte[]> rest = new HashMap<>();
  private int scans;

  @Test
  void theListIsTheBestOfAllMembers() throws Exception {
    Random random = new Random(1);
    Map<Long, Ranking.Entry> members = new HashMap<>();
    byte[] encoded = null;
    int rounds = 5000;
    for (int round = 0; round < rounds; round++) {
      List<Leaders.Standing> changes = new ArrayList<>();
      boolean emptying = round / 200 % 2 == 1;
      for (int n = random.nextInt(6); n > 0; n--) {
        double score = random.nextInt(10) < (emptying ? 9 : 1) ? Scorer.UNRANKED : random.nextInt(20) / 2.0 - 2;
        Ranking.Entry entry = new Ranking.Entry(random.nextInt(60) - 30, score);
        changes.add(new Leaders.Standing(entry, 0, 0));
        members.compute(entry.id(), (id, was) -> Double.isNaN(score) ? null : entry);
      }
      Leaders leaders = new Leaders(LIMIT, encoded, state());
      leaders.update(changes);
      encoded = leaders.encode();
      assertEquals(members.values().stream().sorted().limit(LIMIT).toList(), leaders.list().entries());
      assertEquals(members.size(), leaders.all().size() + rest.size());
    }
    assertTrue(scans > 0 && scans < rounds / 5, scans + " scans");
  }

  @SuppressWarnings("unchecked")
  private MapState<Long, byte[]> state() {
    return (MapState<Long, byte[]>) Proxy.newProxyInstance(getClass().getClassLoader(),
        new Class<?>[] {MapState.class}, (proxy, method, args) -> switch (method.getName()) {
          case "put" -> rest.put((Long) args[0], (byte[]) args[1]);
          case "remove" -> rest.remove(args[0]);
          case "entries" -> {
            scans++;
            yield rest.entrySet();
          }
          default -> throw new UnsupportedOperationException(method.getName());
        });
  }
}
