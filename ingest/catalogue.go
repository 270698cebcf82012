package ingest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
)

// Limits of the catalogue.
const (
	// MaxAttributes is the most attribute names that items, or users, have in all.
	MaxAttributes = 4096
	// MaxAttributeLength is the longest value of an attribute, in bytes.
	MaxAttributeLength = 1 << 20

	// maxAttributeRow is the bytes in all the attributes of one item or user. A shared
	// store takes no more, and a row that it refused would hold up every later copy.
	maxAttributeRow = 8 << 20
)

// PutItems adds items to the catalogue or updates them, all or none. Attributes are
// merged by name, in any letter case: an empty value removes one, and those not named
// stay. A zero Published leaves the stored one. A value is stored trimmed and in Unicode
// NFC. It must fit the declared type, or else be a number if a pipeline on the writer's
// client reads it as one. A word such as n/a is a missing number.
//
// Counters on an attribute follow it, so an item may come after its events. A put of a
// deleted item is dropped, unless it publishes the item anew: see [Writer.DeleteItems].
func (w *Writer) PutItems(ctx context.Context, items []Item) error {
	if err := validate("items", items, w.current().checker.Item); err != nil {
		return err
	}
	all := edits{expires: map[string]time.Time{}}
	for _, item := range items {
		if !item.Expires.IsZero() {
			all.expires[item.ID] = item.Expires
		}
		all.add(item.ID, item.Published, item.Attributes, item.published())
	}
	return w.put(ctx, featureclient.Item, &all)
}

// published returns the attribute that stands for the item's Published, if it has one.
func (item Item) published() map[string]string {
	if item.Published.IsZero() {
		return nil
	}
	return map[string]string{"published": strconv.FormatFloat(float64(item.Published.UnixMilli())/1000, 'f', -1, 64)}
}

// PutUsers stores the attributes of users, by the rules of [Writer.PutItems].
func (w *Writer) PutUsers(ctx context.Context, users []User) error {
	if err := validate("users", users, w.current().checker.User); err != nil {
		return err
	}
	var all edits
	for _, u := range users {
		all.add(u.ID, time.Time{}, u.Attributes)
	}
	return w.put(ctx, featureclient.User, &all)
}

// edits gathers what one call says of each id.
type edits struct {
	entries []Entry
	changes [][]map[string]string // by entry, the attributes to merge, in the order that they came
	index   map[string]int
	expires map[string]time.Time // by id, of the items that were given one
}

func (e *edits) add(id string, published time.Time, attributes ...map[string]string) {
	i, ok := e.index[id]
	if !ok {
		if e.index == nil {
			e.index = map[string]int{}
		}
		i, e.index[id] = len(e.entries), len(e.entries)
		e.entries, e.changes = append(e.entries, Entry{ID: id}), append(e.changes, nil)
	}
	if !published.IsZero() {
		e.entries[i].Published = published
	}
	for _, change := range attributes {
		if len(change) > 0 {
			e.changes[i] = append(e.changes[i], change)
		}
	}
}

func (w *Writer) put(ctx context.Context, entity string, all *edits) error {
	samples, rules := map[string]manifest.Sample{}, w.current().checker.rules[entity]
	for _, changes := range all.changes {
		for _, attributes := range changes {
			rules.sample(samples, attributes)
		}
	}
	if err := w.putSampled(ctx, entity, all, samples); err != nil {
		return fmt.Errorf("write %ss: %w", entity, err)
	}
	return nil
}

// putSampled stores edits, and has the manifest take in the names and kinds of attributes.
func (w *Writer) putSampled(ctx context.Context, entity string, all *edits, samples map[string]manifest.Sample) error {
	return w.locked(ctx, func(s *setup) error {
		for _, sample := range samples {
			if sample.Kind == attr.Words && s.Features.NeedsNumbers(entity, sample.Name) {
				return fmt.Errorf("%w: attribute %q is given text, and the pipeline reads it as a number; send a number, or declare the attribute as a label", pipeline.ErrInvalid, sample.Name)
			}
		}
		m, err := manifest.Load(ctx, w.store)
		if err != nil {
			return err
		}
		put := Put{Entity: entity}
		if entity == featureclient.Item {
			if put.Schedule, err = all.reschedule(ctx, w.store, s.Clock()); err != nil {
				return err
			}
		}
		put.Entries = all.entries
		merger := merger{entity: entity, rules: s.checker.rules[entity], manifest: m, kinds: map[string]attr.Kind{}}
		if m.Admit(entity, samples, merger.rules.Declared) {
			put.Manifest = m.Encode()
		}
		if names := len(m.Numeric[entity]); names > MaxAttributes {
			return fmt.Errorf("%w: %ss would have %d attribute names, over the limit of %d", pipeline.ErrInvalid, entity, names, MaxAttributes)
		}
		if err := merger.merge(ctx, w.store, all); err != nil {
			return err
		}
		return s.ledger.Put(ctx, put)
	})
}

// A merger applies edits to the stored attributes of items, or of users.
type merger struct {
	entity   string
	rules    *attributeRules
	manifest *manifest.Manifest
	kinds    map[string]attr.Kind // as looked up in the manifest
}

// merge gives each entry that has changes, and each new one, its new row.
func (m *merger) merge(ctx context.Context, store Store, all *edits) error {
	ids := make([]pipeline.ID, len(all.entries))
	for i, entry := range all.entries {
		ids[i] = pipeline.IDOf(entry.ID)
	}
	stored := make([][]byte, len(ids))
	err := store.ReadAttributes(ctx, m.entity, ids, func(i int, row []byte) error {
		stored[i] = slices.Clone(row)
		return nil
	})
	if err != nil {
		return err
	}
	values := map[string]string{}
	for i, changes := range all.changes {
		// A new entry gets a row even with no attributes. Only that shows that an item is in the
		// catalogue, and lets an export find a user's families.
		if len(changes) == 0 && stored[i] != nil {
			continue
		}
		if clear(values); stored[i] != nil {
			if err := attr.Scan(stored[i], func(name, text []byte) { values[string(name)] = string(text) }); err != nil {
				return fmt.Errorf("attributes of %s %d: %w", m.entity, ids[i], err)
			}
		}
		for _, attributes := range changes {
			m.rules.Merge(values, attributes)
			m.respellBooleans(values, attributes)
		}
		row := attr.Encode(values)
		if len(row) > maxAttributeRow {
			return fmt.Errorf("%w: the attributes of %s %d would take %d bytes, over the limit of %d MiB", pipeline.ErrInvalid, m.entity, ids[i], len(row), maxAttributeRow>>20)
		}
		all.entries[i].Attributes = row
	}
	return nil
}

// respellBooleans gives the booleans of an edit one spelling, so that True from a data
// frame and true from JSON are one label. In an attribute that holds words, or is
// declared as a label, "True" is a word and stays.
func (m *merger) respellBooleans(values, edit map[string]string) {
	for name, text := range edit {
		if _, ok := attr.Bool(text); !ok || m.rules.Type(name) != 0 {
			continue
		}
		if _, met := m.kinds[name]; !met {
			m.kinds[name], _ = m.manifest.Kind(m.entity, name, m.rules.Declared)
		}
		if m.kinds[name] == attr.Booleans {
			values[name] = attr.Comparable(text)
		}
	}
}
