package files

import (
	"cmp"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
)

// Items yields the items of r. The id is in the column mapped to item, or else
// in "item" or "id". The columns published and expires are optional, and every other named
// column is an attribute. Missing attributes are left out.
func Items(r io.Reader, config Config) iter.Seq2[ingest.Item, error] {
	return convert(entries(r, featureclient.Item, config, featureclient.Schema{}, nil), entry.item)
}

// Users yields the users of r. The id is in the column mapped to user, or else
// in "user" or "id". Every other named column is an attribute. Missing
// attributes are left out.
func Users(r io.Reader, config Config) iter.Seq2[ingest.User, error] {
	return convert(entries(r, featureclient.User, config, featureclient.Schema{}, nil), entry.user)
}

// An entry is a row of a file of items or users.
type entry struct {
	ingest.Item
	families map[string]map[string]any // values by family, then by feature
	written  time.Time                 // only in a file of updates
}

func (e entry) item() ingest.Item { return e.Item }
func (e entry) user() ingest.User { return ingest.User{ID: e.ID, Attributes: e.Attributes} }

func convert[T any](all iter.Seq2[entry, error], to func(entry) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for e, err := range all {
			if !yield(to(e), err) {
				return
			}
		}
	}
}

// entries yields the items or users of r. It passes each id to observe, if that is not nil.
func entries(r io.Reader, entity string, config Config, schema featureclient.Schema, observe func(t *table.Reader, id string)) iter.Seq2[entry, error] {
	if config.Columns.byPosition() {
		// Positions are in the file of events, and mean nothing here.
		config.Columns.User, config.Columns.Item = "", ""
	}
	id := idField(entity, config.Columns.User)
	published := newField("published", config.Columns.Published, false)
	expires := newField("expires", config.Columns.Expires, false)
	fields := []*field{id}
	if entity == featureclient.Item {
		id = idField(entity, config.Columns.Item)
		fields = []*field{id, published, expires}
	}
	written, kind := fixedField("time"), entity+"s"
	if config.timed {
		fields, kind = append(fields, written), ""
	}
	attrs := &attributes{fields: fields, declared: declare(entity, config, schema), known: map[string]*attribute{}}
	checker := ingest.NewChecker(schema)
	source := source{in: r, config: config, kind: kind, fields: fields}
	return rows(source, func(t *table.Reader) (e entry, err error) {
		if e.ID, err = id.id(); err != nil {
			return e, err
		}
		if config.timed {
			if e.written, err = written.time(); err != nil {
				return e, err
			}
		}
		if published.seen && !published.Missing() {
			if e.Published, err = parseTime(published.Text()); err != nil {
				return e, published.Errorf("%w", err)
			}
		}
		if expires.seen && !expires.Missing() {
			if e.Expires, err = parseTime(expires.Text()); err != nil {
				return e, expires.Errorf("%w", err)
			}
		}
		if err := attrs.read(t, &e); err != nil {
			return e, err
		}
		// What a writer would refuse is refused here, where the line is known.
		if entity == featureclient.Item {
			err = checker.Item(e.item())
		} else {
			err = checker.User(e.user())
		}
		if err != nil {
			return e, t.Errorf("%w", err)
		}
		if observe != nil {
			observe(t, e.ID)
		}
		return e, nil
	})
}

// idField falls back from the mapping, which is written for the events file:
// its movieId is often plain id in the catalogue.
func idField(role, mapping string) *field {
	f := newField(role, mapping, true)
	f.names = append(f.names, role, "id")
	return f
}

// A declaration is what a config or a schema says of a column.
type declaration struct {
	featureclient.FamilyFeature        // for an attribute, the name and the type
	family                      string // empty for an attribute
}

func declare(entity string, config Config, schema featureclient.Schema) []declaration {
	var all []declaration
	add := func(typ pipeline.Type, names ...string) {
		for _, name := range names {
			all = append(all, declaration{FamilyFeature: featureclient.FamilyFeature{Name: name, Type: typ}})
		}
	}
	add(pipeline.TypeInt, config.Integers...)
	add(pipeline.TypeFloat, config.Numbers...)
	add(pipeline.TypeLabel, config.Labels...)
	for _, a := range schema.Attributes {
		if cmp.Or(a.Entity, featureclient.Item) == entity {
			add(a.Type, a.Name)
		}
	}
	for _, f := range familiesOf(schema, entity) {
		for _, feature := range f.Features {
			all = append(all, declaration{feature, f.Name})
		}
	}
	return all
}

// attributes reads the columns that belong to no field.
type attributes struct {
	fields   []*field
	declared []declaration
	known    map[string]*attribute // by the name in the file; nil for a field's column
}

type attribute struct {
	declaration
	column *table.Column
}

func (a *attributes) read(t *table.Reader, into *entry) error {
	into.Attributes = make(map[string]string, len(t.Names()))
	for _, name := range t.Names() {
		found, err := a.lookup(t, name)
		if err == nil && found != nil {
			err = found.read(into)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attributes) lookup(t *table.Reader, name string) (*attribute, error) {
	if found, ok := a.known[name]; ok {
		return found, nil
	}
	if len(a.known) == table.MaxColumns {
		return nil, t.Errorf("the file is over the limit of %d different columns", table.MaxColumns)
	}
	name = strings.Clone(name)
	key := attr.Key(name)
	if key == "" || slices.ContainsFunc(a.fields, func(f *field) bool { return attr.Key(f.Name()) == key }) {
		a.known[name] = nil
		return nil, nil
	}
	column, err := t.Column(name)
	if err != nil {
		return nil, err
	}
	found := &attribute{column: column}
	found.Name = key
	i := slices.IndexFunc(a.declared, func(d declaration) bool { return d.Name == name })
	if i < 0 {
		i = slices.IndexFunc(a.declared, func(d declaration) bool { return attr.Key(d.Name) == key })
	}
	if i >= 0 {
		found.declaration = a.declared[i]
	}
	a.known[name] = found
	return found, nil
}

// read adds the cell of the current row, unless it is missing.
func (a *attribute) read(into *entry) error {
	text, err := a.text()
	if err != nil || text == "" {
		return err
	}
	if a.family == "" {
		into.Attributes[a.Name] = text
		return nil
	}
	value, err := familyValue(a.column, a.FamilyFeature, text)
	if err != nil || value == nil {
		return err
	}
	if into.families == nil {
		into.families = map[string]map[string]any{}
	}
	if into.families[a.family] == nil {
		into.families[a.family] = map[string]any{}
	}
	into.families[a.family][a.Name] = value
	return nil
}

// text returns the cell as it is stored, with a declared number in Go's syntax.
func (a *attribute) text() (string, error) {
	c := a.column
	switch {
	case a.Type == pipeline.TypeInt:
		n, ok, err := c.Int()
		if !ok {
			return "", err
		}
		return strconv.FormatInt(n, 10), nil
	case a.Type == pipeline.TypeFloat:
		if c.Missing() {
			return "", nil
		}
		v, err := finite(c)
		return strconv.FormatFloat(v, 'f', -1, 64), err
	case a.Type == pipeline.TypeVector && c.HasGaps():
		return "", c.Errorf("the vector has a missing element")
	default:
		// A cell shares its line's memory, which a kept value should not pin.
		return strings.Clone(attr.Text(c.Text())), nil
	}
}
