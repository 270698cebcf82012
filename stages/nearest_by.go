package stages

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/idset"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/internal/ann"
)

// NewIndexBy returns an index that also knows which items have each value of an attribute, for
// [NearestSource.By]. The schema must declare that attribute as a label, an int or a list.
// [Index.Load] and [Index.Refresh] read it with the vectors; after [Index.Replace] no item has a value.
func NewIndexBy(metric Metric, attribute string) *Index {
	return &Index{metric: metric, attribute: attribute}
}

// By returns a source that searches only the items that by chooses. The fewer they are, the less
// it costs, whereas a filter after the source makes it search deeper. The index must come from
// [NewIndexBy], with the same attribute.
func (s NearestSource) By(features Features, by By) NearestSource {
	_, err := groupingType(features, by.Attribute)
	if err == nil && by.Attribute != s.index.attribute {
		err = fmt.Errorf("its index was not made by NewIndexBy with the attribute %q", by.Attribute)
	}
	if err == nil {
		s.origins, err = by.origins(features)
	}
	s.source.spec.Err = cmp.Or(s.source.spec.Err, err)
	return s
}

// groupingType returns the type of an attribute that items can be grouped by.
func groupingType(features Features, attribute string) (pipeline.Type, error) {
	typ, err := features.TypeOf(featureclient.Item, attribute)
	declared := slices.Contains(features.Schema().Declaring(attribute), featureclient.Item)
	if !declared || typ == pipeline.TypeFloat || typ == pipeline.TypeVector {
		return 0, fmt.Errorf("by is %q, and must be an item attribute that is declared as a label, an int or a list", attribute)
	}
	return typ, err
}

// chosen returns the items of f that a request is to be offered, or nil for all of them.
func (s NearestSource) chosen(ctx context.Context, req *pipeline.Request, f *filling) (*ann.Subset, error) {
	for _, origin := range s.origins {
		values, err := origin(ctx, req)
		if err != nil {
			return nil, err
		}
		if len(values) == 0 {
			continue
		}
		var subsets []ann.Subset
		for _, value := range slices.Compact(slices.Sorted(slices.Values(values))) {
			if subset, ok := f.byValue[value]; ok {
				subsets = append(subsets, subset)
			}
		}
		return new(f.Union(subsets...)), nil
	}
	return nil, nil
}

// valueGroups gathers the items that have each value of an attribute, during a load.
type valueGroups struct {
	column  pipeline.Data
	read    idset.Set[pipeline.ID]        // the items whose values this load has read
	members map[pipeline.ID][]pipeline.ID // by value
}

// add takes the values of ids from the column.
func (g *valueGroups) add(ids []pipeline.ID) {
	g.read.Add(ids...)
	var values []pipeline.ID
	for row, id := range ids {
		values = appendValues(values[:0], &g.column, row)
		for _, value := range values {
			g.members[value] = append(g.members[value], id)
		}
	}
}

// subsets returns the items of index by value. Those that were not read keep their values in old.
func (g *valueGroups) subsets(index *ann.Index, old *filling) map[pipeline.ID]ann.Subset {
	for value, subset := range old.byValue {
		for id := range old.Members(subset) {
			if !g.read.Contains(id) {
				g.members[value] = append(g.members[value], id)
			}
		}
	}
	subsets := make(map[pipeline.ID]ann.Subset, len(g.members))
	for value, ids := range g.members {
		subsets[value] = index.Subset(ids)
	}
	return subsets
}
