package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.record.TimestampType;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;

/** Holds the job to the bytes that the Go tests check in the same file. */
class VectorsTest {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final HexFormat HEX = HexFormat.of();

  /** Computes a vector's output, as anything that Jackson can write. */
  private interface Computation {
    Object of(JsonNode in) throws Exception;
  }

  private static Stream<DynamicTest> check(String section, Computation compute) throws IOException {
    JsonNode vectors = JSON.readTree(Path.of("testdata/vectors.json").toFile()).path(section);
    assertFalse(vectors.isEmpty());
    return vectors.valueStream().map(v -> DynamicTest.dynamicTest(section, () -> assertEquals(
        v.get("out"), JSON.readTree(JSON.writeValueAsString(compute.of(v.get("in")))), v.get("in").toString())));
  }

  private static Map<String, String> texts(JsonNode object) {
    return object.propertyStream().collect(Collectors.toMap(Map.Entry::getKey, field -> field.getValue().asText()));
  }

  private static String decimals(long[] ids) {
    return LongStream.of(ids).mapToObj(Long::toUnsignedString).distinct().sorted().collect(Collectors.joining(" "));
  }

  @TestFactory
  Stream<DynamicTest> weights() throws IOException {
    return check("weights", in -> {
      Fading weight = Fading.of(in.get("halfLife").asLong(), in.get("time").asLong(), in.get("value").asDouble());
      return String.format(Locale.ROOT, "%d %.12e %.6f", weight.epoch(), weight.total(), weight.rank());
    });
  }

  @TestFactory
  Stream<DynamicTest> schedules() throws IOException {
    return check("schedules", in -> {
      Schedule.Times times = Schedule.Times.UNBOUNDED;
      long item = Ids.of(in.get("item").asText());
      List<String> shards = new ArrayList<>();
      for (JsonNode step : in.get("steps")) {
        times = times.after(new Message.Edit(Plan.ITEM, "", Map.of(), time(step, "published"), time(step, "expires"),
            step.has("delete"), step.get("now").asLong()));
        byte[] shard = Schedule.encode(times.equals(Schedule.Times.UNBOUNDED) ? Map.of() : Map.of(item, times));
        assertEquals(times, Schedule.decode(shard).getOrDefault(item, Schedule.Times.UNBOUNDED));
        shards.add(Schedule.name(Schedule.shardOf(item)) + " " + HEX.formatHex(shard));
      }
      return shards;
    });
  }

  private static Long time(JsonNode step, String name) {
    return step.has(name) ? step.get(name).asLong() : null;
  }

  @TestFactory
  Stream<DynamicTest> ids() throws IOException {
    return check("ids", in -> Long.toUnsignedString(Ids.of(in.asText())));
  }

  @TestFactory
  Stream<DynamicTest> actions() throws IOException {
    return check("actions", in -> Records.fold(in.asText()));
  }

  @TestFactory
  Stream<DynamicTest> attributeRows() throws IOException {
    return check("attributeRows", in ->
        HEX.formatHex(Attributes.encode(Attributes.decode(Attributes.encode(texts(in))))));
  }

  @TestFactory
  Stream<DynamicTest> attributeTexts() throws IOException {
    return check("attributeTexts", in -> Stream.of("float", "int", "label", "list", "vector")
        .filter(type -> Attributes.fits(type, in.asText()))
        .collect(Collectors.toMap(type -> type, type -> type.equals("float") || type.equals("vector")
            ? List.of()
            : LongStream.of(Attributes.keys(type, in.asText())).boxed()
                .sorted(Long::compareUnsigned).map(Long::toUnsignedString).toList())));
  }

  @TestFactory
  Stream<DynamicTest> attributeKinds() throws IOException {
    return check("attributeKinds", in -> {
      Kind kind = Kind.EMPTY;
      List<Integer> kinds = new ArrayList<>();
      for (JsonNode text : in) {
        kind = kind.admit(Kind.of(text.asText()));
        kinds.add(kind.ordinal());
      }
      return kinds;
    });
  }

