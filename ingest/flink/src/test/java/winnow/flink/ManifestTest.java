package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What the job keeps of the stored manifest. */
class ManifestTest {
  private static final String KEPT = "{'tiles':{'item':{'filters':[1,18446744073709551615],"
      + "'sizes':[1,5],'retention':{'1':9,'5':60},'horizon':0}},'tops':['t']}";

  private static Manifest manifest(String planned, byte[] stored) throws IOException {
    Plan plan = new Plan(2, null, null, null, List.of(), null, null, null, null, List.of(), null, null, null, null);
    return new Manifest(plan, planned.replace('\'', '"'), stored);
  }

  @Test
  void aNumberFromAnEarlierReleaseStaysOneForPipelines() throws IOException {
    Manifest manifest = manifest("{'numeric':{'item':{'year':true}}}", null);
    manifest.note(List.of(new Manifest.Mark("item", "YEAR", Kind.of("n/a").ordinal())));
    assertTrue(new String(manifest.encode(0), UTF_8).endsWith("{\"year\":true}}}"));
    manifest.note(List.of(new Manifest.Mark("item", "YEAR", Kind.of("soon").ordinal())));
    assertTrue(new String(manifest.encode(0), UTF_8).endsWith("\"kinds\":{\"item\":{\"year\":9}}}"));
  }

  @Test
  void horizonsAndTypesMoveOnlyOneWay() throws IOException {
    Manifest first = manifest(KEPT, null);
    first.note(List.of(new Manifest.Mark("item", "year", Kind.WORDS.ordinal())));
    byte[] stored = first.encode(6000);
    Manifest second = manifest(KEPT, stored);
    second.note(List.of(new Manifest.Mark("item", "Year", Kind.WHOLES.ordinal())));
    assertArrayEquals(stored, second.encode(5000));
    assertTrue(new String(second.encode(6060), UTF_8).contains("\"horizon\":6000"));
  }
}
