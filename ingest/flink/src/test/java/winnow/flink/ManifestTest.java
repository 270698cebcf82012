package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** What the job keeps of the stored manifest. */
class ManifestTest {
  private static final String KEPT = "{'tiles':{'item':{'filters':[1,18446744073709551615],"
      + "'sizes':[1,5],'retention':{'1':9,'5':60},'horizon':0}},'tops':['t']}";

  private static final Plan PLAN = new Plan(2, null, null, null, List.of(), null, null, null, null, null,
      List.of(new Plan.Attribute(Plan.ITEM, "title", "label")), null, null, null, null);

  private static Manifest manifest(String planned, byte[] stored) throws IOException {
    return new Manifest(PLAN, planned.replace('\'', '"'), stored);
  }

  /** Returns the value that is stored for an attribute of an item, or null if the edit is refused. */
  private static String put(Vocabulary vocabulary, String name, String text) {
    if (!vocabulary.admit(Plan.ITEM, List.of(new Manifest.Mark(Plan.ITEM, name, Kind.of(text).ordinal())))) {
      return null;
    }
    Message.Edit edit = new Message.Edit(Plan.ITEM, "1", Map.of(name, text), null, null, false, 0);
    return vocabulary.respellBooleans(edit).attributes().get(name);
  }

  @Test
  void onlyAnUndeclaredAttributeOfBooleansIsRespelt() throws IOException {
    Manifest manifest = manifest(KEPT, null);
    Vocabulary vocabulary = new Vocabulary(PLAN, manifest, List.of());
    put(vocabulary, "album", "Gold");
    for (int checkpoint = 0; checkpoint < 2; checkpoint++) {
      assertEquals("true", put(vocabulary, "Adult", "True"));
      assertEquals("True", put(vocabulary, "album", "True"));
      assertEquals("True", put(vocabulary, "title", "True"));
      vocabulary.noteIn(manifest);
    }
  }

  @Test
  void aNamePastTheLimitIsRefused() throws IOException {
    Manifest manifest = manifest(KEPT, null);
    Vocabulary vocabulary = new Vocabulary(PLAN, manifest, List.of());
    for (int i = 0; i < Vocabulary.MAX_NAMES; i++) {
      assertEquals("x", put(vocabulary, "a" + i, "x"));
    }
    for (int checkpoint = 0; checkpoint < 2; checkpoint++) {
      assertEquals(null, put(vocabulary, "another", "x"));
      assertEquals("1", put(vocabulary, "A7", "1"));
      vocabulary.noteIn(manifest);
    }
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
