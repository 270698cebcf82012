package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.regex.Pattern;
import net.openhft.hashing.LongHashFunction;

/** Turns text into the unsigned 64-bit ids that key rows. */
final class Ids {
  private static final long HASHED = Long.MIN_VALUE;
  private static final Pattern CANONICAL = Pattern.compile("0|[1-9][0-9]{0,18}");
  private static final String LARGEST = Long.toString(Long.MAX_VALUE);

  private Ids() {}

  /** Returns a canonical decimal below 2^63 as itself, and any other text as its hash with the top bit set. */
  static long of(String text) {
    if (CANONICAL.matcher(text).matches() && (text.length() < LARGEST.length() || text.compareTo(LARGEST) <= 0)) {
      return Long.parseLong(text);
    }
    return hash(text.getBytes(UTF_8)) | HASHED;
  }

  static long pair(long user, long other) {
    return hash(new Wire.Writer().fixed(user, 8).fixed(other, 8).toBytes()) | HASHED;
  }

  static boolean hashed(long id) {
    return (id & HASHED) != 0;
  }

  /** Returns the xxHash64 of some bytes. */
  static long hash(byte[] bytes) {
    return LongHashFunction.xx().hashBytes(bytes);
  }

  /** Returns the hash by which the job's state knows a user, so that it need not keep the id of one who is removed. */
  static String userHash(String user) {
    return digest(user.getBytes(UTF_8));
  }

  /** Returns the first 16 bytes of a SHA-256, in hex. */
  static String digest(byte[] bytes) {
    try {
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes), 0, 16);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }
}
