package scylla

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/pipeline"
)

// How long a query waits for its first node before it also asks a second. Writes
// wait longer, as each costs every replica, but must not hang on a frozen node.
const (
	hedgeReads  = 50 * time.Millisecond
	hedgeWrites = 200 * time.Millisecond
)

// A statement is idempotent CQL on one partition, whose key is bound.
type statement struct {
	what        string // for errors
	cql         string
	sample      []any // values of the right types
	consistency gocql.Consistency
	hedge       time.Duration // 0 never asks a second node early
	observer    gocql.QueryObserver
	lane        *lane // nil for history, which never waits its turn
	refusal     error // if set, why the server cannot run it
}

// declare has st prepared on each new session. It is for use while opening.
func (s *Store) declare(st statement) *statement {
	s.statements = append(s.statements, &st)
	return &st
}

// prepare has the driver learn how to route each statement. Left to the first
// query, that may fall in an outage, and gocql would remember the failure and never
// route the statement by token.
func (s *Store) prepare(ctx context.Context, session *gocql.Session) error {
	for _, st := range s.statements {
		key, err := session.Query(st.cql, st.sample...).WithContext(ctx).GetRoutingKey()
		if err != nil {
			return failure(ctx, "prepare to "+st.what, err)
		}
		if len(key) == 0 {
			return invalid("the driver cannot route %q by token", st.cql)
		}
	}
	return nil
}

// do runs a statement in at most five attempts. run executes the query that it is
// given, and may be called twice.
func (s *Store) do(ctx context.Context, st *statement, values []any, run func(*gocql.Query) error) error {
	return s.attempt(ctx, st, func(ctx context.Context, hedge gocql.SpeculativeExecutionPolicy) error {
		return run(s.session.Load().Query(st.cql, values...).Consistency(st.consistency).Observer(st.observer).
			SetSpeculativeExecutionPolicy(hedge).WithContext(ctx))
	})
}

// attempt calls try once or twice, in the statement's lane and behind its breaker.
func (s *Store) attempt(ctx context.Context, st *statement, try func(context.Context, gocql.SpeculativeExecutionPolicy) error) error {
	if st.refusal != nil {
		return st.refusal
	}
	guard := s.breaker
	if st.lane != nil {
		if err := st.lane.enter(ctx); err != nil {
			return failure(ctx, st.what, err)
		}
		defer st.lane.leave()
		guard = st.lane.breaker
	}
	return guard.Do(ctx, func(caller context.Context) error {
		ctx, cancel := context.WithTimeout(caller, s.cfg.Timeout)
		defer cancel()
		var hedge gocql.SpeculativeExecutionPolicy = gocql.NonSpeculativeExecution{}
		if s.replicated && st.hedge > 0 {
			hedge = &gocql.SimpleSpeculativeExecution{NumAttempts: 1, TimeoutDelay: st.hedge}
		}
		err := try(ctx, hedge)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil && retryable(err) {
			// gocql gives up early in two cases: it takes a speculative attempt's
			// failure as final, even for want of a second node, and it mistakes a
			// connection that closes during a prepare for a cancellation.
			err = try(ctx, gocql.NonSpeculativeExecution{})
		}
		if overloaded(err) {
			return fmt.Errorf("%w: scylla: %s: %w", pipeline.ErrOverloaded, st.what, err)
		}
		return failure(caller, st.what, err)
	})
}

// write runs a mutation. All its attempts carry one timestamp, so that a straggler
// cannot undo an erasure that came after it.
func (s *Store) write(ctx context.Context, st *statement, at time.Time, values ...any) error {
	return s.do(ctx, st, values, func(q *gocql.Query) error { return q.WithTimestamp(at.UnixMicro()).Exec() })
}

// writeAll runs a mutation once for each set of values. If they are all for one
// partition, the server applies them atomically and in isolation.
func (s *Store) writeAll(ctx context.Context, st *statement, at time.Time, rows [][]any) error {
	if len(rows) == 1 {
		return s.write(ctx, st, at, rows[0]...)
	}
	return s.writeBatch(ctx, at, mutation{st, rows})
}

// writeBatch sends mutations as one request, with the settings of the first one's statement.
func (s *Store) writeBatch(ctx context.Context, at time.Time, all ...mutation) error {
	st := all[0].st
	return s.attempt(ctx, st, func(ctx context.Context, hedge gocql.SpeculativeExecutionPolicy) error {
		session := s.session.Load()
		batch := session.NewBatch(gocql.UnloggedBatch).WithContext(ctx).WithTimestamp(at.UnixMicro()).SpeculativeExecutionPolicy(hedge)
		batch.SetConsistency(st.consistency)
		for _, m := range all {
			batch.Entries = slices.Grow(batch.Entries, len(m.rows))
			for _, values := range m.rows {
				batch.Entries = append(batch.Entries, gocql.BatchEntry{Stmt: m.st.cql, Args: values, Idempotent: true})
			}
		}
		return session.ExecuteBatch(batch)
	})
}
