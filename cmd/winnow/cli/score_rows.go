package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/winnowfeed/winnow/internal/attr"
	"github.com/winnowfeed/winnow/internal/table"
	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/trees"
)

// featureRows reads a table into a model's columns, a batch at a time.
type featureRows struct {
	table    *table.Reader
	features []trees.Feature
	cells    []*table.Column // nil until the names of the columns are known
	batch    []trees.Column

	empty      int    // how many rows had no value
	firstEmpty string // the place of the first
}

func newFeatureRows(in io.Reader, opts table.Options, features []trees.Feature) (*featureRows, error) {
	for _, f := range features {
		opts.Expect = append(opts.Expect, f.Name(), strings.ReplaceAll(f.Name(), "_", " "))
	}
	// A row without a value needs a score too, or every later score would be on the wrong line.
	opts.KeepEmpty = true
	t, err := table.NewReader(in, opts)
	if errors.Is(err, table.ErrNoHeader) {
		return nil, fmt.Errorf("%w; name its columns in order with --header NAME,NAME", err)
	} else if err != nil {
		return nil, err
	}
	r := &featureRows{table: t, features: features, batch: make([]trees.Column, len(features))}
	if t.HasHeader() {
		if err := r.bind(); err != nil {
			t.Close()
			return nil, err
		}
	}
	return r, nil
}

// bind finds the column of each feature.
func (r *featureRows) bind() error {
	for _, f := range r.features {
		name := f.Name()
		if i := attr.ForModel(name, r.table.Names()); i >= 0 {
			name = r.table.Names()[i]
		}
		c, err := r.table.Column(name)
		if err != nil {
			return err
		}
		if err := c.Require(); err != nil {
			return err
		}
		r.cells = append(r.cells, c)
	}
	return nil
}

// read replaces the batch with up to size rows, and returns how many.
func (r *featureRows) read(ctx context.Context, size int) (n int, err error) {
	for i, c := range r.batch {
		r.batch[i] = trees.Column{Floats: c.Floats[:0], Labels: c.Labels[:0]}
	}
	for ; n < size && r.table.Next(); n++ {
		if err := errors.Join(ctx.Err(), r.addRow()); err != nil {
			return n, err
		}
	}
	return n, r.table.Err()
}

func (r *featureRows) addRow() error {
	if r.cells == nil { // JSON Lines has its names in its rows
		if err := r.bind(); err != nil {
			return err
		}
	}
	if r.table.Empty() {
		if r.empty++; r.empty == 1 {
			r.firstEmpty = r.table.Place()
		}
	}
	for i, cell := range r.cells {
		if err := cell.Require(); err != nil { // each JSON object has its own names
			return err
		}
		c := &r.batch[i]
		if r.features[i].Type() == pipeline.TypeLabel {
			c.Labels = append(c.Labels, cell.Text())
			continue
		}
		x, err := cell.Feature()
		if err != nil {
			return err
		}
		c.Floats = append(c.Floats, x)
	}
	return nil
}
