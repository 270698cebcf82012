package winnow.flink;

import org.apache.flink.util.Collector;

/** A deed as it counts for one id of one entity. */
public record Hit(String entity, long id, Deed deed) {
  /** Emits the hits for the entities that the deed itself names. */
  static void direct(Plan plan, Deed deed, Collector<Hit> out) {
    for (Plan.Entity entity : plan.entities()) {
      if (entity.byAttribute()) {
        continue;
      }
      if (!entity.personal()) {
        out.collect(new Hit(entity.name(), deed.item(), deed));
      } else if (deed.user() != null) {
        out.collect(new Hit(entity.name(), entity.paired() ? Ids.pair(deed.user(), deed.item()) : deed.user(), deed));
      }
    }
  }
}
