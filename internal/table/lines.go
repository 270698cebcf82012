package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errLongRow = fmt.Errorf("the row is over the limit of %d MiB", maxRowBytes>>20)

// lines yields valid UTF-8 lines, without their ends.
type lines struct {
	name    string
	scanner *bufio.Scanner
	ahead   []string // scanned and not yet handed out
	scanned int
}

func newLines(in io.Reader, name string) *lines {
	s := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	s.Buffer(make([]byte, 64<<10), maxRowBytes+len("\r\n"))
	searched := 0 // so that a long line is searched once, not once a read
	s.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		i := bytes.IndexAny(data[searched:], "\r\n")
		if i < 0 {
			if searched = len(data); !atEOF || len(data) == 0 {
				return 0, nil, nil
			}
			searched = 0
			return len(data), data, nil
		}
		i += searched
		if data[i] == '\r' && i+1 == len(data) && !atEOF {
			searched = i
			return 0, nil, nil
		}
		searched = 0
		if bytes.HasPrefix(data[i:], []byte("\r\n")) {
			return i + 2, data[:i], nil
		}
		return i + 1, data[:i], nil
	})
	return &lines{name: name, scanner: s}
}

// number returns the number of the line that next returned last.
func (l *lines) number() int { return l.scanned - len(l.ahead) }

func (l *lines) next() (string, error) {
	if len(l.ahead) == 0 {
		return l.scan()
	}
	line := l.ahead[0]
	l.ahead = l.ahead[1:]
	return line, nil
}

// peek returns up to n lines, and leaves them to be read.
func (l *lines) peek(n int) ([]string, error) {
	for size := 0; len(l.ahead) < n && size < maxRowBytes; {
		line, err := l.scan()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failed read, not the end
			break
		} else if err != nil {
			return nil, err
		}
		l.ahead = append(l.ahead, line)
		size += len(line)
	}
	return l.ahead, nil
}

func (l *lines) scan() (string, error) {
	ok := l.scanner.Scan()
	// After a failed read the scanner still offers the line that was cut short.
	line, err := l.scanner.Bytes(), l.scanner.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong) || len(line) > maxRowBytes:
		err = errLongRow
	case err != nil:
	case !ok:
		return "", io.EOF
	case !utf8.Valid(line):
		err = errors.New("the text is not valid UTF-8; save the file as UTF-8")
	case bytes.IndexByte(line, 0) >= 0:
		err = errors.New("the text has a NUL byte; remove it, or save the file as UTF-8 text")
	default:
		l.scanned++
		// Files joined with cat have a byte-order mark at each seam.
		return strings.TrimPrefix(string(line), "\ufeff"), nil
	}
	return "", &Error{File: l.name, Line: l.scanned + 1, Err: err}
}
