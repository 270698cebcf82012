package winnow

import (
	"context"
	"time"
)

// WithClockAhead gives a service a machine whose clock is wrong by d.
func WithClockAhead(d time.Duration) Option {
	return func(o *options) { o.clock = func() time.Time { return time.Now().Add(d) } }
}

// EraseHistoryAlone does what a dedup client's Erase does, on the stores of a service.
func EraseHistoryAlone(ctx context.Context, s *Service, user string) error {
	return s.stores.directHistory.Erase(ctx, user)
}
