package ingest

import (
	"cmp"
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/pipeline"
)

// A SetEdit changes a set, which holds the ids of items or the values of an attribute.
type SetEdit struct {
	// Name is a kind and a user, such as follows/u42, or a kind alone, such as banned. A user's
	// sets are deleted with the user, and merged when the user is.
	Name string
	// Add and Remove are members. Adding one that is there, or removing one that is not,
	// changes nothing. No member may be in both.
	Add, Remove []string
}

// Validate says why [Writer.EditSets] would refuse the edit whatever the set holds, or returns nil.
func (e SetEdit) Validate() error {
	if err := featureclient.CheckSetName(e.Name); err != nil {
		return fmt.Errorf("name %w", err)
	}
	if n := len(e.Add) + len(e.Remove); n > MaxBatch {
		return fmt.Errorf("add and remove have %d members, over the limit of %d a call", n, MaxBatch)
	}
	added := make(map[string]bool, len(e.Add))
	for i, member := range e.Add {
		if err := cmp.Or(pipeline.CheckID(member), pipeline.CheckID(attr.Text(member))); err != nil {
			return fmt.Errorf("add[%d] %w", i, err)
		}
		added[attr.Text(member)] = true
	}
	for i, member := range e.Remove {
		if err := pipeline.CheckID(member); err != nil {
			return fmt.Errorf("remove[%d] %w", i, err)
		}
		if added[attr.Text(member)] {
			return fmt.Errorf("remove[%d] is also in add", i)
		}
	}
	return nil
}

// EditSets makes edits in order, all or none. It is safe to repeat. Edits that would leave a set
// with more than [featureclient.MaxSetSize] members are a [pipeline.ErrInvalid].
// [featureclient.Client.Set] reads a set.
func (w *Writer) EditSets(ctx context.Context, edits []SetEdit) error {
	if err := validate("sets", edits, SetEdit.Validate); err != nil {
		return err
	}
	// For each set, whether each member that is edited ends up in it.
	changes := map[string]map[string]bool{}
	for _, edit := range edits {
		if changes[edit.Name] == nil {
			changes[edit.Name] = map[string]bool{}
		}
		noteMembers(changes[edit.Name], edit.Add, true)
		noteMembers(changes[edit.Name], edit.Remove, false)
	}
	if err := w.locked(ctx, func(s *setup) error { return s.ledger.EditSets(ctx, changes) }); err != nil {
		return fmt.Errorf("edit sets: %w", err)
	}
	return nil
}

// noteMembers records members under both spellings that a column can hold: an item's id is
// exact, while an attribute's value is trimmed and has its accents composed.
func noteMembers(changes map[string]bool, members []string, in bool) {
	for _, member := range members {
		changes[member], changes[attr.Text(member)] = in, in
	}
}
