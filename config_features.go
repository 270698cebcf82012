package winnow

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
)

// Schema returns all the features of the service: the default ones, and those of
// c.Features. If the config has no feed of its own, it adds the counters of the built-in feed.
// A counter that has the name of a default or built-in one replaces it.
func (c Config) Schema() featureclient.Schema {
	schema := c.Features
	schema.Counters = append(defaultCountersBeside(schema.Counters), schema.Counters...)
	if c.servesBuiltInFeed() {
		schema.Counters = append(schema.Counters, c.builtInFeedCounters()...)
	}
	if len(c.Events.Negative) > 0 {
		schema.Counters = append(schema.Counters, featureclient.NegativeCounter(c.Events.Negative...))
	}
	return schema
}

// defaultCountersBeside returns the default counters that none of declared replaces.
func defaultCountersBeside(declared []featureclient.Counter) []featureclient.Counter {
	return slices.DeleteFunc(featureclient.DefaultSchema().Counters, func(builtIn featureclient.Counter) bool {
		return hasItemCounter(declared, builtIn.Name)
	})
}

func hasItemCounter(counters []featureclient.Counter, name string) bool {
	return slices.ContainsFunc(counters, func(c featureclient.Counter) bool {
		return c.Name == name && cmp.Or(c.Entity, featureclient.Item) == featureclient.Item
	})
}

// A featuresSection is a schema as a file writes it, with words in place of constants.
type featuresSection struct {
	At         yamlfile.Node `yaml:"-"`
	Tiles      []time.Duration
	Counters   []counterEntry
	Rates      []rateEntry
	Attributes []attributeEntry
	Families   []familyEntry
	Lists      []listsEntry
}

type listsEntry struct {
	At yamlfile.Node `yaml:"-"`
	By string
	Of []string `yaml:",nonzero"`
}

type counterEntry struct {
	At        yamlfile.Node `yaml:"-"`
	Name      string
	Entity    string
	Aggregate string
	Actions   []string `yaml:",nonzero"`
	MinValue  *float64 `yaml:"min_value"`
	Window    time.Duration
	Ranked    bool

	HalfLife    time.Duration `yaml:"half_life"`
	OncePerUser bool          `yaml:"once_per_user"`
	UndoneBy    []string      `yaml:"undone_by,nonzero"`
}

type rateEntry struct {
	At          yamlfile.Node `yaml:"-"`
	Name        string
	Entity      string
	Numerator   string
	Denominator string
	Prior       float64
	Weight      float64
}

type attributeEntry struct {
	At     yamlfile.Node `yaml:"-"`
	Name   string
	Entity string
	Type   string
}

// schema adds the declared features to the default ones. It checks after each,
// so that a fault is reported at the line that brought it.
func (f featuresSection) schema() (featureclient.Schema, error) {
	names := make([]featureclient.Counter, len(f.Counters))
	for i, c := range f.Counters {
		names[i] = featureclient.Counter{Name: c.Name, Entity: c.Entity}
	}
	s := featureclient.Schema{Counters: defaultCountersBeside(names)}
	check := func(at yamlfile.Node) error {
		if err := s.Validate(); err != nil {
			return invalidAt(at, err)
		}
		return nil
	}
	s.Tiles = f.Tiles
	if err := check(f.At.Key("tiles")); err != nil {
		return s, err
	}
	// Attributes come first, since they decide what a counter's entity stands for.
	for _, a := range f.Attributes {
		typ, err := parseType(a.At.Key("type"), a.Type)
		if err != nil {
			return s, err
		}
		s.Attributes = append(s.Attributes, featureclient.Attribute{Name: a.Name, Entity: a.Entity, Type: typ})
		if err := check(a.At); err != nil {
			return s, err
		}
	}
	for _, c := range f.Counters {
		aggregate, err := parseAggregate(c.At.Key("aggregate"), c.Aggregate)
		if err != nil {
			return s, err
		}
		s.Counters = append(s.Counters, featureclient.Counter{
			Name: c.Name, Entity: c.Entity, Aggregate: aggregate,
			Actions: c.Actions, MinValue: c.MinValue, Window: c.Window, Ranked: c.Ranked,
			HalfLife: c.HalfLife, OncePerUser: c.OncePerUser, UndoneBy: c.UndoneBy,
		})
		if err := check(c.At); err != nil {
			return s, err
		}
	}
	for _, r := range f.Rates {
		s.Rates = append(s.Rates, featureclient.Rate{
			Name: r.Name, Entity: r.Entity, Numerator: r.Numerator, Denominator: r.Denominator, Prior: r.Prior, Weight: r.Weight,
		})
		if err := check(r.At); err != nil {
			return s, err
		}
	}
	if err := f.addFamilies(&s, check); err != nil {
		return s, err
	}
	for _, l := range f.Lists {
		s.Lists = append(s.Lists, featureclient.AttributeLists{By: l.By, Of: l.Of})
		if err := check(l.At); err != nil {
			return s, err
		}
	}
	return s, nil
}

func parseAggregate(at yamlfile.Node, name string) (featureclient.Aggregate, error) {
	for a := featureclient.Count; a <= featureclient.Mean; a++ {
		if name == "" || strings.EqualFold(a.String(), name) {
			return a, nil
		}
	}
	return 0, at.Errorf("the aggregate is %q, and must be count, sum, min, max or mean", name)
}

func parseType(at yamlfile.Node, name string) (pipeline.Type, error) {
	for typ := pipeline.TypeFloat; typ <= pipeline.TypeVector; typ++ {
		if typ.String() == name {
			return typ, nil
		}
	}
	return 0, at.Errorf("the type is %q, and must be float, int, label, list or vector", name)
}

type familyEntry struct {
	At                         yamlfile.Node `yaml:"-"`
	Name, Kind, Entity, Layout string
	TTL                        time.Duration
	Features                   []familyFeatureEntry
}

type familyFeatureEntry struct {
	At         yamlfile.Node `yaml:"-"`
	Name, Type string
	Dimension  int
}

// addFamilies adds the declared families to s, and checks after each.
func (f featuresSection) addFamilies(s *featureclient.Schema, check func(yamlfile.Node) error) error {
	for _, given := range f.Families {
		built, err := given.build()
		if err != nil {
			return err
		}
		s.Families = append(s.Families, built)
		if err := check(given.At); err != nil {
			return err
		}
	}
	return nil
}

func (f familyEntry) build() (featureclient.Family, error) {
	out := featureclient.Family{Name: f.Name, Entity: f.Entity, TTL: f.TTL}
	var ok bool
	if out.Kind, ok = map[string]featureclient.FamilyKind{
		"candidate": featureclient.CandidateFamily, "entity": featureclient.EntityFamily, "context": featureclient.ContextFamily,
	}[cmp.Or(f.Kind, "candidate")]; !ok {
		return out, f.At.Key("kind").Errorf("the kind is %q, and must be candidate, entity or context", f.Kind)
	}
	if out.Layout, ok = map[string]featureclient.Layout{
		"packed": featureclient.Packed, "hash": featureclient.Hash,
	}[cmp.Or(f.Layout, "packed")]; !ok {
		return out, f.At.Key("layout").Errorf("the layout is %q, and must be packed or hash", f.Layout)
	}
	for _, x := range f.Features {
		typ, err := parseType(x.At.Key("type"), x.Type)
		if err != nil {
			return out, err
		}
		out.Features = append(out.Features, featureclient.FamilyFeature{Name: x.Name, Type: typ, Dimension: x.Dimension})
	}
	return out, nil
}
