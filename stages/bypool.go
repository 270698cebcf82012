package stages

import (
	"cmp"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/pipeline"
)

// ByPool orders candidates by pool (unseen, intrigued, ignored) and within a pool by
// score, and names each one's pool in the label column "pool". It needs an [Intent];
// if that was skipped, the order and the column are left as they are.
//
// Selectors after it start from its order, and a scorer would undo it. In an
// [Arrange], the rules before it may reach into a later pool, and those after it
// choose within the earliest.
func ByPool() Rule {
	key, column := IntentKey(), pipeline.Label("pool")
	return Rule{pipeline.Spec{Name: "by_pool", Reads: keys(key), Writes: keys(column)}, func(p *Layout) RuleState {
		intent, ok := key.Get(p.req)
		if !ok {
			return RuleState{}
		}
		pools, labels := make([]dedupclient.Pool, p.batch.Len()), column.In(p.batch)
		for row, id := range p.batch.IDs() {
			pools[row] = intent.Pool(id)
			labels[row] = pools[row].String()
		}
		slices.SortStableFunc(p.rows, func(a, b int) int { return cmp.Compare(pools[a], pools[b]) })
		return RuleState{Suits: func(row int) bool {
			// An item that a pin holds back does not keep its pool open.
			rest := p.rows[p.slot:]
			first := slices.IndexFunc(rest, func(row int) bool { return !p.IsPinned(row) })
			return first < 0 || pools[row] <= pools[rest[first]]
		}}
	}}
}
