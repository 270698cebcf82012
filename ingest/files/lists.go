package files

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
)

type listRow struct {
	featureclient.Scored
	list    string
	written time.Time // only in a file of updates
}

// listFields are the columns that every file of lists has.
type listFields struct{ list, item, score *field }

func newListFields() listFields {
	return listFields{fixedField("list"), fixedField("item"), fixedField("score")}
}

// rows yields the rows of a file, which has the fields in more too. Each passes through finish.
func (f listFields) rows(file File, finish func(*listRow) error, more ...*field) iter.Seq2[listRow, error] {
	if file.Reader == nil {
		return func(func(listRow, error) bool) {}
	}
	source := source{in: file.Reader, config: file.Config, fields: append([]*field{f.list, f.item, f.score}, more...)}
	return rows(source, func(*table.Reader) (row listRow, err error) {
		if row.list, err = f.list.id(); err != nil {
			return row, err
		}
		if err := featureclient.CheckListName(row.list); err != nil {
			return row, f.list.Errorf("list %w", err)
		}
		if row.ID, err = f.item.id(); err != nil {
			return row, err
		}
		if f.score.Missing() {
			return row, f.score.Errorf("score is missing")
		}
		if row.Score, err = f.score.Float(); err != nil {
			return row, err
		}
		if !isFinite(row.Score) {
			return row, f.score.Errorf("%v is not a finite number", row.Score)
		}
		err = finish(&row)
		return row, err
	})
}

// timedListRows reads a file in which each row says when it was written.
func timedListRows(file File) iter.Seq2[listRow, error] {
	when := fixedField("time")
	return newListFields().rows(file, func(row *listRow) (err error) {
		row.written, err = when.time()
		return err
	}, when)
}

// eachList passes each list of a file to use. Only one is in memory at a time, so a list's rows
// must be together.
func eachList(ctx context.Context, file File, use func(name string, items []featureclient.Scored) error) error {
	var (
		fields, begun = newListFields(), map[pipeline.ID]bool{}
		name          string
		items         []featureclient.Scored
	)
	checkPlace := func(row *listRow) error {
		switch {
		case row.list != name && begun[pipeline.IDOf(row.list)]:
			return fields.list.Errorf("the rows of the list %s are not together; sort the file by list", table.Quote(row.list))
		case row.list == name && len(items) == featureclient.MaxListLength:
			return fields.list.Errorf("the list %s has over %d items", table.Quote(name), featureclient.MaxListLength)
		}
		begun[pipeline.IDOf(row.list)] = true
		return nil
	}
	for row, err := range fields.rows(file, checkPlace) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if row.list != name && len(items) > 0 {
			if err := use(name, items); err != nil {
				return err
			}
			items = nil
		}
		name, items = row.list, append(items, row.Scored)
	}
	if len(items) == 0 {
		return nil
	}
	return use(name, items)
}

func (d *Dataset) loadLists(ctx context.Context, file File) error {
	return d.lists.fill(file, func(file File) error {
		return eachList(ctx, file, func(string, []featureclient.Scored) error {
			d.Lists++
			return nil
		})
	})
}

// StoreLists replaces each list that the file of lists has.
func (d *Dataset) StoreLists(ctx context.Context, features *featureclient.Client) error {
	// Each write waits for the disk or the network, so many share that wait.
	const atOnce = 32
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(atOnce)
	err := eachList(ctx, d.lists.open(), func(name string, items []featureclient.Scored) error {
		writes.Go(func() error { return features.PutList(ctx, name, items) })
		return nil
	})
	if err := cmp.Or(writes.Wait(), err); err != nil {
		return fmt.Errorf("store lists: %w", err)
	}
	return nil
}

// writeLists returns how many lists had items.
func writeLists(ctx context.Context, file *output, names iter.Seq2[string, error], features *featureclient.Client) (lists int, _ error) {
	if err := file.start([]table.Heading{{Name: "list"}, {Name: "item"}, {Name: "score", Type: table.Number}}); err != nil {
		return 0, err
	}
	for name, err := range names {
		if err != nil {
			return 0, err
		}
		before := file.rows
		if err := writeList(ctx, file, name, features); err != nil {
			return 0, fmt.Errorf("the list %s: %w", table.Quote(name), err)
		}
		if file.rows > before {
			lists++
		}
	}
	return lists, nil
}

func writeList(ctx context.Context, file *output, name string, features *featureclient.Client) error {
	lists, err := features.Lists(ctx, name)
	if err != nil {
		return err
	}
	ids := make([]pipeline.ID, len(lists[0]))
	for i, entry := range lists[0] {
		ids[i] = entry.ID
	}
	texts, err := features.Names(ctx, ids)
	if err != nil {
		return err
	}
	for i, entry := range lists[0] {
		if !isFinite(entry.Score) {
			return fmt.Errorf("the item %s has the score %v, which an import would refuse", table.Quote(texts[i]), entry.Score)
		}
		if err := file.write([]any{name, texts[i], entry.Score}); err != nil {
			return err
		}
	}
	return nil
}
