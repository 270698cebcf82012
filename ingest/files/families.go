package files

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/family"
	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
)

// familyBatch keeps a write of the widest vectors within the limit of one call.
const familyBatch = 500

// familiesOf returns the families whose rows are keyed by entity.
func familiesOf(schema featureclient.Schema, entity string) []featureclient.Family {
	return slices.DeleteFunc(slices.Clone(schema.Families), func(f featureclient.Family) bool {
		if f.Kind == featureclient.CandidateFamily {
			return cmp.Or(f.Entity, featureclient.Item) != entity
		}
		return cmp.Or(f.Entity, featureclient.User) != entity
	})
}

// familyValue returns the text of a cell as a value of the feature, or nil if it is
// missing. What the family would refuse is refused here, where the line is known.
func familyValue(c *table.Column, feature featureclient.FamilyFeature, text string) (any, error) {
	value, ok := attr.Value(feature.Type, text)
	if !ok {
		return nil, c.Errorf("%s is not of type %s", table.Quote(text), feature.Type)
	}
	if _, err := family.Feature(feature).Append(nil, value, map[pipeline.ID]string{}); err != nil {
		return nil, c.Errorf("the value %w", err)
	}
	return value, nil
}

// StoreFamilies writes the columns of the items and users files that a family declares,
// as of now. As with attributes, a value that the files lack stays as it was.
func (d *Dataset) StoreFamilies(ctx context.Context, features *featureclient.Client, now time.Time) error {
	for _, c := range []*Catalogue{&d.Items, &d.Users} {
		if !c.hasFeatures {
			continue
		}
		if err := storeFamilies(ctx, features, c.schema, c.entity, c.entries(), now); err != nil {
			return err
		}
	}
	return nil
}

func storeFamilies(ctx context.Context, features *featureclient.Client, schema featureclient.Schema, entity string, all iter.Seq2[entry, error], now time.Time) error {
	err := inBatches(ctx, all, familyBatch, func(ctx context.Context, batch []entry) error {
		// The newest write wins, so a later row of the file must be newer.
		now = now.Add(time.Microsecond)
		for _, f := range familiesOf(schema, entity) {
			rows := familyRows(f, batch)
			if f.Layout == featureclient.Packed {
				if err := keepStored(ctx, features, entity, f, now, rows); err != nil {
					return fmt.Errorf("read family %s: %w", f.Name, err)
				}
			}
			if err := features.PutFamily(ctx, f.Name, now, rows); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("store the families of %ss: %w", entity, err)
	}
	return nil
}

// familyRows returns a row for each id that has values of f, with its repeats merged.
func familyRows(f featureclient.Family, batch []entry) []featureclient.FamilyRow {
	var rows []featureclient.FamilyRow
	byID := map[string]map[string]any{}
	for _, e := range batch {
		values := e.families[f.Name]
		if earlier := byID[e.ID]; earlier != nil {
			maps.Copy(earlier, values)
		} else if values != nil {
			rows, byID[e.ID] = append(rows, featureclient.FamilyRow{ID: e.ID, Values: values}), values
		}
	}
	return rows
}

// keepStored fills the gaps in rows from the store, since a write replaces a packed row whole.
func keepStored(ctx context.Context, features *featureclient.Client, entity string, f featureclient.Family, now time.Time, rows []featureclient.FamilyRow) error {
	var (
		partial []featureclient.FamilyRow
		ids     []pipeline.ID
		columns []*pipeline.Data
	)
	for _, row := range rows {
		if len(row.Values) < len(f.Features) {
			partial, ids = append(partial, row), append(ids, pipeline.IDOf(row.ID))
		}
	}
	if len(partial) == 0 {
		return nil
	}
	for _, feature := range f.Features {
		columns = append(columns, &pipeline.Data{Name: feature.Name, Type: feature.Type})
	}
	err := features.Read(ctx, entity, ids, now, columns...)
	for i, row := range partial {
		for _, column := range columns {
			if err == nil && row.Values[column.Name] == nil {
				row.Values[column.Name], err = storedValue(ctx, features, column, i)
			}
		}
	}
	return err
}

// storedValue returns slot i of d as a family takes it, or nil if it is missing.
func storedValue(ctx context.Context, names pipeline.Namer, d *pipeline.Data, i int) (any, error) {
	switch {
	case d.Type == pipeline.TypeFloat && !math.IsNaN(d.Floats[i]):
		return d.Floats[i], nil
	case d.Type == pipeline.TypeInt && d.Ints[i] != pipeline.MissingInt:
		return d.Ints[i], nil
	case d.Type == pipeline.TypeLabel && d.Labels[i] != "":
		return d.Labels[i], nil
	case d.Type == pipeline.TypeList && d.Lists[i] != nil:
		return names.Names(ctx, d.Lists[i])
	case d.Type == pipeline.TypeVector && d.Vectors[i] != nil:
		return d.Vectors[i], nil
	}
	return nil, nil
}
