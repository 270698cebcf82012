package winnow.flink;

import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The names and kinds of attributes: those in the {@link Manifest}, and those of the edits that it has yet to note. */
final class Vocabulary {
  static final int MAX_NAMES = 4096;

  private final Map<String, Names> names;
  private final Set<Manifest.Mark> unnoted = new HashSet<>();
  // Both of these are by entity, and then by canonical name.
  private final Map<String, Map<String, Kind>> notedKinds = new HashMap<>();
  private final Map<String, Map<String, Kind>> unnotedKinds = new HashMap<>();

  /** Starts from a manifest, and from the marks that it may lack. */
  Vocabulary(Plan plan, Manifest manifest, Iterable<Manifest.Mark> marks) {
    names = plan.namesByEntity();
    readKinds(manifest);
    marks.forEach(this::add);
  }

  /** Takes in the marks of one edit, unless that would make too many names, and reports whether it did. */
  boolean admit(String entity, List<Manifest.Mark> marks) {
    if (unnoted.containsAll(marks)) {
      return true;
    }
    Map<String, Kind> known = notedKinds.get(entity);
    long fresh = marks.stream().map(mark -> names.get(entity).canonical(mark.name())).distinct()
        .filter(name -> !known.containsKey(name)).count();
    if (fresh > 0 && known.size() + fresh > MAX_NAMES) {
      return false;
    }
    marks.forEach(this::add);
    return true;
  }

  /**
   * Gives the booleans of an admitted edit one spelling, so that True from a data frame and true from JSON are one
   * label. In an attribute that holds words, or whose type is declared, "True" is a word and stays.
   */
  Message.Edit respellBooleans(Message.Edit edit) {
    Names own = names.get(edit.entity());
    Map<String, String> attributes = new HashMap<>(edit.attributes());
    attributes.replaceAll((name, text) -> {
      Boolean flag = Attributes.bool(text);
      boolean respell = flag != null && own.type(name) == null
          && kind(edit.entity(), own.canonical(name)) == Kind.BOOLEANS;
      return respell ? flag.toString() : text;
    });
    return new Message.Edit(
        edit.entity(), edit.id(), attributes, edit.published(), edit.expires(), edit.deletes(), edit.received());
  }

  List<Manifest.Mark> unnoted() {
    return List.copyOf(unnoted);
  }

  /** Has a manifest note the marks that have gathered. */
  void noteIn(Manifest manifest) {
    if (!unnoted.isEmpty()) {
      manifest.note(unnoted);
      unnoted.clear();
      readKinds(manifest);
    }
  }

  private void readKinds(Manifest manifest) {
    for (String entity : names.keySet()) {
      notedKinds.put(entity, manifest.kinds(entity));
      unnotedKinds.put(entity, new HashMap<>());
    }
  }

  private void add(Manifest.Mark mark) {
    if (unnoted.add(mark)) {
      String name = names.get(mark.entity()).canonical(mark.name());
      notedKinds.get(mark.entity()).putIfAbsent(name, Kind.EMPTY); // The name counts toward the limit from now on.
      unnotedKinds.get(mark.entity()).merge(name, Kind.values()[mark.kind()], Kind::join);
    }
  }

  private Kind kind(String entity, String name) {
    return notedKinds.get(entity).get(name).admit(unnotedKinds.get(entity).get(name));
  }
}
