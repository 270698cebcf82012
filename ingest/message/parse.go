// Package message reads the API's messages from JSON, and turns them into the values
// that package ingest takes. The JSON API and Kafka share it, so they read alike.
package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/bytedance/sonic"

	"github.com/winnowfeed/winnow/pipeline"
)

// The limits that docs/reference/api.md states.
const (
	maxJSONDepth = 16
	maxValues    = 1_000_000 // a decoded value takes many times the two bytes that can spell it
)

// JSON returns the codec for [Parse], and for writing. On some processors and versions of Go it
// is encoding/json, so it has no option whose effect that lacks.
func JSON() sonic.API {
	return sonic.Config{
		CopyString:     true, // or an id kept in a cache pins the whole body
		UseNumber:      true,
		ValidateString: true,
		EscapeHTML:     true,
		SortMapKeys:    true,
	}.Froze()
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", pipeline.ErrInvalid, fmt.Sprintf(format, args...))
}

// Parse returns the object that body holds.
func Parse(codec sonic.API, body []byte) (Object, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF")) // as in a file saved on Windows
	if len(bytes.TrimSpace(body)) == 0 {
		return Object{}, invalid("the body is empty; it must be a JSON object")
	}
	// The decoder would replace bad bytes, and so make different ids the same.
	if !utf8.Valid(body) {
		return Object{}, invalid("malformed JSON: the body is not valid UTF-8")
	}
	if err := checkShape(body); err != nil {
		return Object{}, err
	}
	var tree any
	if codec.Unmarshal(body, &tree) != nil {
		return Object{}, explainSyntax(body)
	}
	if tree == nil { // A field that is null counts as absent, but a body that is null is a caller's mistake.
		return Object{}, invalid("the body must be an object, not null")
	}
	return Value{raw: tree, index: -1, fault: new(error)}.Object(), nil
}

// MostValues returns a quick upper bound on the values that [Parse] would make of body.
func MostValues(body []byte) int {
	return min(maxValues, 1+bytes.Count(body, []byte(","))+bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")))
}

// checkShape bounds the decoder's work before it allocates anything.
func checkShape(body []byte) error {
	depth, values, quoted := 0, 1, false
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c != '\\' {
				break
			}
			// The decoder would replace a lone half, and so make different ids the same.
			if first := escapedRune(body[i:]); utf16.IsSurrogate(first) {
				if utf16.DecodeRune(first, escapedRune(body[i+escapeSize:])) == utf8.RuneError {
					return invalid(`malformed JSON at byte %d: a \u escape is half of a surrogate pair`, i+1)
				}
				i += escapeSize
			}
			i++
		case c == '{' || c == '[':
			values++
			if depth++; depth > maxJSONDepth {
				return invalid("JSON at byte %d is nested over the limit of %d levels", i+1, maxJSONDepth)
			}
		case c == '}' || c == ']':
			depth--
		case c == ',':
			values++
		}
		if values > maxValues {
			return invalid("the body is over the limit of %d JSON values", maxValues)
		}
	}
	return nil
}

const escapeSize = len(`\u0000`)

// escapedRune returns the value of the \u escape that text begins with, or 0 if there is none.
func escapedRune(text []byte) rune {
	if len(text) < escapeSize || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	n, _ := strconv.ParseUint(string(text[2:escapeSize]), 16, 16)
	return rune(n)
}

// explainSyntax asks encoding/json what is wrong, because sonic's errors quote
// the body and differ between architectures.
func explainSyntax(body []byte) error {
	if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		return invalid("malformed JSON at byte %d: %v", err.Offset, err)
	}
	return invalid("malformed JSON: a number is out of range")
}
