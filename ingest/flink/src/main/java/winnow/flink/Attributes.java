package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigInteger;
import java.text.Normalizer;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.IntPredicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The stored form of attributes, which is text, and the rules that give that text a type. */
final class Attributes {
  /** Orders names by their bytes, as Go does. */
  static final Comparator<String> NAME_ORDER =
      Comparator.comparing(name -> name.getBytes(UTF_8), Arrays::compareUnsigned);

  private static final Set<String> GAPS =
      Set.of("", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "\\N", "NaN", "nan", "NaT", "None");
  private static final String SPACE = "\\p{IsWhite_Space}";
  private static final Pattern WHITE = Pattern.compile(SPACE);
  private static final Pattern DECIMAL =
      Pattern.compile("[+-]?+(\\d++(_\\d++)*+\\.?+|\\.(?=\\d))(\\d++(_\\d++)*+)?+([eE][+-]?+\\d++(_\\d++)*+)?+");
  private static final Pattern HEX =
      Pattern.compile("(?i)[+-]?+0x(?=\\.?[0-9a-f])[0-9a-f]*+\\.?+[0-9a-f]*+p[+-]?+\\d++");
  private static final Pattern INTEGER = Pattern.compile("[+-]?+0*\\d{1,19}");
  private static final Pattern COMPONENTS = Pattern.compile("[|," + SPACE + "]");

  private Attributes() {}

  /** Returns the row that holds the values that are not empty. */
  static byte[] encode(Map<String, String> values) {
    Wire.Writer out = Wire.Writer.versioned();
    values.keySet().stream()
        .filter(name -> !values.get(name).isEmpty())
        .sorted(NAME_ORDER)
        .forEach(name -> out.text(name).text(values.get(name)));
    return out.toBytes();
  }

  /** Reads a row; null is an absent one. */
  static Map<String, String> decode(byte[] row) {
    Map<String, String> values = new HashMap<>();
    if (row != null) {
      for (Wire.Reader in = new Wire.Reader(row); in.more(); ) {
        values.put(in.text(), in.text());
      }
    }
    return values;
  }

  /** Returns a value as it is stored: trimmed, and with accents composed. */
  static String text(String value) {
    return Normalizer.normalize(strip(value), Normalizer.Form.NFC);
  }

  /** Says whether text is how R, pandas, SQL or a spreadsheet writes no value. */
  static boolean isGap(String text) {
    return GAPS.contains(strip(text));
  }

  /** Reads a boolean as JSON, Python or a spreadsheet spells it, or returns null. */
  static Boolean bool(String text) {
    return switch (strip(text)) {
      case "true", "True", "TRUE" -> true;
      case "false", "False", "FALSE" -> false;
      default -> null;
    };
  }

  static boolean fits(String type, String text) {
    return switch (type) {
      case "float" -> number(text) != null;
      case "int" -> integer(text) != null;
      case "vector" -> COMPONENTS.splitAsStream(unbracket(text)).filter(part -> !part.isEmpty())
          .map(Attributes::number).allMatch(n -> n != null && Math.abs(n) <= Float.MAX_VALUE);
      default -> true;
    };
  }

  /** Returns the distinct ids that a label, an int or a list stands for as an entity. A missing value has none. */
  static long[] keys(String type, String text) {
    if (text == null || text.isEmpty()) {
      return new long[0];
    }
    Stream<String> names = switch (type) {
      case "int" -> Stream.ofNullable(integer(text)).filter(n -> n != Long.MIN_VALUE).map(String::valueOf);
      case "list" -> Lists.elements(text).stream();
      default -> Stream.of(text);
    };
    return names.mapToLong(Ids::of).distinct().toArray();
  }

  /** Reads a finite number as Go spells it, or returns null. A boolean is 1 or 0. */
  static Double number(String text) {
    Boolean flag = bool(text);
    if (flag != null) {
      return flag ? 1.0 : 0.0;
    }
    String bare = strip(text);
    if (!DECIMAL.matcher(bare).matches() && !HEX.matcher(bare).matches()) {
      return null;
    }
    double value = Double.parseDouble(bare.replace("_", ""));
    return Double.isFinite(value) ? value : null;
  }

  /** Also reads "1995.0", as data frames write a column that has gaps. */
  static Long integer(String text) {
    String bare = strip(text);
    if (INTEGER.matcher(bare).matches() && new BigInteger(bare).bitLength() < 64) {
      return Long.valueOf(bare);
    }
    Double value = number(text);
    return value != null && value == Math.rint(value) && Math.abs(value) < 0x1p53 ? value.longValue() : null;
  }

  static String unbracket(String text) {
    return trim(strip(text), c -> c == '[' || c == ']');
  }

  static String strip(String text) {
    return trim(text, c -> WHITE.matcher(Character.toString(c)).matches());
  }

  static String trim(String text, IntPredicate unwanted) {
    int from = 0;
    int to = text.length();
    while (from < to && unwanted.test(text.charAt(from))) {
      from++;
    }
    while (from < to && unwanted.test(text.charAt(to - 1))) {
      to--;
    }
    return text.substring(from, to);
  }
}
