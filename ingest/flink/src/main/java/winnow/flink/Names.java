package winnow.flink;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** Says which spellings name one attribute of an entity: those with one key, unless the config declares each. */
final class Names {
  private final Map<String, String> types = new HashMap<>();
  private final Map<String, String> spellings = new HashMap<>();

  Names(List<Plan.Attribute> declared, String entity) {
    for (Plan.Attribute a : declared) {
      if (a.entity().equals(entity)) {
        types.put(a.name(), a.type());
        spellings.putIfAbsent(key(a.name()), a.name());
      }
    }
  }

  /** Returns the form in which names are compared. As in Go, each letter is lowered apart from its neighbours. */
  static String key(String name) {
    int[] letters = Attributes.text(name).codePoints().map(Character::toLowerCase).toArray();
    return Attributes.text(new String(letters, 0, letters.length));
  }

  /** Returns the name that all spellings of an attribute share: the declared one, or else the key. */
  String canonical(String name) {
    if (types.containsKey(name)) {
      return name;
    }
    String key = key(name);
    return spellings.getOrDefault(key, key);
  }

  /** Returns the declared type of an attribute in any spelling, or null. */
  String type(String name) {
    return types.get(canonical(name));
  }

  /** Applies an edit to the values of a row. A value replaces the attribute under every spelling. */
  void merge(Map<String, String> values, Map<String, String> edit) {
    Set<String> edited = edit.keySet().stream().map(this::canonical).collect(Collectors.toSet());
    values.keySet().removeIf(name -> edited.contains(canonical(name)));
    edit.forEach((name, text) -> values.put(name, Attributes.text(text)));
  }

  /** Adds to the values of a row those of another whose attributes it lacks in every spelling. */
  void fill(Map<String, String> values, Map<String, String> others) {
    Set<String> present = values.keySet().stream().map(Names::key).collect(Collectors.toSet());
    others.forEach((name, text) -> {
      if (!present.contains(key(name))) {
        values.put(name, text);
      }
    });
  }

  /** Returns the time of publication among an item's values, in Unix milliseconds, or null. */
  Long published(Map<String, String> values) {
    String text = pick(values, "published");
    Double seconds = text == null ? null : Attributes.number(text);
    return seconds == null ? null : Math.round(seconds * 1000);
  }

  /** Returns an attribute's value, or null. Of several spellings the one asked for wins, and then the last. */
  String pick(Map<String, String> values, String name) {
    if (values.containsKey(name)) {
      return values.get(name);
    }
    String wanted = canonical(name);
    return values.keySet().stream().filter(other -> canonical(other).equals(wanted))
        .max(Attributes.NAME_ORDER).map(values::get).orElse(null);
  }
}
