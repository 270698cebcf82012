package dedupclient

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// A Pool is where an item stands with a user. A feed shows the lower pools first.
type Pool uint8

// The pools, in the order that they are shown.
const (
	PoolUnseen Pool = iota // no signal, or the last has expired
	PoolIntrigued
	PoolIgnored
)

// String returns "unseen", "intrigued" or "ignored".
func (p Pool) String() string { return [...]string{"unseen", "intrigued", "ignored"}[p] }

// IntentRules say how signals move an item between pools. An intrigued signal always
// takes effect. An ignored one does unless the item is intrigued and was last
// signalled so less than Hold before. Within a millisecond, intrigued comes first.
type IntentRules struct {
	Hold time.Duration
	// IntriguedFor and IgnoredFor are how long an item stays in a pool after the
	// signal that put it there. It is then unseen again.
	IntriguedFor, IgnoredFor time.Duration
	// MaxItems bounds the read to the latest items with each kind of signal; 0 reads
	// none. An older signal is treated as if it had never been sent.
	MaxItems int
}

// An Intent is the pools of one user at one time. It is safe for concurrent reads.
type Intent struct {
	index    idset.Index[pipeline.ID]
	pools    []Pool // by the index's number
	items    [PoolIgnored + 1][]pipeline.ID
	rules    IntentRules
	rowsRead int
}

// ReadIntent reads a user's signals, and applies the rules as of now, or of the
// present if now is zero.
//
// The rules need only the latest signal of each kind on an item. So a signal is
// stored with no read, as a [Row] with its exact time, and the order in which
// signals arrive does not matter.
func ReadIntent(ctx context.Context, history History, user string, now time.Time, rules IntentRules) (*Intent, error) {
	if min(rules.Hold, rules.IntriguedFor, rules.IgnoredFor) < 0 {
		return nil, fmt.Errorf("%w: the times of the intent rules may not be negative", pipeline.ErrInvalid)
	}
	now = orNow(now)
	hold := min(rules.Hold, rules.IntriguedFor) // an item that has expired holds nothing off
	// An expired signal still matters while one that it replaced, or held off, has not expired.
	seen, err := history.Read(ctx, Query{
		User: user, Now: now,
		Intrigued: Window{rules.MaxItems, max(rules.IntriguedFor, rules.IgnoredFor+min(hold, math.MaxInt64-rules.IgnoredFor))},
		Ignored:   Window{rules.MaxItems, max(rules.IntriguedFor, rules.IgnoredFor)},
	})
	if err != nil {
		return nil, err
	}
	defer seen.Release()

	in := &Intent{rules: rules, rowsRead: seen.RowsRead()}
	most := seen.of(Intrigued).ids.Len() + seen.of(Ignored).ids.Len()
	in.index.Reset(most)
	type signals struct {
		id     pipeline.ID
		latest [2]time.Time // intrigued, then ignored; zero if there is none
	}
	all := make([]signals, 0, most)
	var ids []pipeline.ID
	for k, kind := range [...]Kind{Intrigued, Ignored} {
		for _, row := range seen.Rows(kind) {
			if ids, err = Decode(ids[:0], row.Items); err != nil {
				return nil, err
			}
			for _, id := range ids {
				n, fresh := in.index.Number(id)
				if fresh {
					all = append(all, signals{id: id})
				}
				all[n].latest[k] = later(all[n].latest[k], row.Time)
			}
		}
	}
	in.pools = make([]Pool, len(all))
	for n, s := range all {
		pool, expires := PoolIntrigued, s.latest[0].Add(rules.IntriguedFor)
		if !s.latest[1].Before(s.latest[0].Add(hold)) {
			pool, expires = PoolIgnored, s.latest[1].Add(rules.IgnoredFor)
		}
		if now.Before(expires) {
			in.pools[n], in.items[pool] = pool, append(in.items[pool], s.id)
		}
	}
	return in, nil
}

// Pool returns the pool of an item.
func (in *Intent) Pool(id pipeline.ID) Pool {
	if n, ok := in.index.Find(id); ok {
		return in.pools[n]
	}
	return PoolUnseen
}

// Items returns the items of the intrigued or the ignored pool, in no particular
// order. The slice must not be changed.
func (in *Intent) Items(pool Pool) []pipeline.ID { return in.items[pool] }

// Rules returns the rules that it was read with.
func (in *Intent) Rules() IntentRules { return in.rules }

// RowsRead returns how many stored rows it was made from.
func (in *Intent) RowsRead() int { return in.rowsRead }
