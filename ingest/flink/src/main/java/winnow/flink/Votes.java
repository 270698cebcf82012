package winnow.flink;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The tables of votes, on which the filters that count once a user rest. A vote is the latest of a user's events for an
 * item, among those that a table takes. The votes of one user for one item are an array, in the order of the tables.
 */
final class Votes {
  private static final int HAS_VALUE = 1;
  private static final int UNDONE = 2;

  private final List<Table> tables;

  /** The basis of a table's votes, any of its filters, and the parts whose events it takes. */
  private record Table(Deed.Basis basis, Plan.Filter filter, int scope) {}

  /** The value may be null. A vote that is undone counts for nothing. */
  record Vote(long time, Double value, boolean undone) {
    /** Ties are settled by what the events say, so the order in which they arrive makes no difference. */
    boolean beats(Vote other) {
      if (time != other.time) {
        return time > other.time;
      } else if (undone != other.undone) {
        return undone;
      }
      return value != null && (other.value == null || value > other.value);
    }
  }

  /** A vote that begins to count, or stops. */
  record Swing(Deed.Basis basis, Vote vote, boolean takesBack) {
    Deed by(Long user, long item, long received) {
      return new Deed(user, item, null, null, vote.value, vote.time, received, basis, takesBack);
    }
  }

  Votes(Plan plan, Layout layout) {
    Map<Deed.Basis, Table> distinct = new LinkedHashMap<>();
    Build build = layout.build();
    for (Plan.Entity entity : plan.entities()) {
      for (Plan.Filter filter : entity.filters()) {
        if (filter.votes() == 0) {
          continue;
        }
        List<Integer> generations = new ArrayList<>(List.of(layout.votingSince(entity, filter)));
        if (build != null && filter.halfLife() == 0 && !build.kept().get(entity.name()).keepsAsLong(entity)) {
          generations.add(layout.generation()); // The tiles that are new gather votes of their own.
        }
        for (int generation : generations) {
          // Only the table that the latest build began takes the events of its backfill.
          int scope = build != null && generation == layout.generation() ? Build.NEW_PARTS : Build.OLD_PARTS;
          Deed.Basis basis = new Deed.Basis(0, filter.votes(), generation);
          distinct.putIfAbsent(basis, new Table(basis, filter, scope));
        }
      }
    }
    tables = List.copyOf(distinct.values());
  }

  boolean isEmpty() {
    return tables.isEmpty();
  }

  /** Returns the votes that an event casts. One below a minimum value does vote, so a low rating replaces a high. */
  Vote[] of(Message.Event event, int scope) {
    Vote[] votes = new Vote[tables.size()];
    for (int i = 0; i < votes.length; i++) {
      Plan.Filter filter = tables.get(i).filter;
      if ((tables.get(i).scope & scope) == 0) {
        continue;
      }
      if (filter.undoneBy().contains(event.action())) {
        votes[i] = new Vote(event.time(), null, true);
      } else if (filter.hasAction(event.action()) && (event.value() != null || !filter.needsValue())) {
        votes[i] = new Vote(event.time(), filter.needsValue() ? event.value() : null, false);
      }
    }
    return votes;
  }

  /** Enters votes among those that stand, passes on the swings, and reports whether any vote now stands. */
  boolean cast(Vote[] standing, Vote[] cast, Consumer<Swing> out) {
    boolean changed = false;
    for (int i = 0; i < standing.length; i++) {
      if (cast[i] != null && (standing[i] == null || cast[i].beats(standing[i]))) {
        swing(i, standing[i], true, out);
        swing(i, cast[i], false, out);
        standing[i] = cast[i];
        changed = true;
      }
    }
    return changed;
  }

  void takeBack(Vote[] standing, Consumer<Swing> out) {
    for (int i = 0; i < standing.length; i++) {
      swing(i, standing[i], true, out);
    }
  }

  private void swing(int table, Vote vote, boolean takesBack, Consumer<Swing> out) {
    if (vote != null && !vote.undone) {
      out.accept(new Swing(tables.get(table).basis, vote, takesBack));
    }
  }

  byte[] encode(Vote[] votes) {
    Wire.Writer out = Wire.Writer.versioned();
    for (int i = 0; i < votes.length; i++) {
      Vote vote = votes[i];
      if (vote != null) {
        Deed.Basis basis = tables.get(i).basis;
        out.fixed(basis.votes(), 4).uvarint(basis.generation())
            .octet((vote.value != null ? HAS_VALUE : 0) | (vote.undone ? UNDONE : 0)).varint(vote.time);
        if (vote.value != null) {
          out.float64(vote.value);
        }
      }
    }
    return out.toBytes();
  }

  /** Reads votes, less those of tables that nothing rests on any more. Null is none. */
  Vote[] decode(byte[] encoded) {
    Vote[] votes = new Vote[tables.size()];
    if (encoded != null) {
      for (Wire.Reader in = new Wire.Reader(encoded); in.more(); ) {
        Deed.Basis basis = new Deed.Basis(0, in.fixed32(), (int) in.uvarint());
        long flags = in.uvarint();
        Vote vote = new Vote(in.varint(), (flags & HAS_VALUE) != 0 ? in.float64() : null, (flags & UNDONE) != 0);
        for (int i = 0; i < votes.length; i++) {
          if (tables.get(i).basis.equals(basis)) {
            votes[i] = vote;
          }
        }
      }
    }
    return votes;
  }
}
