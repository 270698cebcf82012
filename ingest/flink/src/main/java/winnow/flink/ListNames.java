package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

/** The names under which things are stored among the lists. */
final class ListNames {
  static final String NEWEST = "newest";
  static final String SCHEDULE = "winnow/schedule";
  static final String BY = "#by/";
  static final String SET = "#set/";

  /** Begins the names of the notes that only the job reads. It writes some, and a hand-over leaves the others. */
  static final String NOTES = "#job/";
  static final String LAYOUT = NOTES + "layout";
  static final String HAND_OVER = NOTES + "handover";
  static final String ESTATE = NOTES + "estate/";

  private ListNames() {}

  static String recent(String user) {
    return "recent/" + user;
  }

  static String similar(long item) {
    return "similar/" + Long.toUnsignedString(item);
  }

  /** Returns the name of the shard of a top list that an item belongs in. */
  static String shard(Plan.Top top, long item) {
    int shard = Ranking.shard(item);
    return top.name() + (shard < 10 ? "/0" : "/") + shard;
  }

  static String by(long number, long value) {
    return BY + number + "/" + Long.toUnsignedString(value);
  }

  static String catalogue(long part) {
    return "top/catalogue/" + part;
  }

  static String set(String owner, String kind) {
    return SET + owner.getBytes(UTF_8).length + ":" + owner + "/" + kind;
  }

  static String itemNote(long item) {
    return NOTES + "item/" + Long.toUnsignedString(item);
  }

  /** A note is named by a hash, since the ledger keeps no more than that of a user who was deleted. */
  static String userNote(String hash) {
    return NOTES + "user/" + hash;
  }

  static String shares(long item, int part) {
    return NOTES + "shares/" + Long.toUnsignedString(item) + "/" + part;
  }

  static String formerValues(long item) {
    return NOTES + "values/" + Long.toUnsignedString(item);
  }
}