  @TestFactory
  Stream<DynamicTest> attributeLists() throws IOException {
    return check("attributeLists", in -> Lists.text(in.valueStream().map(JsonNode::asText).toList()));
  }

  @TestFactory
  Stream<DynamicTest> attributeEdits() throws IOException {
    return check("attributeEdits", in -> {
      Names names = new Names(
          in.get("declared").valueStream().map(name -> new Plan.Attribute("item", name.asText(), "label")).toList(),
          "item");
      Map<String, String> values = new HashMap<>(texts(in.get("stored")));
      names.merge(values, texts(in.get("edit")));
      Map<String, String> row = Attributes.decode(Attributes.encode(values));
      return in.get("read").valueStream()
          .map(name -> Optional.ofNullable(names.pick(row, name.asText())).orElse("")).toList();
    });
  }

  @TestFactory
  Stream<DynamicTest> historyRows() throws IOException {
    return check("historyRows", in -> {
      byte[] row = HistoryRow.encode(in.valueStream().map(item -> Ids.of(item.asText())).toList());
      return Long.toHexString(Ids.hash(row)) + " " + HEX.formatHex(row);
    });
  }

  @TestFactory
  Stream<DynamicTest> windows() throws IOException {
    return check("windows", in -> Window
        .terms(in.get("sizes").valueStream().map(JsonNode::asLong).toList(),
            in.get("length").asLong(), in.get("now").asLong())
        .stream().map(term -> term.tile().size() + " " + term.tile().start() + " " + (term.sign() < 0)).toList());
  }

  @TestFactory
  Stream<DynamicTest> lists() throws IOException {
    return check("lists", in -> {
      Ranking list = new Ranking(in.get("minute").asLong(), new ArrayList<>());
      Map<String, Integer> shards = new HashMap<>();
      texts(in.get("counts")).forEach((item, count) -> {
        list.entries().add(new Ranking.Entry(Ids.of(item), Double.parseDouble(count)));
        shards.put(item, Ranking.shard(Ids.of(item)));
      });
      list.entries().sort(null);
      assertEquals(list, Ranking.decode(list.encode()));
      return Map.of("list", HEX.formatHex(list.encode()), "shards", shards);
    });
  }

  @TestFactory
  Stream<DynamicTest> records() throws IOException {
    return check("records", in -> {
      byte[] value = in.has("hex") ? HEX.parseHex(in.get("hex").asText()) : in.get("text").asText().getBytes(UTF_8);
      RecordHeaders headers = new RecordHeaders();
      if (!in.path("type").asText().isEmpty()) {
        headers.add("winnow-type", in.get("type").asText().getBytes(UTF_8));
      }
      Message message = new Records(in.get("format").asText(), List.of(new Plan.Attribute("item", "year", "int"))).read(
          new ConsumerRecord<>("t", 3, 77, 1800000000123L, TimestampType.CREATE_TIME, 0, 0,
              null, value, headers, Optional.empty()),
          Long.MAX_VALUE);
      Map<String, Object> out = new HashMap<>();
      if (message instanceof Message.Event e) {
        out.putAll(Map.of("marker", e.marker(), "user", e.user(), "item", e.item(), "action", e.action()));
        out.put("time", e.time());
        if (e.value() != null) {
          out.put("bits", Long.toHexString(Double.doubleToRawLongBits(e.value())));
        }
      } else if (message instanceof Message.Edit edit) {
        out.put(edit.deletes() ? "delete" : edit.entity(), edit.id());
        edit.attributes().forEach((name, text) -> out.put("@" + name, text));
        if (edit.expires() != null) {
          out.put("expires", edit.expires());
        }
      } else if (message instanceof Message.Removal removal) {
        out.put("erase", removal.user());
        if (!removal.heir().isEmpty()) {
          out.put("into", removal.heir());
        }
      } else if (message instanceof Message.SetEdit edit) {
        out.putAll(Map.of("set", ListNames.set(edit.owner(), edit.kind()),
            "add", decimals(edit.add()), "remove", decimals(edit.remove())));
      } else {
        out.put("dead", true);
      }
      return out;
    });
  }

