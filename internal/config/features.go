package config

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
)

type features struct {
	At         yamlfile.Node `yaml:"-"`
	Tiles      []time.Duration
	Counters   []counter
	Rates      []rate
	Attributes []attribute
	Families   []family
}

type counter struct {
	At        yamlfile.Node `yaml:"-"`
	Name      string
	Entity    string
	Aggregate string
	Actions   []string `yaml:",nonzero"`
	MinValue  *float64 `yaml:"min_value"`
	Window    time.Duration
	Ranked    bool
}

type rate struct {
	At          yamlfile.Node `yaml:"-"`
	Name        string
	Entity      string
	Numerator   string
	Denominator string
	Prior       float64
	Weight      float64
}

type attribute struct {
	At     yamlfile.Node `yaml:"-"`
	Name   string
	Entity string
	Type   string
}

// schema adds the declared features to the default ones. It checks after each,
// so that a fault is reported at the line that brought it.
func (f features) schema() (featureclient.Schema, error) {
	s := featureclient.DefaultSchema()
	s.Counters = slices.DeleteFunc(s.Counters, func(given featureclient.Counter) bool {
		return slices.ContainsFunc(f.Counters, func(c counter) bool {
			return c.Name == given.Name && cmp.Or(c.Entity, featureclient.Item) == featureclient.Item
		})
	})
	check := func(at yamlfile.Node) error {
		if err := s.Validate(); err != nil {
			return at.Errorf("%s", Plain(err))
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
	err := f.addFamilies(&s, check)
	return s, err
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
