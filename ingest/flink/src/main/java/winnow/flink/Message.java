package winnow.flink;

import java.util.List;
import java.util.Map;

/** What a record of the topic holds. Times are Unix milliseconds. */
public sealed interface Message {
  /** An event with its final time and its action folded. The marker stands for its identity; the value may be null. */
  record Event(String marker, String user, String item, String action, Double value, long time, long received)
      implements Message {}

  /**
   * Attributes to merge into those of an item or a user, where an empty value removes one; or the deletion of an item.
   * Its times of publication and expiry may be null.
   */
  record Edit(
      String entity, String id, Map<String, String> attributes, Long published, Long expires, boolean deletes,
      long received) implements Message {}

  /** A request to merge a user into an heir, or to delete them if that is empty. */
  record Removal(String user, String heir, long received, DeadLetter ifSetsTooLarge) implements Message {}

  /** Members to add to a set and to remove from it. The owner is empty for a set that has none. */
  record SetEdit(String owner, String kind, long[] add, long[] remove, DeadLetter ifTooLarge) implements Message {}

  /**
   * The job's own notice to an heir, that the store has an {@link Estate} from a merge that was asked at a time.
   *
   * @param heir the hash of the heir's id
   * @param heirId is null in the notices that follow the merge's own, since the merged user keeps only the hash
   */
  record Bequest(String heir, String heirId, String estate, long time) implements Message {}

  /** A record that cannot be read, as it goes to the dead-letter topic. Its key and value may be null. */
  record DeadLetter(byte[] key, byte[] value, List<Label> headers) implements Message {}

  /** A header of a dead letter. */
  record Label(String key, byte[] value) {}
}
