package winnow.flink;

import com.fasterxml.jackson.core.io.NumberOutput;
import java.math.BigDecimal;
import java.util.regex.Pattern;

/**
 * Sums up the values of an attribute that no config declares, and so gives it a type. Stores keep the ordinals, which
 * are those of Go's attr.Kind, where each is explained.
 */
enum Kind {
  EMPTY, GAPS, BOOLEANS, WHOLES, FLOATS, LONGS, CODES, WORDS, NUMBERS, MIXED;

  private static final Pattern PLAIN = Pattern.compile("-?+(0|[1-9]\\d*+)?+(\\.\\d*+)?+([eE][+-]?+\\d++)?+");
  private static final Pattern DIGITS = Pattern.compile("-?+\\d++");
  private static final double EXACT = 0x1p53;

  /** Returns the kind of one value. */
  static Kind of(String value) {
    String text = Attributes.strip(value);
    if (text.isEmpty()) {
      return EMPTY;
    } else if (Attributes.isGap(text)) {
      return GAPS;
    } else if (Attributes.bool(text) != null) {
      return BOOLEANS;
    }
    Double number = Attributes.number(text);
    if (number == null) {
      return WORDS;
    }
    boolean integer = Attributes.integer(text) != null;
    boolean rounded = DIGITS.matcher(text).matches() && Math.abs(number) >= EXACT && !readsBack(text, number);
    if (!PLAIN.matcher(text).matches() || rounded && !integer) {
      return CODES;
    } else if (rounded) {
      return LONGS;
    }
    return integer ? WHOLES : FLOATS;
  }

  /** Says whether digits are the shortest spelling of number, which is how Go prints it. */
  private static boolean readsBack(String digits, double number) {
    return new BigDecimal(digits).compareTo(new BigDecimal(NumberOutput.toString(number, true))) == 0;
  }

  /** Returns the kind of values that come together. */
  Kind join(Kind other) {
    if (this == FLOATS && other == LONGS || this == LONGS && other == FLOATS) {
      return CODES;
    }
    return compareTo(other) > 0 ? this : other;
  }

  /** Returns the kind of an attribute once it is given more values. What could be read as a number still can. */
  Kind admit(Kind values) {
    Kind joined = join(values);
    boolean label = joined.compareTo(CODES) >= 0;
    return switch (this) {
      case BOOLEANS, CODES -> this;
      case LONGS -> label ? CODES : joined;
      case WHOLES, FLOATS -> label ? MIXED : joined;
      case NUMBERS -> values == LONGS || values == WORDS ? MIXED : joined;
      default -> joined;
    };
  }

  /** Says whether values of the kind read back as numbers. */
  boolean numeric() {
    return this == EMPTY || this == WHOLES || this == FLOATS || this == LONGS || this == NUMBERS;
  }
}
