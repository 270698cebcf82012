package scylla

import (
	"context"

	"github.com/gocql/gocql"

	"github.com/winnowfeed/winnow/ingest"
)

// ownerScope is the key of the owner table's one row.
const ownerScope = "counters"

func (s *Store) declareOwner() {
	f := &s.features
	f.getOwner = s.declareWrite(ownerTable, "SELECT name, ledger, run, position, stamp FROM %s WHERE scope = ?", ownerScope)
	// Not LOCAL_SERIAL: a writer in another datacenter is a second writer too.
	f.getOwner.what, f.getOwner.consistency = "select from "+ownerTable, gocql.Consistency(gocql.Serial)
	f.firstOwner = s.declareWrite(ownerTable,
		"INSERT INTO %s (name, ledger, run, position, stamp, scope) VALUES (?, ?, ?, ?, ?, ?) IF NOT EXISTS",
		"", "", "", 0, 0, ownerScope)
	f.swapOwner = s.declareWrite(ownerTable,
		"UPDATE %s SET name = ?, ledger = ?, run = ?, position = ?, stamp = ? WHERE scope = ? IF run = ? AND stamp <= ?",
		"", "", "", 0, 0, ownerScope, "", 0)
	for _, st := range []*statement{f.getOwner, f.firstOwner, f.swapOwner} {
		st.hedge = 0 // two rounds of Paxos at once only hinder each other
	}
}

// ReadOwner implements ingest.Shared.
func (s *Store) ReadOwner(ctx context.Context) (o ingest.Owner, err error) {
	err = s.do(ctx, s.features.getOwner, []any{ownerScope}, func(q *gocql.Query) error {
		iter := q.Iter()
		iter.Scan(&o.Name, &o.Ledger, &o.Run, &o.Position, &o.Stamp)
		return iter.Close()
	})
	return o, err
}

// SwapOwner implements ingest.Shared, by a lightweight transaction. After an error
// the swap may or may not have happened.
func (s *Store) SwapOwner(ctx context.Context, old, next ingest.Owner) (ingest.Owner, error) {
	if next.Run == "" || next.Stamp <= old.Stamp {
		return ingest.Owner{}, invalid("the next owner needs a run, and a higher stamp than the last")
	}
	st, values := s.features.firstOwner, []any{next.Name, next.Ledger, next.Run, next.Position, next.Stamp, ownerScope}
	if old != (ingest.Owner{}) {
		st, values = s.features.swapOwner, append(values, old.Run, old.Stamp)
	}
	if next.Run != old.Run {
		if err := s.markRunLogged(ctx, next.Run); err != nil {
			return ingest.Owner{}, err
		}
	}
	var applied bool
	err := s.do(ctx, st, values, func(q *gocql.Query) (err error) {
		applied, err = q.SerialConsistency(gocql.Serial).MapScanCAS(map[string]any{})
		return err
	})
	switch {
	case err != nil:
		return ingest.Owner{}, err
	case applied && old.Run != "" && old.Run != next.Run:
		// Only tidiness depends on this, so a failure is no reason to fail the swap.
		_ = s.write(ctx, s.features.log.dropHeads, s.features.stamp(), runScope+old.Run)
		return next, nil
	case applied:
		return next, nil
	}
	return s.ReadOwner(ctx) // which is next after all, if it was a retry that failed
}