  /** Takes the events through the same steps as the job, with each one added to the encoded totals of the rest. */
  @Test
  void counting() throws IOException {
    JsonNode vector = JSON.readTree(Path.of("testdata/vectors.json").toFile()).get("counting").get(0);
    JsonNode in = vector.get("in");
    Plan plan = JSON.treeToValue(vector.get("out").get("plan"), Plan.class);
    Layout layout = Layout.choose(plan, new Layout.Stored(null, null, null), List.of(), 0);
    Votes votes = new Votes(plan, layout);
    Map<String, byte[]> standing = new HashMap<>();
    List<Hit> hits = new ArrayList<>();
    List<Tally> gains = new ArrayList<>();
    long now = Tile.minute(in.get("now").asLong());
    Map<String, List<Histories.View>> views = new HashMap<>();
    for (JsonNode e : in.get("events")) {
      Message.Event event = new Message.Event("", e.get("user").asText(), e.get("item").asText(),
          Records.fold(e.get("action").asText()), e.get("value").isNull() ? null : e.get("value").asDouble(),
          e.get("time").asLong(), 0);
      Deed deed = Deed.of(event, Ids.of(event.user()), Build.ALL_PARTS);
      Hit.direct(plan, deed, new ListCollector<>(hits));
      Votes.Vote[] own = votes.decode(standing.get(event.user() + " " + event.item()));
      votes.cast(own, votes.of(event, Build.ALL_PARTS),
          swing -> Hit.direct(plan, swing.by(deed.user(), deed.item(), 0), new ListCollector<>(hits)));
      standing.put(event.user() + " " + event.item(), votes.encode(own));
      SharePacker.Sums sums = new SharePacker.Sums();
      sums.add(plan, deed);
      Map<String, long[]> values =
          plan.valuesOf(texts(in.get("items").path(event.item())), new Names(plan.attributes(), Plan.ITEM));
      sums.toChange(plan, layout, deed.item(), now).gains()
          .forEach(share -> gains.addAll(share.givenTo(values.get(share.entity()), 0)));
      views.computeIfAbsent(event.user(), user -> new ArrayList<>()).addAll(Histories.views(plan, event));
    }

    for (Hit hit : hits) {
      Plan.Entity entity = plan.entity(hit.entity());
      Map<Combiner.Slot, TileRow> gain = Map.of(
          new Combiner.Slot(Tile.minute(hit.deed().time()), hit.deed().basis()), new TileRow(entity).add(hit.deed()));
      gains.add(new Tally(hit.entity(), hit.id(), null, 0, Combiner.spread(entity, layout, gain, now)));
    }
    Map<String, byte[]> totals = new HashMap<>();
    Map<String, String> rows = new TreeMap<>();
    for (Tally gain : gains) {
      Plan.Entity entity = plan.entity(gain.entity());
      gain.rows().forEach((key, row) -> {
        Tile tile = Tile.ofKey(key);
        String name = gain.entity() + " " + Long.toUnsignedString(gain.id()) + " " + tile.size() + " " + tile.start();
        byte[] total = totals.merge(name, row, (a, b) -> new TileRow(entity).add(a).add(b).dropSpent().encode());
        long expires = tile.size() == 0 ? 0 : tile.expires(entity.retention().get(tile.size()));
        rows.put(name, HEX.formatHex(total) + " " + expires);
      });
    }
    for (Plan.Table table : plan.histories()) {
      views.forEach((user, viewed) -> Histories.batches(table, viewed)
          .forEach(row -> rows.put(table.table() + " " + user + " " + row.time(), HEX.formatHex(row.items()))));
    }
    assertEquals(new TreeMap<>(texts(vector.get("out").get("rows"))), rows);
  }
}
