package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
)

// Validate says why a [Writer] with these declared attributes would refuse the item,
// or returns nil. See [Checker] for a check against a whole schema.
func (item Item) Validate(declared []featureclient.Attribute) error {
	return NewChecker(featureclient.Schema{Attributes: declared}).Item(item)
}

// Validate is [Item.Validate] for a user.
func (u User) Validate(declared []featureclient.Attribute) error {
	return NewChecker(featureclient.Schema{Attributes: declared}).User(u)
}

// A Checker says why a [Writer] would refuse an item or a user, as far as the schema
// can tell without the store. It is safe for concurrent use.
type Checker struct{ rules map[string]*attributeRules }

// attributeRules is what a schema says of the attributes of items, or of users.
type attributeRules struct {
	attr.Declared
	families map[string]string // the family that declares each feature, by attr.Key
	keys     []string          // the canonical names of the attributes that counters are keyed by
}

// NewChecker returns the checker for a schema.
func NewChecker(schema featureclient.Schema) Checker {
	rules := map[string]*attributeRules{
		featureclient.Item: {families: map[string]string{}},
		featureclient.User: {families: map[string]string{}},
	}
	for _, a := range schema.Attributes {
		if r := rules[cmp.Or(a.Entity, featureclient.Item)]; r != nil {
			r.Add(a.Name, a.Type)
		}
	}
	for _, family := range schema.Families {
		entity := featureclient.User
		if family.Kind == featureclient.CandidateFamily {
			entity = featureclient.Item
		}
		if r := rules[cmp.Or(family.Entity, entity)]; r != nil {
			for _, f := range family.Features {
				r.families[attr.Key(f.Name)] = family.Name
			}
		}
	}
	items := rules[featureclient.Item]
	for _, c := range schema.Counters {
		if k, err := schema.Keying(c.Entity); err == nil && k.Type != 0 {
			items.keys = append(items.keys, items.Canonical(k.By))
		}
	}
	return Checker{rules}
}

// Item returns what is wrong with an item, or nil.
func (c Checker) Item(item Item) error {
	if year := item.Published.Year(); year < 0 || year > 9999 {
		return fmt.Errorf("published is in the year %d", year)
	}
	if year := item.Expires.Year(); year < 0 || year > 9999 {
		return fmt.Errorf("expires is in the year %d", year)
	}
	return c.rules[featureclient.Item].check(item.ID, item.Attributes)
}

// User returns what is wrong with a user, or nil.
func (c Checker) User(u User) error { return c.rules[featureclient.User].check(u.ID, u.Attributes) }

func (r *attributeRules) check(id string, attributes map[string]string) error {
	if err := pipeline.CheckID(id); err != nil {
		return fmt.Errorf("id %w", err)
	}
	spelt := make(map[string]string, len(attributes))
	for name, text := range attributes {
		if err := r.checkAttribute(name, text); err != nil {
			return err
		}
		canonical := r.Canonical(name)
		if other, twice := spelt[canonical]; twice && attr.Text(attributes[other]) != attr.Text(text) {
			return fmt.Errorf("%q and %q name one attribute, and their values differ; send one, or declare both", min(name, other), max(name, other))
		}
		spelt[canonical] = name
	}
	return nil
}

func (r *attributeRules) checkAttribute(name, text string) error {
	if err := pipeline.CheckID(name); err != nil {
		return fmt.Errorf("an attribute's name %w", err)
	}
	if len(text) > MaxAttributeLength {
		return fmt.Errorf("attribute %q is %d bytes long, over the limit of %d", name, len(text), MaxAttributeLength)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("attribute %q is not valid UTF-8", name)
	}
	if typ := r.Type(name); typ != 0 {
		if _, ok := attr.Value(typ, text); !ok {
			return fmt.Errorf("attribute %q: %.60q is not of type %s", name, text, typ)
		}
	} else if family, ok := r.families[attr.Key(name)]; ok && text != "" {
		return fmt.Errorf("%q is a feature of the family %s, and would never be read as an attribute; write it to the family", name, family)
	}
	return nil
}

// sample adds the values of one item or user to samples.
func (r *attributeRules) sample(samples map[string]manifest.Sample, attributes map[string]string) {
	for name, text := range attributes {
		canonical := r.Canonical(name)
		s, met := samples[canonical]
		if !met {
			s.Key = slices.Contains(r.keys, canonical)
		}
		if !met || name > s.Name { // so that the order of a map does not choose the spelling
			s.Name = name
		}
		if s.Kind != attr.Words {
			s.Kind = s.Kind.Join(attr.KindOf(text))
		}
		samples[canonical] = s
	}
}
