package pipeline

import (
	"context"
	"slices"
	"strconv"
)

// UnnamedLists is in [Page.Degraded] when the texts of a list column could not be read,
// so that the page's columns show hashes in their place.
const UnnamedLists = "list_texts"

// A ListNamer returns the text of each of elements, in order, and "" where it has none.
// They are hashed ids from the lists that a column holds for items. It must return when
// ctx ends.
type ListNamer func(ctx context.Context, items, elements []ID) ([]string, error)

// ListText returns one row of a list column as it was sent, and nil if it is missing. A
// hashed id that is not in Texts is given in decimal.
func (d *Data) ListText(row int) []string {
	if d.Lists[row] == nil {
		return nil
	}
	texts := make([]string, len(d.Lists[row]))
	for i, id := range d.Lists[row] {
		if texts[i] = d.Texts[id]; texts[i] == "" {
			texts[i] = strconv.FormatUint(uint64(id), 10)
		}
	}
	return texts
}

// nameLists fills in Texts for the page's copies of list columns. It comes after the
// stages, so that only the rows that are shown pay for it.
func (p *Page) nameLists(ctx context.Context, req Request) {
	if req.Detail < DetailColumns && !slices.ContainsFunc(p.fields, func(d Data) bool { return d.Namer != nil }) {
		return
	}
	items := make([]ID, len(p.Items))
	for i, item := range p.Items {
		items[i] = IDOf(item.ID)
	}
	failed := false
	name := func(items []ID, columns []Data) {
		for i := range columns {
			if columns[i].findTexts(ctx, items) != nil {
				failed = true
			}
		}
	}
	name(items, p.fields)
	name(items, p.Columns)
	if p.Candidates != nil {
		name(p.Candidates.IDs, p.Candidates.Columns)
	}
	for _, sighting := range p.Trail {
		name([]ID{IDOf(req.Follow)}, sighting.Columns)
	}
	if failed {
		p.Degraded = append(p.Degraded, UnnamedLists)
	}
}

func (d *Data) findTexts(ctx context.Context, items []ID) error {
	namer := d.Namer
	if namer == nil {
		return nil
	}
	d.Namer = nil // a page is plain data
	elements := slices.DeleteFunc(slices.Concat(d.Lists...), func(id ID) bool { return !id.Hashed() })
	if len(elements) == 0 {
		return nil
	}
	slices.Sort(elements)
	elements = slices.Compact(elements)
	texts, err := namer(ctx, items, elements)
	if err != nil {
		return err
	}
	d.Texts = make(map[ID]string, len(texts))
	for i, text := range texts {
		d.Texts[elements[i]] = text
	}
	return nil
}
