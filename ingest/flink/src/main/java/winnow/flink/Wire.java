package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** The encodings that stored values are made of: Go's varints, little-endian words, and texts after their length. */
final class Wire {
  /** The first byte of every value. */
  static final int VERSION = 1;

  private Wire() {}

  /** Builds a value. */
  static final class Writer {
    private byte[] bytes = new byte[64];
    private int size;

    static Writer versioned() {
      return new Writer().octet(VERSION);
    }

    Writer octet(long value) {
      if (size == bytes.length) {
        bytes = Arrays.copyOf(bytes, 2 * size);
      }
      bytes[size++] = (byte) value;
      return this;
    }

    Writer raw(byte[] more) {
      if (size + more.length > bytes.length) {
        bytes = Arrays.copyOf(bytes, 2 * (size + more.length));
      }
      System.arraycopy(more, 0, bytes, size, more.length);
      size += more.length;
      return this;
    }

    Writer fixed(long value, int width) {
      for (int i = 0; i < width; i++) {
        octet(value >>> 8 * i);
      }
      return this;
    }

    Writer float64(double value) {
      return fixed(Double.doubleToRawLongBits(value), 8);
    }

    Writer uvarint(long value) {
      long rest = value;
      for (; rest >>> 7 != 0; rest >>>= 7) {
        octet(rest | 0x80);
      }
      return octet(rest);
    }

    Writer varint(long value) {
      return uvarint(value << 1 ^ value >> 63);
    }

    Writer sized(byte[] value) {
      return uvarint(value.length).raw(value);
    }

    Writer text(String value) {
      return sized(value.getBytes(UTF_8));
    }

    /** Writes the score of a list's entry. Most are small counts, which take a byte. */
    Writer score(double value) {
      boolean count = value >= 0 && value < 0x1p53 && value == Math.rint(value);
      return count ? uvarint((long) value + 1) : octet(0).float64(value);
    }

    int size() {
      return size;
    }

    byte[] toBytes() {
      return Arrays.copyOf(bytes, size);
    }
  }

  /** Takes a value apart. One that is cut short throws, so damage is never read as a smaller total. */
  static final class Reader {
    private final ByteBuffer buffer;

    Reader(byte[] value) {
      buffer = ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN);
      if (buffer.get() != VERSION) {
        throw new IllegalStateException("a stored value has the format version " + value[0] + ", not " + VERSION);
      }
    }

    boolean more() {
      return buffer.hasRemaining();
    }

    long fixed64() {
      return buffer.getLong();
    }

    int fixed32() {
      return buffer.getInt();
    }

    double score() {
      long count = uvarint();
      return count > 0 ? count - 1 : float64();
    }

    byte[] sized() {
      return take(Math.toIntExact(uvarint()));
    }

    double float64() {
      return buffer.getDouble();
    }

    long uvarint() {
      long value = 0;
      for (int shift = 0; ; shift += 7) {
        byte b = buffer.get();
        value |= (b & 0x7FL) << shift;
        if (b >= 0) {
          return value;
        }
      }
    }

    long varint() {
      long zigzag = uvarint();
      return zigzag >>> 1 ^ -(zigzag & 1);
    }

    String text() {
      return new String(sized(), UTF_8);
    }

    byte[] rest() {
      return take(buffer.remaining());
    }

    private byte[] take(int length) {
      byte[] part = new byte[length];
      buffer.get(part);
      return part;
    }
  }
}
