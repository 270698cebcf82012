package winnow.flink;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The text of a list attribute, as Go's attr.List writes it and attr.Elements reads it. */
final class Lists {
  private static final JsonFactory QUOTED = JsonFactory.builder()
      .enable(JsonReadFeature.ALLOW_SINGLE_QUOTES, JsonReadFeature.ALLOW_UNESCAPED_CONTROL_CHARS).build();

  private Lists() {}

  /** Returns the text of a list or a vector that came as an array. */
  static String text(List<String> elements) {
    List<String> kept = elements.stream().map(Attributes::text).filter(element -> !element.isEmpty()).toList();
    if (kept.size() == 1 && Attributes.number(kept.get(0)) != null) {
      return "[" + kept.get(0) + "]"; // alone, it would make the attribute a number
    }
    String text = String.join("|", kept);
    if (!Attributes.isGap(text) && elements(text).equals(kept)) {
      return text;
    }
    return kept.stream().map(element -> '"' + element.replace("\\", "\\\\").replace("\"", "\\\"") + '"')
        .collect(Collectors.joining(",", "[", "]"));
  }

  /** Splits the text of a list: a|b, or a,b, or an array as JSON, Python or NumPy prints it. */
  static List<String> elements(String text) {
    List<String> quoted = quoted(Attributes.strip(text));
    if (quoted != null) {
      return quoted;
    }
    return Stream.of(Attributes.unbracket(text).split("[|,]"))
        .map(element -> Attributes.trim(element, c -> " \t\r\n\"'".indexOf(c) >= 0))
        .filter(element -> !element.isEmpty()).toList();
  }

  /** Reads an array in which every element is in quotes, or returns null. */
  private static List<String> quoted(String text) {
    if (!text.startsWith("[") || !text.endsWith("]")) {
      return null;
    }
    List<String> elements = new ArrayList<>();
    int last = text.length() - 1;
    int at = 1;
    while (at < last) {
      char quote = text.charAt(at);
      if (", \t\r\n".indexOf(quote) >= 0) {
        at++;
        continue;
      }
      int end = at + 1;
      while (end < last && text.charAt(end) != quote) {
        end += text.charAt(end) == '\\' ? 2 : 1;
      }
      String element = end < last && (quote == '"' || quote == '\'') ? unquote(text.substring(at, end + 1)) : null;
      if (element == null) {
        return null;
      }
      elements.add(Attributes.text(element));
      at = end + 1;
    }
    elements.removeIf(String::isEmpty);
    return elements;
  }

  /** Returns null for a string with an unknown escape. */
  private static String unquote(String literal) {
    try (JsonParser in = QUOTED.createParser(literal)) {
      in.nextToken();
      return in.getText();
    } catch (IOException e) {
      return null;
    }
  }
}
