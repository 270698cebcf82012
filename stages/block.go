package stages

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
)

// Block excludes the given items. It is [pipeline.Mandatory].
func Block(ids ...string) pipeline.Excluder {
	var blocked idset.Set[pipeline.ID]
	spec := pipeline.Spec{Name: "block", Mandatory: true}
	for _, id := range ids {
		if err := pipeline.CheckID(id); err != nil {
			spec.Err = fmt.Errorf("an item's id %w", err)
		}
		blocked.Add(pipeline.IDOf(id))
	}
	return pipeline.ExcluderFunc(spec,
		func(context.Context, *pipeline.Request) (pipeline.Set, error) { return &blocked, nil })
}

// BlockListed excludes the items of a stored list, named as for [List], so that
// a takedown needs no restart. It is [pipeline.Mandatory].
func BlockListed(features Lists, name string) pipeline.Excluder {
	type indexed struct {
		idset.Set[pipeline.ID]
		first *featureclient.Entry // lists are immutable, so this identifies one
	}
	var last atomic.Pointer[indexed]
	return pipeline.ExcluderFunc(pipeline.Spec{Name: "block", Mandatory: true, Catalogue: catalogueOf(features), Err: checkListName(name)},
		func(ctx context.Context, req *pipeline.Request) (pipeline.Set, error) {
			entries, err := readList(ctx, features, name, req)
			if err != nil || len(entries) == 0 {
				return nil, err
			}
			if _, ok := req.Followed(); ok {
				req.Note("It is on the list %s.", name)
			}
			blocked := last.Load()
			if blocked == nil || blocked.first != &entries[0] {
				blocked = &indexed{first: &entries[0]}
				blocked.Reset(len(entries))
				for _, e := range entries {
					blocked.Add(e.ID)
				}
				last.Store(blocked)
			}
			return blocked, nil
		})
}
