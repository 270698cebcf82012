package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/winnowfeed/winnow/internal/credential"
)

// A Secret is a value that a file may only refer to, as ${NAME}. It holds the
// reference alone, so printing it gives nothing away.
type Secret struct {
	at Node
	// given returns the value of a secret that a program supplied. It is a function so
	// that printing a struct around the Secret cannot show the value.
	given func() string
}

// SecretOf returns a Secret with the given value. The empty text gives no secret.
func SecretOf(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{given: func() string { return text }}
}

// Exists reports whether the secret was given.
func (s Secret) Exists() bool { return s.at.Exists() || s.given != nil }

// Read returns the variable's value or, if path is not empty, the line in that file.
// With neither it returns "".
func (s Secret) Read(path string) (string, error) {
	switch {
	case s.Exists() && path != "":
		return "", s.at.Errorf("the secret is given both as a variable and as a file")
	case s.given != nil:
		return s.given(), nil
	case s.Exists():
		return s.at.expand()
	case path == "":
		return "", nil
	}
	text, err := credential.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("the secret's file: %w", err)
	}
	return strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n"), nil
}

func (n Node) secret(key string) (Secret, error) {
	if text := n.node.Value; text == "" || variable.FindString(text) != text {
		return Secret{}, n.Errorf("%w", errWritten(key))
	}
	return Secret{at: n}, nil
}

func errWritten(key string) error {
	return errors.New(key + `: a secret cannot be written here; write "${NAME}" to take it from that environment variable, or name a file with ` + key + "_file")
}

// A secret that begins like an alias or a tag is quoted by the parser's own errors.
var unparsedSecret = regexp.MustCompile(`(?m)^[^#\n]*?(\w*(?:password|token)): +[*!]`)

// secretToBlame returns the error for such a secret, if text has one.
func secretToBlame(file string, text []byte) error {
	m := unparsedSecret.FindSubmatchIndex(text)
	if m == nil {
		return nil
	}
	return &placedError{file, 1 + bytes.Count(text[:m[0]], []byte("\n")), errWritten(string(text[m[2]:m[3]]))}
}

// quote is for text that was not understood. It stops where a secret could begin, as
// in a URL or in password:text with its space missing.
func quote(text string) string {
	if i := strings.IndexAny(text, ":=@"); i >= 0 && i < len(text)-1 {
		text = text[:i+1] + "..."
	}
	return strconv.Quote(text)
}
