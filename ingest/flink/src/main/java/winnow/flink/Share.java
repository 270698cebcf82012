package winnow.flink;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * What the events of one item add to an entity that is keyed by an attribute. Each value that the item has gets all of
 * it.
 *
 * @param holder whose events they are, if the entity is of pairs, and otherwise null
 * @param rows encoded rows, by the keys of their tiles
 */
public record Share(String entity, Holder holder, Map<Long, byte[]> rows) {
  // The kinds of holder, as they are stored.
  private static final int NOBODY = 0;
  private static final int USER = 1;
  private static final int ESTATE = 2;

  /** A user, or an {@link Estate} that is on its way to an heir. What an estate holds counts for nobody meanwhile. */
  public record Holder(long id, boolean estate) {
    static Holder user(long id) {
      return new Holder(id, false);
    }
  }

  Share heldBy(Holder other) {
    return new Share(entity, other, rows);
  }

  /** Returns the share that takes this one back. */
  Share negated(Plan plan) {
    Map<Long, byte[]> negated = new HashMap<>();
    rows.forEach((tile, row) -> negated.put(tile, new TileRow(plan.entity(entity)).add(row).negate().encode()));
    return new Share(entity, holder, negated);
  }

  /** Returns the gains that give this share to some values of the attribute. */
  List<Tally> givenTo(long[] values, long received) {
    if (holder != null && holder.estate) {
      return List.of();
    }
    return LongStream.of(values)
        .mapToObj(value -> new Tally(entity, holder == null ? value : Ids.pair(holder.id, value), null, received, rows))
        .toList();
  }

  static byte[] encode(List<Share> shares) {
    Wire.Writer out = Wire.Writer.versioned();
    for (Share share : shares) {
      out.text(share.entity);
      if (share.holder == null) {
        out.octet(NOBODY);
      } else {
        out.octet(share.holder.estate ? ESTATE : USER).uvarint(share.holder.id);
      }
      out.uvarint(share.rows.size());
      share.rows.forEach((tile, row) -> out.varint(tile).sized(row));
    }
    return out.toBytes();
  }

  /** Reads shares to the end of a value. */
  static List<Share> decode(Wire.Reader in) {
    List<Share> shares = new ArrayList<>();
    while (in.more()) {
      String entity = in.text();
      long kind = in.uvarint();
      Holder holder = kind == NOBODY ? null : new Holder(in.uvarint(), kind == ESTATE);
      Map<Long, byte[]> rows = new HashMap<>();
      for (long n = in.uvarint(); n > 0; n--) {
        rows.put(in.varint(), in.sized());
      }
      shares.add(new Share(entity, holder, rows));
    }
    return shares;
  }
}
