package winnow.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.time.DateTimeException;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads a record by the rules of the JSON API, passing over fields that it does not know. */
final class JsonFields {
  private static final JsonFactory JSON = JsonFactory.builder()
      .disable(JsonFactory.Feature.CANONICALIZE_FIELD_NAMES) // senders choose the names of attributes
      .streamReadConstraints(StreamReadConstraints.builder().maxNestingDepth(16).maxNumberLength(1 << 20).build())
      .build();
  private static final Pattern EPOCH = Pattern.compile("([1-9]\\d{8,9})(\\d{3})?(?:\\.(\\d+))?");
  private static final Pattern DATE = Pattern.compile(
      "(?i)(\\d{4})-(\\d\\d)-(\\d\\d)[T ](\\d\\d?):(\\d\\d):(\\d\\d)(?:[.,](\\d+))?"
          + "(?:Z|([+-])([01]\\d|2[0-4]):([0-5]\\d|60))?");

  private JsonFields() {}

  static Fields parse(Fields.Shape shape, byte[] value) throws Unreadable {
    Fields fields = new Fields();
    try (JsonParser in = JSON.createParser(decode(value))) {
      if (in.nextToken() != JsonToken.START_OBJECT) {
        throw new Unreadable("the record must be a JSON object");
      }
      for (String name = in.nextFieldName(); name != null; name = in.nextFieldName()) {
        if (in.nextToken() != JsonToken.VALUE_NULL) {
          field(in, shape, name, fields);
        }
      }
      if (in.nextToken() != null) {
        throw new Unreadable("malformed JSON: there is more after the object");
      }
    } catch (IOException e) {
      throw new Unreadable("malformed JSON: " + (e instanceof JacksonException j ? j.getOriginalMessage() : e));
    }
    return fields;
  }

  /** Refuses bad bytes, since replacing them would make different ids the same. */
  private static String decode(byte[] value) throws Unreadable {
    try {
      String text = UTF_8.newDecoder().decode(ByteBuffer.wrap(value)).toString();
      return text.startsWith("\uFEFF") ? text.substring(1) : text;
    } catch (CharacterCodingException e) {
      throw new Unreadable("malformed JSON: the record is not valid UTF-8");
    }
  }

  private static void field(JsonParser in, Fields.Shape shape, String name, Fields to) throws IOException, Unreadable {
    if (shape == Fields.Shape.MERGE) {
      switch (name) {
        case "from" -> to.user = id(in, name);
        case "into" -> to.into = id(in, name);
        default -> in.skipChildren();
      }
    } else if (shape == Fields.Shape.SET) {
      switch (name) {
        case "name" -> to.id = text(in, name, "a string", false);
        case "add" -> ids(in, name, to.add);
        case "remove" -> ids(in, name, to.remove);
        default -> in.skipChildren();
      }
    } else if (name.equals("id")) {
      to.id = id(in, name);
    } else if (shape == Fields.Shape.EVENT) {
      switch (name) {
        case "user" -> to.user = id(in, name);
        case "item" -> to.item = id(in, name);
        case "action" -> to.action = text(in, name, "a string", false);
        case "time" -> time(in, name, to);
        case "value" -> to.value = number(in, name);
        default -> in.skipChildren();
      }
    } else if (name.equals("attributes")) {
      attributes(in, to);
    } else if ((name.equals("published") || name.equals("expires")) && shape == Fields.Shape.ITEM) {
      time(in, name, to);
    } else {
      in.skipChildren();
    }
  }

  private static String id(JsonParser in, String name) throws IOException, Unreadable {
    return text(in, name, "a string or an integer", in.hasToken(JsonToken.VALUE_NUMBER_INT));
  }

  private static void ids(JsonParser in, String name, List<String> to) throws IOException, Unreadable {
    if (!in.isExpectedStartArrayToken()) {
      throw new Unreadable(name + " must be an array");
    }
    while (in.nextToken() != JsonToken.END_ARRAY) {
      to.add(id(in, "a member of " + name));
    }
  }

  /** Returns a string or, if it fits too, the exact text of another token. */
  private static String text(JsonParser in, String name, String want, boolean fits) throws IOException, Unreadable {
    if (!fits && !in.hasToken(JsonToken.VALUE_STRING)) {
      throw new Unreadable(name + " must be " + want);
    }
    return whole(in.getText());
  }

  private static String whole(String text) throws Unreadable {
    if (text.codePoints().anyMatch(c -> Character.getType(c) == Character.SURROGATE)) {
      throw new Unreadable("malformed JSON: an escape is half of a surrogate pair");
    }
    return text;
  }

  private static double number(JsonParser in, String name) throws IOException, Unreadable {
    if (!in.currentToken().isNumeric()) {
      throw new Unreadable(name + " must be a number");
    }
    return Double.parseDouble(in.getText());
  }

  private static void attributes(JsonParser in, Fields to) throws IOException, Unreadable {
    if (!in.isExpectedStartObjectToken()) {
      throw new Unreadable("attributes must be an object");
    }
    for (String name = in.nextFieldName(); name != null; name = in.nextFieldName()) {
      JsonToken token = in.nextToken();
      if (token == JsonToken.START_ARRAY) {
        List<String> elements = new ArrayList<>();
        while (in.nextToken() != JsonToken.END_ARRAY) {
          elements.add(in.hasToken(JsonToken.VALUE_NULL) ? "" : scalar(in, name));
        }
        to.attributes.put(whole(name), Lists.text(elements));
      } else if (token != JsonToken.VALUE_NULL) {
        to.attributes.put(whole(name), scalar(in, name));
      }
    }
  }

  private static String scalar(JsonParser in, String name) throws IOException, Unreadable {
    return text(in, "attributes." + name, "a string, a number or a boolean", in.currentToken().isScalarValue());
  }

  private static void time(JsonParser in, String name, Fields to) throws IOException, Unreadable {
    String text = text(in, name, "a string or a number", in.currentToken().isNumeric());
    Matcher m = EPOCH.matcher(text);
    if (m.matches()) {
      to.setTime(name, Long.parseLong(m.group(1)), nanos(digits(m, 2) + digits(m, 3)));
      return;
    }
    m = DATE.matcher(text);
    if (!m.matches()) {
      throw new Unreadable(name + " is not a time: use RFC 3339, epoch seconds or milliseconds: " + text);
    }
    try {
      long seconds = LocalDateTime.of(part(m, 1), part(m, 2), part(m, 3), part(m, 4), part(m, 5), part(m, 6))
          .toEpochSecond(ZoneOffset.UTC);
      long offset = (part(m, 9) * 60L + part(m, 10)) * ("-".equals(m.group(8)) ? -60 : 60);
      to.setTime(name, seconds - offset, nanos(digits(m, 7)));
    } catch (DateTimeException e) {
      throw new Unreadable(name + " is not a time: " + e.getMessage());
    }
  }

  private static String digits(Matcher m, int group) {
    return Objects.requireNonNullElse(m.group(group), "");
  }

  private static int part(Matcher m, int group) {
    return Integer.parseInt("0" + digits(m, group));
  }

  private static long nanos(String fraction) {
    return Long.parseLong((fraction + "000000000").substring(0, 9));
  }
}
