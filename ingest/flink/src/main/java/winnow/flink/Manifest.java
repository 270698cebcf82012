package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** The store's description of itself, by which readers tell "no events" from "never counted". */
final class Manifest {
  static final String NAME = "manifest";

  private final Plan plan;
  private final ObjectNode planned;
  private final JsonNode stored;

  /** Starts from the stored manifest, which is null in an empty keyspace, and offers what some JSON does. */
  Manifest(Plan plan, String offer, byte[] blob) throws IOException {
    this.plan = plan;
    planned = (ObjectNode) Json.MAPPER.readTree(offer);
    stored = parse(blob);
    for (String part : List.of("numeric", "kinds")) {
      if (stored.has(part)) {
        planned.set(part, stored.get(part));
      }
    }
  }

  /** Reads a stored manifest. Null gives a missing node. */
  static JsonNode parse(byte[] blob) throws IOException {
    return blob == null ? Json.MAPPER.missingNode() : Json.MAPPER.readTree(new Wire.Reader(blob).rest());
  }

  /** Takes in the names and kinds of attributes. Marks that come together are like the values of one write. */
  void note(Collection<Mark> marks) {
    marks.stream().collect(Collectors.groupingBy(Mark::entity)).forEach(this::note);
  }

  private void note(String entity, List<Mark> marks) {
    Names names = new Names(plan.attributes(), entity);
    ObjectNode numeric = planned.withObjectProperty("numeric").withObjectProperty(entity);
    Map<String, List<String>> known =
        numeric.propertyStream().map(Map.Entry::getKey).collect(Collectors.groupingBy(names::canonical));
    marks.stream().collect(Collectors.groupingBy(mark -> names.canonical(mark.name()))).forEach((canonical, all) -> {
      Kind values = all.stream().map(mark -> Kind.values()[mark.kind()]).reduce(Kind.EMPTY, Kind::join);
      if (!known.containsKey(canonical) && numeric.size() < Vocabulary.MAX_NAMES) {
        setKind(entity, all.stream().map(Mark::name).max(Attributes.NAME_ORDER).orElseThrow(), values);
      }
      boolean key = entity.equals(Plan.ITEM)
          && plan.entities().stream().anyMatch(e -> e.byAttribute() && names.canonical(e.by()).equals(canonical));
      for (String spelling : known.getOrDefault(canonical, List.of())) {
        Kind before = kindOf(entity, spelling);
        Kind after = before.admit(values);
        if (after != before) {
          setKind(entity, spelling, key && after == Kind.MIXED ? Kind.WORDS : after);
        }
      }
    });
  }

  /** Returns the kind of each of an entity's attributes, by its canonical name. */
  Map<String, Kind> kinds(String entity) {
    Names names = new Names(plan.attributes(), entity);
    Map<String, Kind> kinds = new HashMap<>();
    planned.path("numeric").path(entity).fieldNames()
        .forEachRemaining(name -> kinds.merge(names.canonical(name), kindOf(entity, name), Kind::join));
    return kinds;
  }

  private Kind kindOf(String entity, String name) {
    JsonNode kind = planned.path("kinds").path(entity).path(name);
    if (kind.isInt()) {
      return Kind.values()[kind.asInt()];
    }
    return planned.path("numeric").path(entity).path(name).asBoolean() ? Kind.NUMBERS : Kind.WORDS;
  }

  private void setKind(String entity, String name, Kind kind) {
    planned.withObjectProperty("numeric").withObjectProperty(entity).put(name, kind.numeric());
    planned.withObjectProperty("kinds").withObjectProperty(entity).put(name, kind.ordinal());
  }

  /** Returns the stored form for the minute now. Horizons never move back. */
  byte[] encode(long now) {
    for (Map.Entry<String, JsonNode> entity : planned.path("tiles").properties()) {
      ObjectNode tiles = (ObjectNode) entity.getValue();
      if (tiles.has("sizes")) {
        long before = stored.path("tiles").path(entity.getKey()).path("horizon").asLong();
        tiles.put("horizon", Math.max(Math.max(before, tiles.path("horizon").asLong()), Tile.horizon(now)));
      }
    }
    return Wire.Writer.versioned().raw(planned.toString().getBytes(UTF_8)).toBytes();
  }

  /** Says that an entity has an attribute, and the ordinal of the {@link Kind} of one of its values. */
  public record Mark(String entity, String name, int kind) {}
}
