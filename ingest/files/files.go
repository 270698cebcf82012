// Package files reads events, items and users from CSV and its relatives, JSON
// Lines and Parquet, plain or compressed with gzip or zstd.
//
// [Events], [Items] and [Users] each read one file, as a [Config] says. [Load]
// reads and checks the three together, with any sets and lists, and
// [Dataset.Import] stores them. [Export] writes a store back to such files.
//
// A row is either read as it was meant or refused with its file, line and
// column: nothing is guessed or skipped. The readers stream, stop at the first
// error, and can be ranged over once, by one goroutine. [Sort] reads a whole
// file in bounded memory, so that a bad row is found before anything is stored.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Config says how to read a file.
type Config struct {
	// Name is what errors call the file.
	Name    string
	Columns Columns
	// Header names the columns, in order, of a file that has no header. A column
	// whose name is empty is ignored.
	Header []string
	// Separator is what stands between cells. If it is empty, it is found.
	Separator string
	// Action is the action of events that have none of their own.
	Action string
	// EarlyTimes accepts events dated up to the start of 1970. Without it they are
	// refused, since such a time mostly stands in for a missing one.
	EarlyTimes bool
	// Numbers, Integers and Labels name attributes of items or users. Numbers
	// and integers are checked, and rewritten in Go's syntax. An attribute
	// named here is spelled as it is here; any other is in lower case.
	Numbers, Integers, Labels []string

	timed bool // each item or user has the time at which it was written
}

// Columns name the column that holds each field, in any letter case. An empty
// name means the field's own, such as "user". The columns of events may instead
// all be positions, from "1", and then a text file has no header.
type Columns struct {
	User, Item, Action, Time, Value string
	// ID is the column of the event's id.
	ID string
	// Published is the column of the time at which an item came out.
	Published string
	// Expires is the column of the time at which feeds stop serving an item.
	Expires string
}

// byPosition reports whether the columns of events are given by position. Every event
// has a time, so its column speaks for all.
func (c Columns) byPosition() bool { return table.Position(c.Time) > 0 }

// ParseColumns reads a mapping such as "user=userId,item=movieId".
func ParseColumns(text string) (Columns, error) {
	var c Columns
	fields := map[string]*string{
		"user": &c.User, "item": &c.Item, "action": &c.Action, "time": &c.Time,
		"value": &c.Value, "id": &c.ID, "published": &c.Published, "expires": &c.Expires,
	}
	for pair := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, column, _ := strings.Cut(pair, "=")
		name, column = table.Key(name), strings.TrimSpace(column)
		switch field := fields[name]; {
		case column == "":
			return Columns{}, fmt.Errorf("columns: %q is not FIELD=COLUMN, such as user=userId", pair)
		case field == nil:
			return Columns{}, fmt.Errorf("columns: unknown field %q; the fields are user, item, action, time, value, id, published and expires", name)
		case *field != "":
			return Columns{}, fmt.Errorf("columns: %s is given twice", name)
		default:
			*field = column
		}
	}
	return c, nil
}

// A field is a part of an event, item or user, and the column that holds it.
type field struct {
	*table.Column
	role     string
	names    []string // the columns that may hold it, best first
	flag     string   // the flag that names another column for it, if there is one
	required bool
	mapped   bool // the user named the column, so the file must have it somewhere
	seen     bool
	last     string // what keep returned last
}

func newField(role, mapping string, required bool) *field {
	return &field{role: role, names: []string{cmp.Or(mapping, role)}, flag: "--columns", required: required, mapped: mapping != ""}
}

// bind picks the first of the field's columns that the file has.
func (f *field) bind(t *table.Reader) error {
	for _, name := range f.names {
		c, err := t.Column(name)
		if err != nil {
			return err
		}
		if f.Column == nil || c.Present() {
			f.Column = c
		}
		if c.Present() {
			break
		}
	}
	return nil
}

