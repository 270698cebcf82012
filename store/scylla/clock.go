package scylla

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
)

// A clock tells the cluster's time. The cluster orders writes by the timestamps that their writers
// give them, so by its own clock a process that ran behind could not delete what another had just
// written, and one that ran ahead would delete what was yet to come.
type clock struct {
	local func() time.Time
	last  atomic.Pointer[reading]
}

// A reading is one moment by both clocks.
type reading struct{ local, cluster time.Time }

// newClock returns a clock that agrees with the local one until it is set.
func newClock(local func() time.Time) *clock {
	c, now := &clock{local: local}, local()
	c.last.Store(&reading{now, now.Round(0)})
	return c
}

// now is not moved by a step of the system's clock, since it measures from the last reading.
func (c *clock) now() time.Time { return c.at(c.local()) }

func (c *clock) at(local time.Time) time.Time {
	last := c.last.Load()
	return last.cluster.Add(local.Sub(last.local))
}

// set asks a node for the time. The answer is from some moment during the query, so the clock moves
// no further than it must to agree with it, and a slow answer does no harm.
func (c *clock) set(ctx context.Context, session *gocql.Session) error {
	var millis int64
	asked := c.local()
	if err := session.Query("SELECT toUnixTimestamp(now()) FROM system.local WHERE key = 'local'").WithContext(ctx).Scan(&millis); err != nil {
		return err
	}
	answered := c.local()
	earliest := time.UnixMilli(millis)
	latest := earliest.Add(time.Millisecond + answered.Sub(asked))
	switch now := c.at(answered); {
	case now.Before(earliest):
		c.last.Store(&reading{answered, earliest})
	case now.After(latest):
		c.last.Store(&reading{answered, latest})
	}
	return nil
}

// Now returns the time by the cluster's clock, which the store asks for each second and dates its
// writes by. Processes that share a cluster agree on it, however far apart their own clocks are.
func (s *Store) Now() time.Time { return s.clock.now() }

// setClock sets the clock for the first time.
func (s *Store) setClock(ctx context.Context, session *gocql.Session) error {
	const tries = 3 // The first is slow, since it prepares the statement.
	for range tries {
		if err := s.clock.set(ctx, session); err != nil {
			return failure(ctx, "read the cluster's clock", err)
		}
	}
	if ahead := s.cfg.Clock().Sub(s.Now()); ahead.Abs() > time.Second {
		s.cfg.Logger.Warn("scylla: this machine's clock differs from the cluster's, by which writes are dated", "ahead_by", ahead.Round(time.Millisecond))
	}
	return nil
}
