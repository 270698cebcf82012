package ingest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest/ledger"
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
// Counters on an attribute follow it. To set or change one on an item that already
// has events takes a pass over the event log, so send such items in few calls.
func (w *Writer) PutItems(ctx context.Context, items []Item) error {
	err := validate("items", items, w.checker.Item)
	if err != nil {
		return err
	}
	seen, edits := map[pipeline.ID]sighting{}, edits{}
	for _, item := range items {
		id := pipeline.IDOf(item.ID)
		edits.add(id, item.Attributes)
		if !item.Published.IsZero() {
			edits.add(id, item.published())
			seen[id] = sighting{item.ID, item.Published.UnixMilli(), ledger.NoDate}
		} else if _, ok := seen[id]; !ok {
			seen[id] = sighting{item.ID, ledger.NoDate, ledger.NoDate}
		}
	}
	return w.put(ctx, featureclient.Item, edits, func(ch *change) error {
		if err := ch.recount(ctx); err != nil {
			return err
		}
		fresh, err := ch.date(ctx, seen)
		if err != nil {
			return err
		}
		return ch.derive(ctx, parts{counters: true}, nil, fresh)
	})
}

// published returns the attribute that stands for the item's Published, if it has one.
func (item Item) published() map[string]string {
	if item.Published.IsZero() {
		return nil
	}
	return map[string]string{"published": strconv.FormatFloat(seconds(item.Published.UnixMilli()), 'f', -1, 64)}
}

// PutUsers stores the attributes of users, by the rules of [Writer.PutItems].
func (w *Writer) PutUsers(ctx context.Context, users []User) error {
	err := validate("users", users, w.checker.User)
	if err != nil {
		return err
	}
	edits := edits{}
	for _, u := range users {
		edits.add(pipeline.IDOf(u.ID), u.Attributes)
	}
	return w.put(ctx, featureclient.User, edits, func(*change) error { return nil })
}

// edits holds the attributes to merge into each id's, in the order that they came.
type edits map[pipeline.ID][]map[string]string

func (e edits) add(id pipeline.ID, attributes map[string]string) {
	if len(attributes) > 0 {
		e[id] = append(e[id], attributes)
	}
}

// put commits edits, together with whatever else more adds.
func (w *Writer) put(ctx context.Context, entity string, edits edits, more func(*change) error) error {
	samples := map[string]manifest.Sample{}
	for _, all := range edits {
		for _, attributes := range all {
			w.checker.rules[entity].sample(samples, attributes)
		}
	}
	err := w.inTurn(ctx, func() error {
		var names int
		err := w.update(ctx, func(ch *change) error {
			names = len(ch.manifest.Numeric[entity])
			if err := ch.recordKinds(entity, samples); err != nil {
				return err
			}
			if err := ch.mergeAttributes(ctx, entity, edits); err != nil {
				return err
			}
			return more(ch)
		})
		if err != nil {
			return err
		}
		if len(w.manifest.Numeric[entity]) > names {
			w.features.Invalidate() // counters on a new attribute go from missing to 0 with no row written
		}
		return w.restore(ctx)
	})
	if err != nil {
		return fmt.Errorf("write %ss: %w", entity, err)
	}
	return nil
}

// recordKinds has the manifest take in the names and kinds of attributes.
func (ch *change) recordKinds(entity string, samples map[string]manifest.Sample) error {
	for _, s := range samples {
		if s.Kind == attr.Words && ch.features.NeedsNumbers(entity, s.Name) {
			return fmt.Errorf("%w: attribute %q is given text, and the pipeline reads it as a number; send a number, or declare the attribute as a label", pipeline.ErrInvalid, s.Name)
		}
	}
	changed := ch.manifest.Admit(entity, samples, ch.checker.rules[entity].Declared)
	if names := len(ch.manifest.Numeric[entity]); names > MaxAttributes {
		return fmt.Errorf("%w: %ss would have %d attribute names, over the limit of %d", pipeline.ErrInvalid, entity, names, MaxAttributes)
	}
	if changed {
		ch.saveManifest()
	}
	return nil
}

// respellBooleans gives the booleans of an edit one spelling, so that True from a data
// frame and true from JSON are one label. In an attribute that holds words, or is
// declared as a label, "True" is a word and stays.
func (ch *change) respellBooleans(entity string, values, edit map[string]string, kinds map[string]attr.Kind) {
	declared := ch.checker.rules[entity].Declared
	for name, text := range edit {
		if _, ok := attr.Bool(text); !ok || declared.Type(name) != 0 {
			continue
		}
		if _, met := kinds[name]; !met {
			kinds[name], _ = ch.manifest.Kind(entity, name, declared)
		}
		if kinds[name] == attr.Booleans {
			values[name] = attr.Comparable(text)
		}
	}
}

func (ch *change) mergeAttributes(ctx context.Context, entity string, edits edits) error {
	ids := slices.Sorted(maps.Keys(edits))
	stored := make([][]byte, len(ids))
	err := ch.store.ReadAttributes(ctx, entity, ids, func(i int, row []byte) error {
		stored[i] = slices.Clone(row)
		return nil
	})
	if err != nil {
		return err
	}
	values, kinds := map[string]string{}, map[string]attr.Kind{}
	for i, id := range ids {
		if clear(values); stored[i] != nil {
			if err := attr.Scan(stored[i], func(name, text []byte) { values[string(name)] = string(text) }); err != nil {
				return fmt.Errorf("attributes of %s %d: %w", entity, id, err)
			}
		}
		for _, attributes := range edits[id] {
			ch.checker.rules[entity].Merge(values, attributes)
			ch.respellBooleans(entity, values, attributes, kinds)
		}
		row := attr.Encode(values)
		if len(row) > maxAttributeRow {
			return fmt.Errorf("%w: the attributes of %s %d would take %d bytes, over the limit of %d MiB", pipeline.ErrInvalid, entity, id, len(row), maxAttributeRow>>20)
		}
		ch.Features.Attributes = append(ch.Features.Attributes, featureclient.AttributeRow{Entity: entity, ID: id, Row: row})
	}
	return nil
}
