package files

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

// UpdateInputs are files of what a job wrote while the events happened, such as the vectors and
// lists of a model that was trained each night. Every file has a column named time, which says
// when the row was written.
type UpdateInputs struct {
	// Items and Users are otherwise like the files of [Inputs]. An id may be there at many times.
	Items, Users File
	// Lists has the columns list, item and score. The rows of one list and time replace that list.
	Lists File
	// Schema declares the types of attributes, and the columns that belong to families.
	Schema featureclient.Schema
}

// An Update is all that was written at one time.
type Update struct {
	Time time.Time

	items, users []entry
	lists        map[string][]featureclient.Scored
}

// LoadUpdates reads and checks all of in. It returns the updates in time order, and holds them
// in memory.
func LoadUpdates(ctx context.Context, in UpdateInputs) ([]*Update, error) {
	byTime := map[time.Time]*Update{}
	at := func(t time.Time) *Update {
		if t = t.UTC(); byTime[t] == nil {
			byTime[t] = &Update{Time: t, lists: map[string][]featureclient.Scored{}}
		}
		return byTime[t]
	}
	for e, err := range timedEntries(in.Items, featureclient.Item, in.Schema) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		u := at(e.written)
		u.items = append(u.items, e)
	}
	for e, err := range timedEntries(in.Users, featureclient.User, in.Schema) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		u := at(e.written)
		u.users = append(u.users, e)
	}
	for row, err := range timedListRows(in.Lists) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		u := at(row.written)
		u.lists[row.list] = append(u.lists[row.list], row.Scored)
	}
	return slices.SortedFunc(maps.Values(byTime), func(a, b *Update) int { return a.Time.Compare(b.Time) }), nil
}

func timedEntries(file File, entity string, schema featureclient.Schema) iter.Seq2[entry, error] {
	if file.Reader == nil {
		return func(func(entry, error) bool) {}
	}
	// Of a mapping that was written for other files, only the ids apply.
	if !file.Columns.byPosition() {
		file.Columns = Columns{User: file.Columns.User, Item: file.Columns.Item}
	}
	file.timed = true
	return entries(file.Reader, entity, file.Config, schema, nil)
}

// fixedField returns a field whose column must be there, under the field's own name.
func fixedField(name string) *field {
	f := newField(name, "", true)
	f.flag = ""
	return f
}

// time reads a time that must be there.
func (f *field) time() (time.Time, error) {
	if f.Missing() {
		return time.Time{}, f.Errorf("time is missing")
	}
	t, err := parseTime(f.Text())
	if err != nil {
		return t, f.Errorf("%w", err)
	}
	return t, nil
}

// Items yields the update's items, less the columns of families.
func (u *Update) Items() iter.Seq2[ingest.Item, error] { return convert(allOf(u.items), entry.item) }

// Users yields the update's users, less the columns of families.
func (u *Update) Users() iter.Seq2[ingest.User, error] { return convert(allOf(u.users), entry.user) }

func allOf(entries []entry) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) {
		for _, e := range entries {
			if !yield(e, nil) {
				return
			}
		}
	}
}

// Store writes the update. A value that it lacks stays as it was.
func (u *Update) Store(ctx context.Context, writer *ingest.Writer, features *featureclient.Client) error {
	if err := inBatches(ctx, u.Items(), familyBatch, writer.PutItems); err != nil {
		return fmt.Errorf("store items: %w", err)
	}
	if err := inBatches(ctx, u.Users(), familyBatch, writer.PutUsers); err != nil {
		return fmt.Errorf("store users: %w", err)
	}
	if err := storeFamilies(ctx, features, features.Schema(), featureclient.Item, allOf(u.items), u.Time); err != nil {
		return err
	}
	if err := storeFamilies(ctx, features, features.Schema(), featureclient.User, allOf(u.users), u.Time); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(u.lists)) {
		if err := features.PutList(ctx, name, u.lists[name]); err != nil {
			return fmt.Errorf("store the list %q: %w", name, err)
		}
	}
	return nil
}