// check fails if the field must be in the current row, or header, and is not.
func (f *field) check(t *table.Reader) error {
	if f.Present() {
		f.seen = true
		return nil
	}
	if !f.required && (!f.mapped || !t.HasHeader()) {
		return nil
	}
	if f.flag == "" {
		return f.Require()
	}
	hint := ""
	if f.role == "action" {
		hint = ", or give all events one action with --action NAME"
	}
	return fmt.Errorf("%w; name the right one with %s %s=COLUMN%s", f.Require(), f.flag, f.role, hint)
}

func (f *field) id() (string, error) {
	id, err := f.ID()
	if err != nil || id == "" && !f.required {
		return "", err
	}
	if err := pipeline.CheckID(id); err != nil {
		return "", f.Errorf("%s %w", f.role, err)
	}
	return f.keep(id), nil
}

// keep copies text, which shares the memory of its line. Neighbouring rows often
// have the same user or action, and then share one copy.
func (f *field) keep(text string) string {
	if text != f.last {
		f.last = strings.Clone(text)
	}
	return f.last
}

// A source is a file and the fields that are read from it.
type source struct {
	in         io.Reader
	config     Config
	kind       string // "events", "items" or "users", as in the command's flags; empty if it must have a header
	fields     []*field
	byPosition bool
}

// withHint adds, to an error that may come of a missing header, how to do without one.
func (s source) withHint(err error) error {
	how := fmt.Sprintf("name its columns in order with --%s-header NAME,NAME", s.kind)
	if s.kind == "events" {
		how = "give its columns by position, as in --columns user=1,item=2,value=3,time=4, or " + how
	}
	switch {
	case s.kind == "":
		return err
	case errors.Is(err, table.ErrNoHeader):
		return fmt.Errorf("%w; %s", err, how)
	case errors.Is(err, table.ErrNoColumn) && s.kind != "events" && s.config.Columns.byPosition():
		return fmt.Errorf("%w, and name the columns of the events with --events-header in place of positions", err)
	case errors.Is(err, table.ErrNoColumn) && !s.byPosition && s.config.Header == nil:
		return fmt.Errorf("%w. If the file has no header, %s", err, how)
	}
	return err
}

var errStopped = errors.New("the caller stopped ranging")

// rows yields what read makes of each row. The fields are bound before it runs.
func rows[T any](s source, read func(*table.Reader) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		err := s.scan(func(t *table.Reader) error {
			v, err := read(t)
			if err == nil && !yield(v, nil) {
				return errStopped
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopped) {
			var zero T
			yield(zero, err)
		}
	}
}

func (s source) scan(row func(*table.Reader) error) error {
	fields, name := s.fields, s.config.Name
	opts := table.Options{Name: name, Separator: s.config.Separator, Header: s.config.Header, ByPosition: s.byPosition}
	for _, f := range fields {
		opts.Expect = append(opts.Expect, f.names...)
	}
	t, err := table.NewReader(s.in, opts)
	if err != nil {
		return s.withHint(err)
	}
	defer t.Close()
	// JSON Lines has no header, so its first row stands in for one.
	if !t.HasHeader() && !t.Next() {
		return t.Err()
	}
	for _, f := range fields {
		if err := f.bind(t); err != nil {
			return err
		}
		if err := f.check(t); err != nil {
			return s.withHint(err)
		}
	}
	for more := !t.HasHeader() || t.Next(); more; more = t.Next() {
		for _, f := range fields {
			if err := f.check(t); err != nil {
				return err
			}
		}
		if err := row(t); err != nil {
			return err
		}
	}
	if err := t.Err(); err != nil {
		return err
	}
	if i := slices.IndexFunc(fields, func(f *field) bool { return f.mapped && !f.seen }); i >= 0 {
		return &table.Error{File: name, Err: fmt.Errorf("%w %s in any row; name the right one with %s %s=COLUMN",
			table.ErrNoColumn, table.Quote(fields[i].Name()), fields[i].flag, fields[i].role)}
	}
	return nil
}
