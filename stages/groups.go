package stages

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// noGroup is the group of an item that lacks the attribute.
const noGroup pipeline.ID = math.MaxUint64

// A grouping puts items in groups by an attribute. It serves the stages that compare
// candidates with the items in a history, for which no column of the batch would do.
type grouping struct {
	features  Features
	attribute string
	typ       pipeline.Type // a label or an int
}

func newGrouping(features Features, attribute string) (grouping, error) {
	g := grouping{features, attribute, pipeline.TypeLabel}
	typ, err := features.TypeOf(featureclient.Item, attribute)
	switch {
	case err != nil:
		return g, err
	case typ == pipeline.TypeInt:
		g.typ = typ
	case typ == pipeline.TypeList || typ == pipeline.TypeVector:
		return g, fmt.Errorf("%q is a %s, but an item can be grouped only by a label or an int", attribute, typ)
	case typ == pipeline.TypeFloat:
		// An undeclared attribute of digits passes for a float, and can be read as a label.
		// Reading it for no items tells it from a counter or a declared float.
		if _, err := g.of(context.Background(), nil, time.Now()); err != nil {
			return g, err
		}
	}
	return g, nil
}

// of returns the group of each item. A value that is an item's id gives that item's [pipeline.ID].
// Even a partial failure is an error, since an item of unknown group could break any limit.
func (g grouping) of(ctx context.Context, ids []pipeline.ID, at time.Time) ([]pipeline.ID, error) {
	values := &pipeline.Data{Name: g.attribute, Type: g.typ}
	if err := g.features.Read(ctx, featureclient.Item, ids, at, values); err != nil {
		return nil, fmt.Errorf("read the attribute %q: %w", g.attribute, err)
	}
	for i, label := range values.Labels {
		// Data frames write the id 318 as 318.0 in a column that has gaps.
		if whole, cut := strings.CutSuffix(label, ".0"); cut && !pipeline.IDOf(whole).Hashed() {
			values.Labels[i] = whole
		}
	}
	groups := make([]pipeline.ID, 0, len(ids))
	for i := range ids {
		if groups = attr.AppendKeys(groups, values, i); len(groups) == i {
			groups = append(groups, noGroup)
		}
	}
	return groups, nil
}
