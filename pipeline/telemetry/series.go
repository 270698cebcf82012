package telemetry

import (
	"math"
	"sync"
	"time"
)

const (
	// Step is the length of each step of a [Recent].
	Step = 15 * time.Second
	// steps is how many of them are kept, which makes a quarter of an hour.
	steps = 60
)

// stepAt numbers the steps, so that all series agree on where one begins.
func stepAt(t time.Time) int64 { return t.Unix() / int64(Step/time.Second) }

// A series holds a T for each recent step, in a fixed amount of memory.
type series[T any] struct {
	mu     sync.Mutex
	newest int64    // the number of the latest step
	ring   [steps]T // step n is at n % steps
}

// update calls change with the value of the step that now is in.
func (s *series[T]) update(now time.Time, change func(*T)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	change(&s.ring[s.newest%steps])
}

// read returns a copy of the steps up to now, oldest first.
func (s *series[T]) read(now time.Time) []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	oldest := (s.newest + 1) % steps
	return append(append(make([]T, 0, steps), s.ring[oldest:]...), s.ring[:oldest]...)
}

// advance empties the steps that have begun since it was last called. If the clock was set
// back, the latest step goes on until the clock has caught up.
func (s *series[T]) advance(now time.Time) {
	var empty T
	step := stepAt(now)
	for n := max(s.newest+1, step-steps+1); n <= step; n++ {
		s.ring[n%steps] = empty
	}
	s.newest = max(s.newest, step)
}

const (
	shortest           = 50 * time.Microsecond // where the first bucket of a Durations begins
	bucketsPerDoubling = 4
)

// Durations is a histogram that tells apart durations from 50 µs to two days. Others count
// as the nearer of these ends.
type Durations struct {
	buckets [32 * bucketsPerDoubling]uint32
}

func (d *Durations) add(took time.Duration) {
	bucket := int(bucketsPerDoubling * math.Log2(float64(max(took, shortest))/float64(shortest)))
	d.buckets[min(bucket, len(d.buckets)-1)]++
}

func (d *Durations) merge(other *Durations) {
	for i, n := range other.buckets {
		d.buckets[i] += n
	}
}

// Quantile returns, to within a tenth, the duration that the share q of them did not exceed.
// It reports false if there are none.
func (d *Durations) Quantile(q float64) (time.Duration, bool) {
	var total, seen float64
	for _, n := range d.buckets {
		total += float64(n)
	}
	for i, n := range d.buckets {
		if seen += float64(n); n > 0 && seen >= q*total {
			return time.Duration(float64(shortest) * math.Exp2((float64(i)+0.5)/bucketsPerDoubling)), true
		}
	}
	return 0, false
}
