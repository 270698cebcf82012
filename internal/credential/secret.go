// Package credential reads passwords, tokens and TLS files. No error that it returns
// quotes a secret.
//
// TLS files are read again at each handshake, which costs far less than the handshake
// does, so a renewed certificate needs no restart.
package credential

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const minToken = 16

// CheckToken says why token will not do as a bearer token, or returns nil.
func CheckToken(token string) error {
	if len(token) < minToken {
		return fmt.Errorf("the token is shorter than %d characters; `openssl rand -hex 32` makes a good one", minToken)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token has a space, a line break or a character outside ASCII, so it cannot go in a header")
	}
	return nil
}

// ReadFile is [os.ReadFile] with the path left out of its error, since a common slip
// is to give the secret itself where the name of its file belongs.
func ReadFile(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failed.Err
	}
	return data, err
}

// Mask returns what is printed in place of a secret.
func Mask(text string) string {
	if text == "" {
		return ""
	}
	return "[hidden]"
}
