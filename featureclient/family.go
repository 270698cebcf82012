package featureclient

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/family"
	"github.com/winnowfeed/winnow/pipeline"
)

const maxFamilyFeatures = 1024

// A Family is features that a job computes and writes with [Client.PutFamily].
// They are read by name, like any other. Features can be added, removed and
// reordered without harm to stored rows. A change of Name, Entity or Layout
// starts an empty family.
type Family struct {
	// Name is up to 64 letters, digits, dots, dashes and underscores.
	Name string
	Kind FamilyKind
	// Entity is what rows are keyed by. The default is Item for a CandidateFamily,
	// and otherwise User.
	Entity string
	Layout Layout
	// TTL is how long after its event time a value can be read; 0 is for ever.
	TTL      time.Duration
	Features []FamilyFeature
}

// A FamilyFeature is one of the features of a [Family].
type FamilyFeature struct {
	Name string
	Type pipeline.Type
	// Dimension is the length of a vector. Other types have none.
	Dimension int
}

// A FamilyKind says which rows of a family a request reads.
type FamilyKind uint8

// The kinds of family.
const (
	// A CandidateFamily has a row for each candidate.
	CandidateFamily FamilyKind = iota
	// An EntityFamily has one row for a request, such as the user's.
	EntityFamily
	// A ContextFamily has one row for a request, with a list of items that
	// [Client.FanOut] follows to their rows.
	ContextFamily
)

// A Layout says how the rows of a family are stored.
type Layout uint8

// The layouts.
const (
	// Packed keeps a row as one value, which a write replaces whole. It is the
	// smaller and the faster to read.
	Packed Layout = iota
	// Hash keeps each feature apart, with its own event time, so that a write
	// changes only those that it names.
	Hash
)

// WithFamilyStore keeps families in store. The default is the client's own store.
func WithFamilyStore(store FamilyStore) Option { return func(c *Client) { c.familyStore = store } }

func (f Family) entity() string {
	if f.Kind == CandidateFamily {
		return cmp.Or(f.Entity, Item)
	}
	return cmp.Or(f.Entity, User)
}

func cloneFamilies(families []Family) []Family {
	families = slices.Clone(families)
	for i, f := range families {
		families[i].Entity, families[i].Features = f.entity(), slices.Clone(f.Features)
	}
	return families
}

// checkFamilies checks each family, and passes each of its features to declare.
func checkFamilies(families []Family, declare func(feature) error) error {
	for i, f := range families {
		if slices.ContainsFunc(families[:i], func(other Family) bool { return other.Name == f.Name }) {
			return fmt.Errorf("family %q: the name is declared twice", f.Name)
		}
		if err := f.check(declare); err != nil {
			return fmt.Errorf("family %q: %w", f.Name, err)
		}
	}
	return nil
}

var familyName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (f Family) check(declare func(feature) error) error {
	switch {
	case !familyName.MatchString(f.Name):
		return errors.New("the name must be 1 to 64 letters, digits, dots, dashes and underscores")
	case f.Kind > ContextFamily:
		return errors.New("the kind must be candidate, entity or context")
	case f.Layout > Hash:
		return errors.New("the layout must be packed or hash")
	case f.TTL < 0:
		return errors.New("the TTL is negative")
	case len(f.Features) == 0 || len(f.Features) > maxFamilyFeatures:
		return fmt.Errorf("it has %d features, and must have 1 to %d", len(f.Features), maxFamilyFeatures)
	case f.Kind == ContextFamily && !slices.ContainsFunc(f.Features, func(x FamilyFeature) bool { return x.Type == pipeline.TypeList }):
		return errors.New("a context family needs a feature of type list, to fan out from")
	}
	fields := map[uint32]string{}
	for _, x := range f.Features {
		if err := cmp.Or(declare(feature{f.entity(), x.Name}), x.check()); err != nil {
			return fmt.Errorf("feature %q: %w", x.Name, err)
		}
		field := family.Field(x.Name)
		if other, taken := fields[field]; taken && f.Layout == Hash {
			return fmt.Errorf("the names %q and %q have the same hash: rename one", other, x.Name)
		}
		fields[field] = x.Name
	}
	return nil
}

func (f FamilyFeature) check() error {
	switch {
	case f.Type < pipeline.TypeFloat || f.Type > pipeline.TypeVector:
		return errors.New("the type must be float, int, label, list or vector")
	case f.Type == pipeline.TypeVector && (f.Dimension < 1 || f.Dimension > family.MaxDimension):
		return fmt.Errorf("a vector needs a dimension from 1 to %d", family.MaxDimension)
	case f.Type != pipeline.TypeVector && f.Dimension != 0:
		return errors.New("only a vector has a dimension")
	}
	return nil
}

// familyEntities returns the entities that families are keyed by.
func familyEntities(families []Family) (entities []string) {
	for _, f := range families {
		if !slices.Contains(entities, f.entity()) {
			entities = append(entities, f.entity())
		}
	}
	return entities
}

// families is a schema's families, arranged for use.
type families struct {
	familyTables  map[string]*familyTable
	familyMembers map[feature]*familyTable
	familyLayouts sync.Map // pipeline.ID to *family.Layout, for other schemas' rows
}

// A familyTable is a family as it is stored.
type familyTable struct {
	Family
	table     string
	features  map[string]family.Feature
	spellings attr.Declared
	layout    *family.Layout
}

// layoutTable holds the layouts of packed rows. The name of every other table has a slash.
const layoutTable = "layouts"

func (c *Client) openFamilies() error {
	_, remote := c.store.(ColumnReader)
	if len(c.schema.Families) > 0 && c.familyStore == nil && !remote {
		return fmt.Errorf("%w: the schema has families, which a %T cannot keep: name a store with WithFamilyStore", pipeline.ErrInvalid, c.store)
	}
	c.familyTables, c.familyMembers = map[string]*familyTable{}, map[feature]*familyTable{}
	for _, f := range c.schema.Families {
		t := &familyTable{Family: f, table: f.Entity + "/" + f.Name, features: map[string]family.Feature{}}
		if f.Layout == Hash {
			t.table += "/hash"
		}
		all := make([]family.Feature, len(f.Features))
		for i, x := range f.Features {
			all[i] = family.Feature(x)
			t.spellings.Add(x.Name, x.Type)
			t.features[x.Name], c.familyMembers[feature{f.Entity, x.Name}] = all[i], t
		}
		t.layout, c.familyTables[f.Name] = family.NewLayout(all), t
	}
	return nil
}

func (c *Client) familyType(f feature) (pipeline.Type, bool) {
	t, ok := c.familyMembers[f]
	if !ok {
		return 0, false
	}
	return t.features[f.name].Type, true
}

var errNoFamilyStore = fmt.Errorf("%w: this client has no store for families, since a feature service reads them: write to that service, or name the store with WithFamilyStore", pipeline.ErrInvalid)
