package attr

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// List returns the text of a list or a vector that came as an array. [Elements] reads
// it back as the same elements, each as [Text] gives it, less the empty ones.
func List(elements []string) string {
	var kept []string
	for _, element := range elements {
		if element = Text(element); element != "" {
			kept = append(kept, element)
		}
	}
	if len(kept) == 1 {
		if _, isNumber := Float(kept[0]); isNumber {
			return "[" + kept[0] + "]" // alone, it would make the attribute a number
		}
	}
	if text := strings.Join(kept, "|"); !IsGap(text) && slices.Equal(Elements(text), kept) {
		return text
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for i, element := range kept {
		kept[i] = `"` + escape.Replace(element) + `"`
	}
	return "[" + strings.Join(kept, ",") + "]"
}

// Elements splits the text of a list: a|b, or a,b, or an array as JSON, Python or
// NumPy prints it. Only in an array's quotes can an element hold a comma or a bar.
func Elements(text string) []string {
	if elements, ok := quotedElements(strings.TrimSpace(text)); ok {
		return elements
	}
	elements := []string{}
	for field := range strings.FieldsFuncSeq(unbracket(text), separates) {
		if field = strings.Trim(field, " \t\r\n\"'"); field != "" {
			elements = append(elements, field)
		}
	}
	return elements
}

// quotedElements reads an array in which every element is in quotes.
func quotedElements(text string) ([]string, bool) {
	if !strings.HasPrefix(text, "[") || !strings.HasSuffix(text, "]") {
		return nil, false
	}
	elements := []string{}
	for rest := text[1 : len(text)-1]; ; {
		if rest = strings.TrimLeft(rest, ", \t\r\n"); rest == "" {
			return elements, true
		}
		element, after, ok := cutQuoted(rest)
		if !ok {
			return nil, false
		}
		if element = Text(element); element != "" {
			elements = append(elements, element)
		}
		rest = after
	}
}

// cutQuoted reads the string that text begins with, in either kind of quotes.
func cutQuoted(text string) (element, rest string, ok bool) {
	quote := text[0]
	if quote != '"' && quote != '\'' {
		return "", "", false
	}
	// The string is respelt as JSON, whose decoder knows the escapes.
	asJSON := []byte{'"'}
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == quote:
			err := json.Unmarshal(append(asJSON, '"'), &element)
			return element, text[i+1:], err == nil
		case c == '\\' && i+1 < len(text):
			if i++; text[i] != '\'' {
				asJSON = append(asJSON, c)
			}
			asJSON = append(asJSON, text[i])
		case c == '"':
			asJSON = append(asJSON, '\\', c)
		case c < ' ':
			asJSON = fmt.Appendf(asJSON, `\u%04x`, c)
		default:
			asJSON = append(asJSON, c)
		}
	}
	return "", "", false
}

func separates(r rune) bool { return r == '|' || r == ',' }

func unbracket(text string) string { return strings.Trim(strings.TrimSpace(text), "[]") }
