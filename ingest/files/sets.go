package files

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/table"
)

// setBatch is how many rows of sets are stored at once. Each write stores its sets whole.
const setBatch = 50_000

// setRows yields, for each row of a file of sets, the edit that adds its member.
func setRows(file File) iter.Seq2[ingest.SetEdit, error] {
	if file.Reader == nil {
		return func(func(ingest.SetEdit, error) bool) {}
	}
	set, member := fixedField("set"), fixedField("member")
	return rows(source{in: file.Reader, config: file.Config, fields: []*field{set, member}}, func(*table.Reader) (ingest.SetEdit, error) {
		name, err := set.ID() // With its kind, a name may be longer than an id.
		if err != nil {
			return ingest.SetEdit{}, err
		}
		if err := featureclient.CheckSetName(name); err != nil {
			return ingest.SetEdit{}, set.Errorf("set %w", err)
		}
		id, err := member.id()
		if err == nil && attr.Text(id) == "" {
			err = member.Errorf("member is missing")
		}
		return ingest.SetEdit{Name: set.keep(name), Add: []string{id}}, err
	})
}

func (d *Dataset) loadSets(ctx context.Context, file File) error {
	return d.sets.fill(file, func(file File) error {
		for _, err := range setRows(file) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			d.Members++
		}
		return nil
	})
}

// StoreSets adds the members in the file of sets to those that are stored.
func (d *Dataset) StoreSets(ctx context.Context, writer *ingest.Writer) error {
	if err := inBatches(ctx, setRows(d.sets.open()), setBatch, writer.EditSets); err != nil {
		return fmt.Errorf("store sets: %w", err)
	}
	return nil
}

func writeSets(file *output, sets iter.Seq2[ingest.SetEdit, error]) error {
	if err := file.start([]table.Heading{{Name: "set"}, {Name: "member"}}); err != nil {
		return err
	}
	for set, err := range sets {
		if err != nil {
			return err
		}
		for _, member := range set.Add {
			if err := file.write([]any{set.Name, member}); err != nil {
				return fmt.Errorf("the set %s: %w", table.Quote(set.Name), err)
			}
		}
	}
	return nil
}
