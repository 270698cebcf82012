package files

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
)

// A catalogueExport is the items, or the users, of a store on their way to a file.
type catalogueExport struct {
	entity   string
	all      iter.Seq2[ingest.Item, error] // a user is an item that was never published
	features *featureclient.Client
	now      time.Time // when families are read

	attributes []string // by [attr.Key], in order
	families   []featureclient.FamilyFeature
	unnamed    int
	expiring   bool // some item has a time of expiry
}

// survey reads all once, to learn which columns its file needs.
func survey(entity string, features *featureclient.Client, now time.Time, all iter.Seq2[ingest.Item, error]) (*catalogueExport, error) {
	c := &catalogueExport{entity: entity, all: all, features: features, now: now}
	names := map[string]bool{}
	for item, err := range all {
		if err != nil {
			return nil, fmt.Errorf("read %ss: %w", entity, err)
		}
		if item.ID == "" {
			c.unnamed++
		}
		c.expiring = c.expiring || !item.Expires.IsZero()
		for name := range item.Attributes {
			names[attr.Key(name)] = true
		}
	}
	for _, family := range familiesOf(features.Schema(), entity) {
		for _, feature := range family.Features {
			// An attribute from before the family was declared is never read.
			delete(names, attr.Key(feature.Name))
			c.families = append(c.families, feature)
		}
	}
	c.attributes = slices.Sorted(maps.Keys(names))
	return c, nil
}

// has reports whether an attribute or a feature has a name, which is in lower case.
func (c *catalogueExport) has(name string) bool {
	return slices.Contains(c.attributes, name) ||
		slices.ContainsFunc(c.families, func(f featureclient.FamilyFeature) bool { return attr.Key(f.Name) == name })
}

// write fills a file, which has no column of publication, or of expiry, if its name is empty.
func (c *catalogueExport) write(ctx context.Context, file *output, idColumn, publishedColumn, expiresColumn string) error {
	headings := []table.Heading{{Name: idColumn}}
	if publishedColumn != "" {
		headings = append(headings, table.Heading{Name: publishedColumn, Type: table.Time})
	}
	if expiresColumn != "" {
		headings = append(headings, table.Heading{Name: expiresColumn, Type: table.Time})
	}
	places := map[string]int{}
	for _, name := range c.attributes {
		places[name], headings = len(headings), append(headings, table.Heading{Name: name})
	}
	firstFeature := len(headings)
	for _, feature := range c.families {
		headings = append(headings, table.Heading{Name: feature.Name})
	}
	if err := file.start(headings); err != nil {
		return err
	}

	row := make([]any, len(headings))
	writeRow := func(item ingest.Item, columns []*pipeline.Data, slot int, wasPut bool) error {
		clear(row)
		if row[0] = item.ID; !item.Published.IsZero() {
			row[1] = item.Published
		}
		if !item.Expires.IsZero() {
			row[2] = item.Expires
		}
		for name, text := range item.Attributes {
			place, ok := places[attr.Key(name)]
			if !ok {
				continue
			}
			if row[place] != nil && row[place] != text {
				return fmt.Errorf("the attribute %q has two spellings with different values, and a file has one column for both; remove one", name)
			}
			row[place] = text
		}
		for i, column := range columns {
			value, err := storedValue(ctx, c.features, column, slot)
			if err != nil {
				return err
			}
			row[firstFeature+i] = textCell(familyText(value))
		}
		// An import would put the item, and the stage known would then pass it. Its events name it anyway.
		if !wasPut && !slices.ContainsFunc(row[1:], func(cell any) bool { return cell != nil }) {
			return nil
		}
		return file.write(row)
	}
	return inBatches(ctx, c.all, familyBatch, func(ctx context.Context, batch []ingest.Item) error {
		batch = slices.DeleteFunc(batch, func(item ingest.Item) bool { return item.ID == "" })
		ids := make([]pipeline.ID, len(batch))
		for i, item := range batch {
			ids[i] = pipeline.IDOf(item.ID)
		}
		columns, err := c.readFamilies(ctx, ids)
		if err != nil {
			return err
		}
		catalogued := pipeline.Data{Name: featureclient.Catalogued, Type: pipeline.TypeFloat}
		if c.entity == featureclient.Item {
			if err := c.features.Read(ctx, c.entity, ids, c.now, &catalogued); err != nil {
				return err
			}
		}
		for slot, item := range batch {
			wasPut := c.entity != featureclient.Item || catalogued.Floats[slot] == 1
			if err := writeRow(item, columns, slot, wasPut); err != nil {
				return fmt.Errorf("%s %s: %w", c.entity, table.Quote(item.ID), err)
			}
		}
		return nil
	})
}

func (c *catalogueExport) readFamilies(ctx context.Context, ids []pipeline.ID) (columns []*pipeline.Data, _ error) {
	if len(c.families) == 0 {
		return nil, nil
	}
	for _, feature := range c.families {
		columns = append(columns, &pipeline.Data{Name: feature.Name, Type: feature.Type})
	}
	return columns, c.features.Read(ctx, c.entity, ids, c.now, columns...)
}

// familyText is the inverse of [familyValue].
func familyText(value any) string {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 64)
	case int64:
		return strconv.FormatInt(value, 10)
	case string:
		return value
	case []string:
		return attr.List(value)
	case []float32:
		numbers := make([]string, len(value))
		for i, x := range value {
			numbers[i] = strconv.FormatFloat(float64(x), 'g', -1, 32)
		}
		return attr.List(numbers)
	}
	return ""
}

// usersOf yields the users whom the store lists. A family keeps only the hash of an id, so if
// users have families, it also yields everyone else whom the events name.
func usersOf(ctx context.Context, store Store, schema featureclient.Schema) iter.Seq2[ingest.Item, error] {
	return func(yield func(ingest.Item, error) bool) {
		hasFamilies, seen := len(familiesOf(schema, featureclient.User)) > 0, map[pipeline.ID]bool{}
		for user, err := range store.Users(ctx) {
			if !yield(ingest.Item{ID: user.ID, Attributes: user.Attributes}, err) || err != nil {
				return
			}
			if hasFamilies {
				seen[pipeline.IDOf(user.ID)] = true
			}
		}
		if !hasFamilies {
			return
		}
		for e, err := range store.Events(ctx) {
			id := pipeline.IDOf(e.User)
			if (err != nil || !seen[id]) && !yield(ingest.Item{ID: e.User}, err) {
				return
			}
			seen[id] = true
		}
	}
}
