package featureclient

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/internal/duration"
	"github.com/winnowfeed/winnow/internal/tile"
)

// maxCover bounds the tiles that one window can take to read.
const maxCover = 2000

// leastHalfLife is the shortest [Counter.HalfLife]. Counters are read by the minute, so a shorter
// one would show nothing more.
const leastHalfLife = 10 * time.Second

// A Counter sums up the events of an entity.
type Counter struct {
	Name string
	// Entity is Item, the default; User; an item attribute, such as "author"; or
	// a pair, such as "user+item" or "user+genres". An event counts for the value
	// that its item has now, and for each element of one declared as a list.
	Entity string
	// Aggregate is Count by default.
	Aggregate Aggregate
	// Actions are those that count. With none, all do.
	Actions []string
	// MinValue, if set, counts only events that have a value of at least this.
	MinValue *float64
	// Window is a whole number of minutes, or 0 for all time. Read at t, it
	// covers the events from Window before the start of t's minute.
	Window time.Duration
	// Ranked keeps a list of the items with the highest values, for [Client.Top].
	// It is for a Count or a Sum of items. A Sum over a Window needs a MinValue of 0 or more.
	Ranked bool
	// HalfLife, in place of a Window, makes a Count or a Sum fade: an event weighs half
	// as much with each HalfLife of its age. Read at t, ages are those at the end of t's
	// minute. It is at least 10 seconds, and is taken to the millisecond.
	HalfLife time.Duration
	// OncePerUser counts only each user's latest event for an item, so repeats do not
	// add up. It is for a Count, a Sum or a Mean.
	OncePerUser bool
	// UndoneBy are the actions that take a user's event for an item back, as "unlike"
	// does "like". The latest by event time decides, and an undoing wins a tie.
	// With any, the counter is OncePerUser.
	UndoneBy []string
}

func (c Counter) filter() tile.Filter {
	return tile.Filter{
		Actions: c.Actions, MinValue: c.MinValue, Valued: c.Aggregate != Count,
		Once: c.OncePerUser, UndoneBy: c.UndoneBy, HalfLife: tile.HalfLife(c.HalfLife.Milliseconds()),
	}
}

// An Aggregate is what a [Counter] makes of its events. All but Count go by the
// events' values, and pass over events that have none.
type Aggregate uint8

// The aggregates. With no events, Count and Sum are 0 and the rest are missing.
// Sum and Mean take each value to nine decimal places, and add exactly.
const (
	Count = Aggregate(tile.OfCount)
	Sum   = Aggregate(tile.OfSum)
	Min   = Aggregate(tile.OfMin)
	Max   = Aggregate(tile.OfMax)
	Mean  = Aggregate(tile.OfMean)
)

// String returns the aggregate's name as a config file spells it.
func (a Aggregate) String() string {
	if a > Mean {
		return fmt.Sprintf("Aggregate(%d)", uint8(a))
	}
	return [...]string{Count: "count", Sum: "sum", Min: "min", Max: "max", Mean: "mean"}[a]
}

// A Rate is one counter over another, drawn toward a prior while there are few
// events: (Numerator + Prior×Weight) / (Denominator + Weight). It is missing when
// the divisor is 0.
type Rate struct {
	Name string
	// Entity is that of both counters. The default is Item.
	Entity string
	// Numerator and Denominator name counters, each a Count or a Sum.
	Numerator, Denominator string
	// Prior is the rate of an entity with no events.
	Prior float64
	// Weight is how much of the denominator the prior is worth.
	Weight float64
}

func (r Rate) of(numerator, denominator float64) float64 {
	if denominator+r.Weight == 0 {
		return math.NaN()
	}
	return (numerator + r.Prior*r.Weight) / (denominator + r.Weight)
}

