package featureclient

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// Labels returns, in order, the names of an entity's attributes that hold text: those
// that the schema declares so, and those that the store has seen and it does not declare.
func (c *Client) Labels(ctx context.Context, entity string) ([]string, error) {
	m, err := c.describe(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, a := range c.schema.Attributes {
		if a.Entity == entity && a.Type == pipeline.TypeLabel {
			names = append(names, a.Name)
		}
	}
	for canonical, spellings := range m.Spellings(entity, c.declared[entity]) {
		if c.declared[entity].Type(canonical) != 0 {
			continue
		}
		name := spellings[len(spellings)-1]
		if typ, err := c.typeOf(ctx, feature{entity, name}); err == nil && typ == pipeline.TypeLabel {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// ColumnTypes returns the types of column that a pipeline can fill from a feature. The
// first suits it best, and is that of [Client.TypeOf] but in one case: an undeclared
// attribute that was a float stays one for pipelines, whatever text comes later. Undeclared
// booleans, long integers and digits such as 007 can be floats too.
func (c *Client) ColumnTypes(entity, name string) ([]pipeline.Type, error) {
	typ, err := c.TypeOf(entity, name)
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	f, err := c.resolve(ctx, feature{entity, name})
	if err != nil || typ == pipeline.TypeFloat || c.declaredType(f) != 0 {
		return []pipeline.Type{typ}, err
	}
	m, err := c.describe(ctx)
	if err != nil {
		return nil, err
	}
	switch kind, _ := m.Kind(entity, name, c.declared[entity]); kind {
	case attr.Words:
		return []pipeline.Type{typ}, nil
	case attr.Mixed:
		return []pipeline.Type{pipeline.TypeFloat, typ}, nil
	}
	return []pipeline.Type{typ, pipeline.TypeFloat}, nil
}

// NeedNumbers notes that a pipeline reads a feature as a number, as stages.Fetch does
// unasked. If it is an undeclared attribute, an ingest.Writer with
// this client then refuses to give it text that the pipeline would find missing.
func (c *Client) NeedNumbers(entity, name string) {
	if c.declaredType(feature{entity, name}) == 0 {
		c.numbers.Store(feature{entity, attr.Key(name)}, true)
	}
}

// NeedsNumbers reports whether [Client.NeedNumbers] holds for an attribute.
func (c *Client) NeedsNumbers(entity, name string) bool {
	_, needed := c.numbers.Load(feature{entity, attr.Key(name)})
	return needed
}

func (c *Client) readAttributes(ctx context.Context, source rowSource, entity string, ids []pipeline.ID, columns []*pipeline.Data) error {
	names := make([]string, len(columns))
	for j, d := range columns {
		names[j] = d.Name
	}
	picker := c.declared[entity].Picker(names...)
	return source.ReadAttributes(ctx, entity, ids, func(i int, row []byte) error {
		texts, err := picker.Pick(row)
		if err != nil {
			return fmt.Errorf("attributes of %s %d: %w", entity, ids[i], err)
		}
		for j, d := range columns {
			switch {
			case d.Name == Catalogued && entity == Item:
				d.Floats[i] = 1
			case texts[j] == nil:
			case d.Type == pipeline.TypeList:
				d.Lists[i] = c.rememberElements(attr.Elements(string(texts[j])))
			default:
				attr.Set(d, i, string(texts[j]))
			}
		}
		return nil
	})
}

// rememberElements returns the ids of a list's elements, and keeps their texts at hand.
func (c *Client) rememberElements(elements []string) []pipeline.ID {
	ids := make([]pipeline.ID, len(elements))
	for i, text := range elements {
		ids[i] = pipeline.IDOf(text)
		if ids[i].Hashed() && len(text) <= pipeline.MaxIDLength && !c.elements.Contains(ids[i]) {
			c.elements.Add(ids[i], strings.Clone(text))
		}
	}
	return ids
}

// ElementNames returns the text of each of elements, in order. They are ids from the
// lists that [Client.Read] gave for the named feature of owners.
func (c *Client) ElementNames(ctx context.Context, entity, name string, owners []pipeline.ID, at time.Time, elements []pipeline.ID) ([]string, error) {
	f, err := c.resolve(ctx, feature{entity, name})
	if err != nil {
		return nil, err
	}
	if c.familyMembers[f] != nil {
		return c.Names(ctx, elements)
	}
	texts := c.namesAtHand(elements)
	if !slices.Contains(texts, "") {
		return texts, nil
	}
	// An attribute's elements are stored only in its own text.
	stored := pipeline.Data{Name: name, Type: pipeline.TypeLabel}
	if err := c.Read(ctx, entity, owners, at, &stored); err != nil {
		return nil, err
	}
	found := map[pipeline.ID]string{}
	for _, list := range stored.Labels {
		for _, text := range attr.Elements(list) {
			found[pipeline.IDOf(text)] = text
		}
	}
	for i, id := range elements {
		if texts[i] == "" {
			texts[i] = found[id]
		}
	}
	return texts, nil
}
