package featureclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

// MaxSetSize is the most members that a set holds.
const MaxSetSize = 100_000

// maxSetKind is the bytes in a set's name before its first slash.
const maxSetKind = 128

// A Set holds ids, such as those of the authors whom a user follows. It never changes: a later
// edit shows in the next Set that is read. The zero Set is empty.
type Set struct{ members []Entry } // in order of id

// Set reads a set, which an ingest.Writer edits. One that was never edited is empty.
func (c *Client) Set(ctx context.Context, name string) (Set, error) {
	if err := CheckSetName(name); err != nil {
		return Set{}, fmt.Errorf("%w: the set's name %w", pipeline.ErrInvalid, err)
	}
	var members [1][]Entry
	if err := c.loadEntries(ctx, []string{ranking.SetName(name)}, members[:]); err != nil {
		return Set{}, err
	}
	return Set{members[0]}, nil
}

// CheckSetName says why a set cannot have a name, or returns nil. A name is a kind, such as
// banned, or a kind and the user who owns the set, such as follows/u42. The message reads on
// from the name of the field.
func CheckSetName(name string) error {
	kind, owner := ranking.SplitSet(name)
	if len(kind) > maxSetKind {
		return fmt.Errorf("has %d bytes before any slash, over the limit of %d", len(kind), maxSetKind)
	}
	if kind == name {
		return pipeline.CheckID(name)
	}
	if kind == "" || owner == "" {
		return errors.New("must have a kind before its slash and a user after it, as in follows/u42")
	}
	return cmp.Or(pipeline.CheckID(kind), pipeline.CheckID(owner))
}

// Len returns the number of members.
func (s Set) Len() int { return len(s.members) }

// Contains reports whether the set has the member whose [pipeline.IDOf] is id.
func (s Set) Contains(id pipeline.ID) bool {
	_, found := slices.BinarySearchFunc(s.members, id, func(e Entry, id pipeline.ID) int { return cmp.Compare(e.ID, id) })
	return found
}

// IDs returns the members in order, in a new slice.
func (s Set) IDs() []pipeline.ID {
	ids := make([]pipeline.ID, len(s.members))
	for i, e := range s.members {
		ids[i] = e.ID
	}
	return ids
}
