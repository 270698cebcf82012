package stages

import (
	"context"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// DropRelated treats an item and its reposts as one. The attribute of a repost holds the id of
// its original, and an original needs none. Once the user has seen any of them, as far back as
// [DropSeen] looks, the rest are dropped, and a page has only the best of them.
//
// It needs a DropSeen on the same history, and belongs after the scorers and before [Top] or
// [Arrange]. It reads the attribute for the candidates and for every item in the history, and
// fails if it cannot.
func DropRelated(history dedupclient.History, features Features, attribute string) pipeline.Selector {
	d := &dropRelated{history: userHistoryKey(history)}
	d.spec = pipeline.Spec{Name: "drop_related", Reads: keys(d.history), FollowsSharedSet: true}
	d.originals, d.spec.Err = newGrouping(features, attribute)
	return d
}

type dropRelated struct {
	spec      pipeline.Spec
	history   pipeline.Value[*userHistory]
	originals grouping
}

func (d *dropRelated) Spec() pipeline.Spec { return d.spec }

func (d *dropRelated) Select(ctx context.Context, req *pipeline.Request, b *pipeline.Batch, rows []int) ([]int, error) {
	isUsedUp, err := d.usedUp(ctx, req)
	if err != nil {
		return nil, err
	}
	originals, err := d.originalsOf(ctx, req, b.IDs())
	if err != nil {
		return nil, err
	}
	var onPage idset.Index[pipeline.ID]
	onPage.Reset(len(rows))
	kept := rows[:0]
	for row, id := range b.IDs() {
		if isUsedUp(id, originals[row]) {
			b.RuleOut(row)
		} else if _, isBest := onPage.Number(originals[row]); isBest {
			kept = append(kept, row)
		}
	}
	if row, ok := b.Followed(); ok && isUsedUp(b.IDs()[row], originals[row]) {
		req.Note("The user has seen an item that it is related to by %s.", d.originals.attribute)
	} else if ok && !slices.Contains(kept, row) {
		req.Note("A better candidate is related to it by %s.", d.originals.attribute)
	}
	return kept, nil
}

// usedUp returns a test of whether the user has seen a relative of a candidate.
func (d *dropRelated) usedUp(ctx context.Context, req *pipeline.Request) (func(id, original pipeline.ID) bool, error) {
	h, ok := d.history.Get(req)
	if !ok { // DropSeen is off, so nothing counts as seen.
		return func(_, _ pipeline.ID) bool { return false }, nil
	}
	meanwhile, err := itemsIn(h.sentMeanwhile())
	if err != nil {
		return nil, err
	}
	justSent, err := d.setOfOriginals(ctx, req, meanwhile)
	if err != nil {
		return nil, err
	}
	seen, err := oncePerRequest(h, d, func() (*idset.Set[pipeline.ID], error) { return d.setOfOriginals(ctx, req, h.seen.IDs()) })
	return func(id, original pipeline.ID) bool {
		// A candidate that was itself seen is here because the feed allows it to repeat.
		return justSent.Contains(original) || seen.Contains(original) && !h.seen.Contains(id)
	}, err
}

func (d *dropRelated) setOfOriginals(ctx context.Context, req *pipeline.Request, ids []pipeline.ID) (*idset.Set[pipeline.ID], error) {
	originals, err := d.originalsOf(ctx, req, ids)
	set := &idset.Set[pipeline.ID]{}
	set.Add(originals...)
	return set, err
}

// originalsOf returns the original of each item, which is the item itself unless it is a repost.
func (d *dropRelated) originalsOf(ctx context.Context, req *pipeline.Request, ids []pipeline.ID) ([]pipeline.ID, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	originals, err := d.originals.of(ctx, ids, req.Now)
	for i, original := range originals {
		if original == noGroup {
			originals[i] = ids[i]
		}
	}
	return originals, err
}
