package featureclient

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// The entities that every schema has. Any other is the name of an item attribute,
// such as "author", whose ids are [pipeline.IDOf] its values; or a pair, such as
// "user+author" or "user+item", whose ids come from [PairID].
const (
	Item = "item"
	User = "user"
)

// PairID returns the id of a user together with an item or an attribute's value.
func PairID(user, other pipeline.ID) pipeline.ID {
	var b [16]byte
	binary.LittleEndian.PutUint64(b[:], uint64(user))
	binary.LittleEndian.PutUint64(b[8:], uint64(other))
	return pipeline.ID(xxhash.Sum64(b[:]) | 1<<63)
}

// A Keying says how the ids of an entity follow from a user and an item.
type Keying struct {
	// Paired ids are the [PairID] of the user and what By gives.
	Paired bool
	// By is Item, User or the name of an item attribute.
	By string
	// Type is what to read that attribute as: its declared type, or else a
	// label. It is 0 when By is Item or User.
	Type pipeline.Type
}

// Keying returns how an entity is keyed. A name that cannot be an entity is a
// [pipeline.ErrInvalid].
func (s Schema) Keying(entity string) (Keying, error) {
	k, err := s.filled().keying(entity)
	if err != nil {
		return k, fmt.Errorf("%w: %w", pipeline.ErrInvalid, err)
	}
	return k, nil
}

func (s Schema) keying(entity string) (k Keying, err error) {
	k.By, k.Paired = strings.CutPrefix(entity, User+"+")
	if k.By == Item || entity == User {
		return k, nil
	}
	if pipeline.CheckID(k.By) != nil || strings.Contains(k.By, "+") || k.By != strings.TrimSpace(k.By) ||
		strings.EqualFold(k.By, Item) || strings.EqualFold(k.By, User) {
		return k, fmt.Errorf("unknown entity %q (known: item, user, an item attribute, user+item, user+ATTRIBUTE)", entity)
	}
	if k.Type = s.declared(Item).Type(k.By); k.Type == 0 {
		k.Type = pipeline.TypeLabel
		if slices.Contains(s.Declaring(k.By), Item) {
			return k, fmt.Errorf("entity %q: the item feature %q is not an attribute", entity, k.By)
		}
	}
	if k.Type == pipeline.TypeFloat || k.Type == pipeline.TypeVector {
		return k, fmt.Errorf("entity %q: the attribute is a %s, but must be a label, an int or a list", entity, k.Type)
	}
	return k, nil
}

// checkEntity refuses an entity that looks like an item attribute, and is sure to be
// meant as something else. No item would have it, so all of its features would be missing.
func (s Schema) checkEntity(entity string) error {
	k, err := s.keying(entity)
	if err != nil || k.Type == 0 || s.declared(Item).Type(k.By) != 0 {
		return err
	}
	const known = "an entity is item, user, an item attribute, user+item or user+ATTRIBUTE"
	owner, name, dotted := strings.Cut(k.By, ".")
	switch owner = attr.Key(owner); {
	case dotted && owner == Item:
		return fmt.Errorf("entity %q: write the item attribute as %q, or declare one called %q", entity, name, k.By)
	case dotted && (owner == User || owner == "request"):
		return fmt.Errorf("entity %q: nothing can be keyed by an attribute of the %s; %s (if items have an attribute called %q, declare it)", entity, owner, known, k.By)
	}
	return nil
}

// declared returns the attributes that s declares for an entity.
func (s Schema) declared(entity string) (d attr.Declared) {
	for _, a := range s.Attributes {
		if a.Entity == entity {
			d.Add(a.Name, a.Type)
		}
	}
	return d
}

// Declaring returns the entities for which s declares a feature of this name.
func (s Schema) Declaring(name string) (entities []string) {
	for _, f := range s.filled().features() {
		if f.name == name {
			entities = append(entities, f.entity)
		}
	}
	return entities
}

// features returns all that s declares.
func (s Schema) features() (all []feature) {
	for _, c := range s.Counters {
		all = append(all, feature{c.Entity, c.Name})
	}
	for _, r := range s.Rates {
		all = append(all, feature{r.Entity, r.Name})
	}
	for _, a := range s.Attributes {
		all = append(all, feature{a.Entity, a.Name})
	}
	_ = checkFamilies(s.Families, func(f feature) error { // faults are for Validate to report
		all = append(all, f)
		return nil
	})
	return all
}
