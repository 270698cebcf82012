package overload

import "sync"

// Guards keeps a [Guard] for each feed, so that a feed that is slow does not get the
// others cut or refused. It is safe for concurrent use.
type Guards struct {
	config Config
	byName sync.Map // of *Guard
}

// NewGuards returns guards that all have the aims of c. It panics if c is not valid.
func NewGuards(c Config) *Guards {
	if err := c.Validate(); err != nil {
		panic(err)
	}
	return &Guards{config: c}
}

// For returns the guard of that name, which it makes on first use and then keeps. The
// name must therefore not be text from a caller.
func (g *Guards) For(name string) *Guard {
	guard, ok := g.byName.Load(name)
	if !ok {
		guard, _ = g.byName.LoadOrStore(name, New(g.config))
	}
	return guard.(*Guard)
}

// Stats returns the sum of the guards' counts, and the lowest of their budgets.
func (g *Guards) Stats() Stats {
	total := Stats{Budget: 1}
	for _, guard := range g.byName.Range {
		total = total.Add(guard.(*Guard).Stats())
	}
	return total
}

// Add returns the sum of the counts in s and other, and the lower of their budgets.
func (s Stats) Add(other Stats) Stats {
	return Stats{
		Running: s.Running + other.Running,
		Limit:   s.Limit + other.Limit,
		Waiting: s.Waiting + other.Waiting,
		Budget:  min(s.Budget, other.Budget),
		Refused: s.Refused + other.Refused,
	}
}
