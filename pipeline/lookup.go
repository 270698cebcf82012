package pipeline

import (
	"context"
	"fmt"
	"slices"
)

// lookupStep returns the step that finds the text of an optional source's ids on the
// page. The lookup is part of the source's work, so it is optional too, and has the
// source's timeout.
func lookupStep(source *step, index int) *step {
	return &step{
		wrapped:  wrap(Optional(EffectFunc(Spec{}, lookUpTexts), 0)),
		pipeline: source.pipeline, index: index, name: "item_names", kind: KindEffect, source: source,
		enabledParam: source.enabledParam, timeoutParam: source.timeoutParam,
	}
}

// lookUpOptional finds the text of the ids that optional sources put on the page. A
// source whose lookup fails is skipped whole, and the page must be chosen again.
func (r *run) lookUpOptional() (again bool, err error) {
	var wave []*step
	for _, s := range r.lookups {
		if len(unnamedRows(r.table.ids, r.table.sources, s.source, r.offers[s.source.index])) > 0 {
			wave = append(wave, s)
		}
	}
	if len(wave) == 0 {
		return false, nil
	}
	r.page = make([]Item, len(r.table.ids))
	if err := r.runWave(wave); err != nil {
		return false, err
	}
	for _, s := range wave {
		lookup, source := r.latest[s.index], r.latest[s.source.index]
		if !lookup.succeeded {
			source.succeeded, source.span.Err = false, fmt.Errorf("finding the text of its ids: %w", lookup.span.Err)
			lookup.span.Err = nil // the page names the source as degraded, not this step
			r.offers[s.source.index], again = nil, true
			continue
		}
		for row, item := range lookup.items {
			if item.ID != "" {
				lookup.offered.keepText(r.table.ids[row], item.ID)
			}
		}
	}
	return again, nil
}

// unnamedRows returns the rows that source offered with a hashed id and no text.
func unnamedRows(ids []ID, sources []uint64, source *step, offered *Candidates) (rows []int) {
	for row, id := range ids {
		if id.Hashed() && sources[row]&source.bit != 0 && offered.texts[id] == "" {
			rows = append(rows, row)
		}
	}
	return rows
}

func lookUpTexts(ctx context.Context, req *Request, b *Batch, items []Item) error {
	offered := req.task.offered
	rows := unnamedRows(b.ids, b.sources, b.step.source, offered)
	ids := gather(nil, b.ids, rows)
	if offered.namer == nil {
		return fmt.Errorf("it offered the hashed id %#x without its text; use AddText or NameWith", uint64(ids[0]))
	}
	texts, err := offered.namer.Names(ctx, ids)
	if err != nil {
		return err
	}
	if i := slices.Index(texts, ""); i >= 0 {
		return fmt.Errorf("no text is known for the hashed id %#x", uint64(ids[i]))
	}
	for i, row := range rows {
		items[row].ID = texts[i]
	}
	return nil
}
