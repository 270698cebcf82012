package kafka

import "time"

// Progress says how a [Consumer] keeps up with its topic.
type Progress struct {
	// Backlog is the number of records that were not yet stored when it was Measured. That
	// happens every two seconds, while the brokers answer.
	Backlog  int64
	Measured time.Time
	// Storing is how long the records in hand have been waiting for the store.
	Storing time.Duration
	// Dead records could not be understood, and Lost ones were deleted before they were read.
	// Both count from when the consumer was made.
	Dead, Lost int64
}

// Progress may be called at any time, from any goroutine.
func (c *Consumer) Progress() Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := Progress{Measured: c.surveyed, Dead: c.metrics.dead.Load(), Lost: c.lost}
	for _, records := range c.lag {
		p.Backlog += records
	}
	if !c.taken.IsZero() {
		p.Storing = time.Since(c.taken)
	}
	return p
}

func (c *Consumer) setTaken(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken = t
}
