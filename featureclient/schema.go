package featureclient

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/internal/tile"
	"github.com/winnowfeed/winnow/pipeline"
)

const day = 24 * time.Hour

// A Schema declares features. Names are unique within an entity.
type Schema struct {
	Counters   []Counter
	Rates      []Rate
	Attributes []Attribute
	Families   []Family
	// Lists divides rankings by attributes of the items.
	Lists []AttributeLists
	// Tiles are the sizes in which counts are kept: one minute first, then each
	// a multiple of the last, up to 366d. The default is 1m, 5m, 30m, 3h, 1d and 5d.
	Tiles []time.Duration
}

// An Attribute fixes the type of a value that describes an item or a user.
// Attributes that are not declared can be read too: see [Client.TypeOf].
type Attribute struct {
	Name string
	// Entity is Item, the default, or User.
	Entity string
	Type   pipeline.Type
}

// DefaultSchema counts every event of an item as events_1h, events_1d, events_7d,
// events_30d and events_all, and ranks items by events_1d, events_7d and events_all.
func DefaultSchema() Schema {
	return Schema{Counters: []Counter{
		{Name: "events_1h", Window: time.Hour},
		{Name: "events_1d", Window: day, Ranked: true},
		{Name: "events_7d", Window: 7 * day, Ranked: true},
		{Name: "events_30d", Window: 30 * day},
		{Name: "events_all", Ranked: true},
	}}
}

// Validate returns the first fault in s, as a [pipeline.ErrInvalid], or nil.
func (s Schema) Validate() error {
	if err := s.filled().check(); err != nil {
		return fmt.Errorf("%w: %w", pipeline.ErrInvalid, err)
	}
	return nil
}

// filled returns a copy of s that shares no memory, with the defaults spelt out.
func (s Schema) filled() Schema {
	s = Schema{slices.Clone(s.Counters), slices.Clone(s.Rates), slices.Clone(s.Attributes), cloneFamilies(s.Families), s.filledLists(), slices.Clone(s.Tiles)}
	if len(s.Tiles) == 0 {
		s.Tiles = []time.Duration{time.Minute, 5 * time.Minute, 30 * time.Minute, 3 * time.Hour, day, 5 * day}
	}
	for i := range s.Counters {
		c := &s.Counters[i]
		c.Entity, c.Actions = cmp.Or(c.Entity, Item), slices.Clone(c.Actions)
		c.OncePerUser, c.UndoneBy = c.OncePerUser || len(c.UndoneBy) > 0, slices.Clone(c.UndoneBy)
		if c.MinValue != nil {
			c.MinValue = new(*c.MinValue)
		}
	}
	for i := range s.Rates {
		s.Rates[i].Entity = cmp.Or(s.Rates[i].Entity, Item)
	}
	for i := range s.Attributes {
		s.Attributes[i].Entity = cmp.Or(s.Attributes[i].Entity, Item)
	}
	return s
}

func (s Schema) check() error {
	if s.Tiles[0] != time.Minute {
		return fmt.Errorf("the first tile is %s, but must be 1m, where windows start", duration.Format(s.Tiles[0]))
	}
	for i, size := range s.Tiles[1:] {
		if last := s.Tiles[i]; size <= last || size%last != 0 {
			return fmt.Errorf("tile %s is not a larger multiple of the one before, %s", duration.Format(size), duration.Format(last))
		}
		if tile.Length(size) > tile.MaxSize {
			return fmt.Errorf("tile %s is over the limit of 366d", duration.Format(size))
		}
	}
	declared := map[feature]bool{}
	declare := func(f feature) error {
		if err := pipeline.CheckID(f.name); err != nil {
			return fmt.Errorf("name %w", err)
		}
		if declared[f] {
			return errors.New("the name is declared twice")
		}
		declared[f] = true
		if err := pipeline.CheckID(f.entity); err != nil {
			return fmt.Errorf("entity %w", err)
		}
		return nil
	}
	for _, c := range s.Counters {
		if err := cmp.Or(declare(feature{c.Entity, c.Name}), c.check(s)); err != nil {
			return fmt.Errorf("counter %q: %w", c.Name, err)
		}
	}
	for _, r := range s.Rates {
		if err := cmp.Or(declare(feature{r.Entity, r.Name}), r.check(s)); err != nil {
			return fmt.Errorf("rate %q: %w", r.Name, err)
		}
	}
	for _, a := range s.Attributes {
		if a.Entity != Item && a.Entity != User {
			return fmt.Errorf("attribute %q: unknown entity %q (known: item, user)", a.Name, a.Entity)
		}
		if err := declare(feature{a.Entity, a.Name}); err != nil {
			return fmt.Errorf("attribute %q: %w", a.Name, err)
		}
		if a.Type < pipeline.TypeFloat || a.Type > pipeline.TypeVector {
			return fmt.Errorf("attribute %q: the type must be float, int, label, list or vector", a.Name)
		}
	}
	if err := checkFamilies(s.Families, declare); err != nil {
		return err
	}
	for _, f := range s.Families {
		if strings.HasPrefix(f.Entity, User+"+") {
			return fmt.Errorf("family %q: entity %q is a pair, whose ids have no text to write rows by", f.Name, f.Entity)
		}
		if err := s.checkEntity(f.Entity); err != nil {
			return fmt.Errorf("family %q: %w", f.Name, err)
		}
	}
	return s.checkLists()
}
