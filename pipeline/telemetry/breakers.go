package telemetry

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/winnowfeed/winnow/internal/hooks"
)

// forgetAfter is how long a breaker that gets no calls stays listed.
const forgetAfter = 10 * time.Minute

// A Breaker is the circuit breaker of a backend. Its State is "closed" while calls
// pass, "open" while they fail at once, and "half-open" while one probes.
type Breaker struct{ Name, State string }

// Breakers returns, by name, the breakers that have had a call in the last ten minutes.
func (t *Telemetry) Breakers() (all []Breaker) {
	states := map[string]string{}
	for breaker, last := range t.breakers.Range {
		if time.Since(time.Unix(last.(*atomic.Int64).Load(), 0)) > forgetAfter {
			t.breakers.Delete(breaker)
			continue
		}
		name, state := breaker.(hooks.Breaker).Describe()
		states[name] = max(states[name], state) // of two with one name the worse, as they happen to sort
	}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		all = append(all, Breaker{name, states[name]})
	}
	return all
}

func (t *Telemetry) noteCall(breaker hooks.Breaker) {
	now := time.Now().Unix()
	if last, ok := t.breakers.Load(breaker); ok {
		last.(*atomic.Int64).Store(now)
		return
	}
	last := new(atomic.Int64)
	last.Store(now)
	t.breakers.Store(breaker, last)
}

func (t *Telemetry) observeBreakers() {
	handled(t.meter.Int64ObservableGauge("winnow.breaker.open", metric.WithDescription("1 while a backend's circuit breaker is not closed."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			for _, b := range t.Breakers() {
				open := int64(0)
				if b.State != "closed" {
					open = 1
				}
				o.Observe(open, metric.WithAttributes(attribute.String("backend", b.Name)))
			}
			return nil
		})))
}