func (c Counter) check(s Schema) error {
	actions := slices.Concat(c.Actions, c.UndoneBy)
	switch {
	case c.Aggregate > Mean:
		return errors.New("the aggregate must be count, sum, min, max or mean")
	case c.Window < 0 || c.Window%time.Minute != 0:
		return fmt.Errorf("window %s is not a positive, whole number of minutes", duration.Format(c.Window))
	case c.Ranked && c.Entity != Item:
		return errors.New("only item counters can be ranked")
	case slices.Contains(actions, ""):
		return errors.New("an action is empty")
	case slices.ContainsFunc(actions, func(action string) bool { return strings.TrimSpace(action) != action }):
		return fmt.Errorf("one of the actions %q begins or ends with a space", actions)
	case c.MinValue != nil && !finite(*c.MinValue):
		return errors.New("the minimum value is not a finite number")
	}
	if err := c.checkKind(); err != nil {
		return err
	}
	cover := c.Window/s.Tiles[len(s.Tiles)-1] + 1
	for i, size := range s.Tiles[1:] {
		cover += min(size, c.Window) / s.Tiles[i]
	}
	if cover > maxCover {
		return fmt.Errorf("window %s can take %d tiles to read, over the limit of %d: add tile sizes", duration.Format(c.Window), int64(cover), maxCover)
	}
	if err := s.checkEntity(c.Entity); err != nil {
		return err
	}
	k, _ := s.keying(c.Entity)
	ofUsers := s.declared(User).Type(k.By) != 0 || slices.Contains(s.Declaring(k.By), User)
	if k.Type != 0 && ofUsers && s.declared(Item).Type(k.By) == 0 {
		return fmt.Errorf("entity %q: %q is a feature of users, and a counter can be keyed only by an attribute of items (if items have it too, declare it for them)", c.Entity, k.By)
	}
	return nil
}

// checkKind refuses the ways of ranking, fading and undoing that do not go together.
func (c Counter) checkKind() error {
	adds := c.Aggregate == Count || c.Aggregate == Sum
	switch {
	case c.Ranked && !adds:
		return fmt.Errorf("only counts and sums can be ranked, not a %s", c.Aggregate)
	case c.Ranked && c.Aggregate == Sum && c.Window > 0 && (c.MinValue == nil || *c.MinValue < 0):
		// A top list takes an item in at its events, so time alone must not raise a score.
		return errors.New("a ranked sum over a window cannot take negative values: give it a minimum value of 0 or more, or a half-life in place of the window")
	case c.HalfLife != 0 && c.HalfLife < leastHalfLife:
		return fmt.Errorf("half-life %s is under the limit of %s", duration.Format(c.HalfLife), duration.Format(leastHalfLife))
	case c.HalfLife != 0 && c.Window != 0:
		return errors.New("it has both a window and a half-life: choose one")
	case c.HalfLife != 0 && !adds:
		return fmt.Errorf("only counts and sums can have a half-life, not a %s (for a mean that fades, declare a rate of the two)", c.Aggregate)
	case c.OncePerUser && !tile.Aggregate(c.Aggregate).Subtracts():
		return fmt.Errorf("a %s cannot be counted once a user or undone", c.Aggregate)
	}
	for _, action := range c.UndoneBy {
		if len(c.Actions) > 0 && (tile.Filter{Actions: c.Actions}).Match(tile.FoldAction(action), 0, false) {
			return fmt.Errorf("the action %q both counts and undoes", action)
		}
	}
	return nil
}

func (r Rate) check(s Schema) error {
	switch {
	case !finite(r.Prior) || !finite(r.Weight) || r.Weight < 0:
		return errors.New("the prior and the weight must be finite, and the weight at least 0")
	case r.Prior != 0 && r.Weight == 0:
		return errors.New("the prior needs a weight above 0")
	}
	for _, name := range []string{r.Numerator, r.Denominator} {
		i := slices.IndexFunc(s.Counters, func(c Counter) bool { return c.Entity == r.Entity && c.Name == name })
		if i < 0 {
			return fmt.Errorf("the numerator and denominator must name %s counters, and there is none called %q", r.Entity, name)
		}
		if a := s.Counters[i].Aggregate; a != Count && a != Sum {
			return fmt.Errorf("counter %q is a %s, but must be a count or a sum", name, a)
		}
	}
	return nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
