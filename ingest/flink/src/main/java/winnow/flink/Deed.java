package winnow.flink;

/**
 * What the counters take: an event, or a vote that begins to count or stops.
 *
 * @param user is null for one who has been removed, whose own counters then take nothing
 * @param name the text of a hashed item, or null
 * @param action is null for a vote
 * @param value may be null
 * @param takesBack is true for a vote that stops
 */
public record Deed(
    Long user, long item, String name, String action, Double value, long time, long received, Basis basis,
    boolean takesBack) {

  /** For an event, its scope and two zeros. For a vote, 0, then the {@link Plan.Filter#votes} and their generation. */
  public record Basis(int scope, int votes, int generation) {
    static Basis of(int scope) {
      return new Basis(scope, 0, 0);
    }
  }

  static Deed of(Message.Event event, Long user, int scope) {
    long item = Ids.of(event.item());
    return new Deed(user, item, Ids.hashed(item) ? event.item() : null, event.action(), event.value(), event.time(),
        event.received(), Basis.of(scope), false);
  }

  boolean isEvent() {
    return basis.votes == 0;
  }

  boolean countsFor(Plan.Filter filter) {
    return filter.votes() == basis.votes && filter.allowsValue(value) && (!isEvent() || filter.hasAction(action));
  }
}
