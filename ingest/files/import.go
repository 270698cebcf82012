package files

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
)

const (
	catalogueBatch = 2_000
	eventBatch     = 50_000
)

// ImportOptions adjust [Dataset.Import].
type ImportOptions struct {
	// Shift is added to the times of events and of publication. See [Dataset.ShiftTo].
	Shift time.Duration
	// Progress, if not nil, is told of each batch of events how many it held.
	Progress func(events int)
}

// Import stores the items, the users, their families, the sets, the lists and then the events, and
// says what became of the events. After a failure it is safe to import the files again.
func (d *Dataset) Import(ctx context.Context, writer *ingest.Writer, features *featureclient.Client, opts ImportOptions) (ingest.Result, error) {
	var total ingest.Result
	if err := d.storeItems(ctx, writer, opts.Shift); err != nil {
		return total, fmt.Errorf("store items: %w", err)
	}
	if err := d.StoreUsers(ctx, writer); err != nil {
		return total, err
	}
	if err := d.StoreFamilies(ctx, features, time.Now()); err != nil {
		return total, err
	}
	if err := d.StoreSets(ctx, writer); err != nil {
		return total, err
	}
	if err := d.StoreLists(ctx, features); err != nil {
		return total, err
	}
	write := func(ctx context.Context, batch []ingest.Event) error {
		if opts.Shift != 0 {
			for i, e := range batch {
				// The shift differs from run to run; the event's identity must not.
				batch[i].ID, batch[i].Time = e.Key(), e.Time.Add(opts.Shift)
			}
		}
		result, err := writer.Write(ctx, batch)
		total.Accepted += result.Accepted
		total.Duplicates += result.Duplicates
		total.TooOld += result.TooOld
		if opts.Progress != nil {
			opts.Progress(len(batch))
		}
		return err
	}
	err := writer.Bulk(ctx, func() error { return inBatches(ctx, d.Events.All(), eventBatch, write) })
	if err != nil {
		return total, fmt.Errorf("store events: %w; running the import again is safe", err)
	}
	return total, nil
}

func (d *Dataset) storeItems(ctx context.Context, writer *ingest.Writer, shift time.Duration) error {
	if err := writer.SettleItems(ctx, d.AllItems()); err != nil {
		return err
	}
	return inBatches(ctx, d.AllItems(), catalogueBatch, func(ctx context.Context, batch []ingest.Item) error {
		for i, item := range batch {
			if !item.Published.IsZero() {
				batch[i].Published = item.Published.Add(shift)
			}
			if !item.Expires.IsZero() {
				batch[i].Expires = item.Expires.Add(shift)
			}
		}
		return writer.PutItems(ctx, batch)
	})
}

// StoreUsers stores the attributes of the users, and nothing else.
func (d *Dataset) StoreUsers(ctx context.Context, writer *ingest.Writer) error {
	err := writer.SettleUsers(ctx, d.allUsers())
	if err == nil {
		err = inBatches(ctx, d.allUsers(), catalogueBatch, writer.PutUsers)
	}
	if err != nil {
		return fmt.Errorf("store users: %w", err)
	}
	return nil
}

// inBatches passes rows to write, size at a time. It reads the next batch while one is written.
func inBatches[T any](ctx context.Context, rows iter.Seq2[T, error], size int, write func(context.Context, []T) error) error {
	var (
		writing      errgroup.Group
		batch, spare []T
	)
	send := func() error {
		if err := writing.Wait(); err != nil || len(batch) == 0 {
			return err
		}
		full := batch
		writing.Go(func() error { return write(ctx, full) })
		batch, spare = spare[:0], full
		return nil
	}
	for row, err := range rows {
		if err != nil {
			return cmp.Or(writing.Wait(), err)
		}
		if batch = append(batch, row); len(batch) == size {
			if err := send(); err != nil {
				return err
			}
		}
	}
	return cmp.Or(send(), writing.Wait())
}
