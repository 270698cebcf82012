package embedded_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/store/embedded"
)

var errInjected = errors.New("injected fault")

// A tally counts what happened, by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

// A faultyStore is a store whose calls fail, stall or lose their replies.
type faultyStore struct {
	*embedded.Store
	seen *tally

	mu  sync.Mutex
	rng *rand.Rand // nil for no faults
}

func (s *faultyStore) setFaults(rng *rand.Rand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rng = rng
}

// call does do, but for faults, each of which befalls one call in odds.
func (s *faultyStore) call(name string, odds int, do func() error) error {
	s.mu.Lock()
	fault := -1
	if s.rng != nil {
		fault = s.rng.IntN(odds)
	}
	s.mu.Unlock()
	switch fault {
	case 0:
		s.seen.add(name + ": error")
		return errInjected
	case 1:
		if err := do(); err != nil {
			return err
		}
		s.seen.add(name + ": lost reply")
		return errInjected
	case 2:
		s.seen.add(name + ": delay")
		time.Sleep(delay)
	}
	return do()
}

// A write goes on after its caller has given up, as one that has been sent does.

func (s *faultyStore) AppendHistory(ctx context.Context, rows []dedupclient.Row) error {
	return s.call("write history", 100, func() error { return s.Store.AppendHistory(context.WithoutCancel(ctx), rows) })
}

func (s *faultyStore) Claim(ctx context.Context, rules ingest.Rules) (ingest.Ledger, error) {
	ledger, err := s.Store.Claim(ctx, rules)
	return faultyLedger{ledger, s}, err
}

type faultyLedger struct {
	ingest.Ledger
	store *faultyStore
}

func (l faultyLedger) Append(ctx context.Context, batches []*ingest.Batch) error {
	return l.store.call("write events", 10, func() error { return l.Ledger.Append(context.WithoutCancel(ctx), batches) })
}

func (s *faultyStore) ScanHistory(ctx context.Context, user string, kind dedupclient.Kind, since time.Time, limit int, yield func(dedupclient.Row) bool) error {
	return s.call("read history", 200, func() error { return s.Store.ScanHistory(ctx, user, kind, since, limit, yield) })
}

func (s *faultyStore) ReadCounters(ctx context.Context, entity string, ids []pipeline.ID, minute int64, queries []featureclient.CounterQuery) (counted bool, err error) {
	err = s.call("read counters", 30, func() (err error) {
		counted, err = s.Store.ReadCounters(ctx, entity, ids, minute, queries)
		return err
	})
	return counted, err
}

func (s *faultyStore) ReadLists(ctx context.Context, names []string) (lists [][]byte, err error) {
	err = s.call("read lists", 30, func() (err error) {
		lists, err = s.Store.ReadLists(ctx, names)
		return err
	})
	return lists, err
}

func (s *faultyStore) ReadEntries(ctx context.Context, names []string, into [][]featureclient.Entry) (others []int, err error) {
	err = s.call("read entries", 100, func() (err error) {
		others, err = s.Store.ReadEntries(ctx, names, into)
		return err
	})
	return others, err
}
