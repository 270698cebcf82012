package winnow.flink;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;

/** What the job keeps of one user, beside their votes. */
final class Profile {
  /** When the user was last removed, in Unix milliseconds, or 0. */
  long removed;
  /** The hash of the user who gets what this one did before then; empty for nobody. */
  String heir = "";
  /** The user's own id while they are an heir, for the bequests that have only its hash; otherwise empty. */
  String id = "";
  final Set<String> setKinds = new TreeSet<>();
  /** The latest items, latest first, with their times in Unix milliseconds as their scores. */
  final List<Ranking.Entry> recent = new ArrayList<>();
  Phase phase = Phase.OPEN;
  /** The last checkpoint before anything of the user's was settled. */
  long active;
  boolean hasQueue;

  /** How far a removal has got. Each step waits until what came before it is in the store. */
  enum Phase {
    OPEN,
    BEFORE_REMOVAL,
    /** The user's {@link Share}s are being taken out of their rows. */
    GIVING_UP_SHARES,
    /** The user's later messages wait. */
    AFTER_REMOVAL
  }

  /** Reads the fields with which the note of a hand-over also begins. */
  Profile readHead(Wire.Reader in) {
    removed = in.varint();
    heir = in.text();
    id = in.text();
    for (long n = in.uvarint(); n > 0; n--) {
      setKinds.add(in.text());
    }
    return this;
  }

  static Profile decode(byte[] encoded) {
    Wire.Reader in = new Wire.Reader(encoded);
    Profile profile = new Profile().readHead(in);
    profile.phase = Phase.values()[(int) in.uvarint()];
    profile.active = in.uvarint();
    profile.hasQueue = in.uvarint() != 0;
    for (long time = 0; in.more(); ) {
      time += in.varint();
      profile.recent.add(new Ranking.Entry(in.uvarint(), time));
    }
    return profile;
  }

  byte[] encode() {
    Wire.Writer out = Wire.Writer.versioned().varint(removed).text(heir).text(id).uvarint(setKinds.size());
    setKinds.forEach(out::text);
    out.uvarint(phase.ordinal()).uvarint(active).octet(hasQueue ? 1 : 0);
    long last = 0;
    for (Ranking.Entry visit : recent) {
      out.varint((long) visit.score() - last).uvarint(visit.id());
      last = (long) visit.score();
    }
    return out.toBytes();
  }

  /**
   * Puts an item in the recent list. If it is new there, returns the stretch of the list around it, itself included. So
   * going back to an item pairs nothing again, and nor does an event too late to be recent.
   */
  List<Ranking.Entry> visit(long item, long time, Plan.Covisits limits) {
    Ranking.Entry visit = new Ranking.Entry(item, time);
    for (int i = 0; i < recent.size(); i++) {
      if (recent.get(i).id() == item) {
        if (time > recent.get(i).score()) {
          recent.remove(i);
          insert(visit);
        }
        return List.of();
      }
    }
    if (recent.size() >= limits.recent()) {
      if (time < recent.get(recent.size() - 1).score()) {
        return List.of();
      }
      recent.remove(recent.size() - 1);
    }
    // The stretch is centred on the visit, unless that is too near an end of the list.
    int at = insert(visit);
    int end = Math.min(Math.max(at + limits.pairings() / 2, limits.pairings()) + 1, recent.size());
    return recent.subList(Math.max(end - limits.pairings() - 1, 0), end);
  }

  private int insert(Ranking.Entry visit) {
    int at = -Collections.binarySearch(recent, visit) - 1;
    recent.add(at, visit);
    return at;
  }

  /** Takes in the items of a stored recent list, or of none if it is null. They meet nothing. */
  void visitAll(byte[] list, Plan.Covisits limits) {
    Ranking.decode(list).entries().forEach(entry -> visit(entry.id(), Math.round(entry.score() * 1000), limits));
  }

  /** Returns the stored form of the recent list, whose scores are seconds. */
  byte[] recentList() {
    return new Ranking(0, recent.stream().map(v -> new Ranking.Entry(v.id(), v.score() / 1000)).toList()).encode();
  }
}
