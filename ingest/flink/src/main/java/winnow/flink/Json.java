package winnow.flink;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;

/** The stored form of the job's own records that are seldom written: the version byte, and then JSON. */
final class Json {
  static final ObjectMapper MAPPER = new ObjectMapper();

  private Json() {}

  static byte[] encode(Object value) throws IOException {
    return Wire.Writer.versioned().raw(MAPPER.writeValueAsBytes(value)).toBytes();
  }

  /** Returns null for a value that is absent. */
  static <T> T decode(byte[] stored, Class<T> type) throws IOException {
    return stored == null ? null : MAPPER.readValue(new Wire.Reader(stored).rest(), type);
  }
}
