package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
)

// When actions change their meaning, history is built again from the log. A shared history cannot
// be emptied first: replicas are reading it, and it may have rows that the log does not. So the
// build deletes only the rows that hold an event which no longer belongs. It writes the other
// events of those rows again, after the mark, and so the deletions spare them in whatever order.

// sameRows reports whether two plans make the same history of any log.
func (h *historyPlan) sameRows(other *historyPlan) bool {
	return h.ViewedHash == other.ViewedHash && h.SignalsHash == other.SignalsHash
}

// succeed notes in h what the old plan, and any before it that are not yet pruned, left in a shared history.
func (h *historyPlan) succeed(ctx context.Context, old historyPlan, pruner dedupclient.Pruner) (err error) {
	if pruner == nil || !old.Shared {
		return nil
	}
	if !old.Next.whole() {
		h.Former, h.Mark = old.Former, old.Mark
	}
	if h.sameRows(&old) {
		return nil
	}
	old.Former = nil
	h.Former = append(slices.Clip(h.Former), old)
	if h.Mark, err = pruner.MarkHistory(ctx); err != nil {
		return fmt.Errorf("mark the shared history: %w", err)
	}
	return nil
}

// prune deletes the rows into which a former plan put any of the records, where h does not.
func (h *historyPlan) prune(ctx context.Context, pruner dedupclient.Pruner, records []record) error {
	if pruner == nil || len(h.Former) == 0 {
		return nil
	}
	spans := map[dedupclient.Span]bool{}
	for i := range records {
		r := &records[i]
		for kind := dedupclient.Viewed; kind <= dedupclient.Ignored && !r.erased; kind++ {
			if !h.takes(kind, r) && slices.ContainsFunc(h.Former, func(former historyPlan) bool { return former.takes(kind, r) }) {
				spans[dedupclient.SpanOf(r.user, kind, r.millis)] = true
			}
		}
	}
	if err := pruner.PruneHistory(ctx, slices.Collect(maps.Keys(spans)), h.Mark); err != nil {
		return fmt.Errorf("delete the history of actions that have changed their meaning: %w", err)
	}
	return nil
}
