package files

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	catalogueBatch = 2_000
	// batchItems is the most distinct items in a batch of events. A commit rewrites the
	// similar list of every item near its events, however many of them there are. So
	// the longer a batch the less an event costs, but its memory goes by the items.
	batchItems = 25_000
)

// ImportOptions adjust [Dataset.Import].
type ImportOptions struct {
	// Shift is added to the times of events and of publication. See [Dataset.ShiftTo].
	Shift time.Duration
	// Progress, if not nil, is told of each batch of events how many it held.
	Progress func(events int)
}

// Import stores the items, the users, their families and then the events, and says
// what became of the events. After a failure it is safe to import the files again.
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
	write := func(batch []ingest.Event) error {
		if opts.Shift != 0 {
			for i, e := range batch {
				// The shift differs from run to run; the event's identity must not.
				batch[i].ID, batch[i].Time = e.Key(), e.Time.Add(opts.Shift)
			}
		}
		err := writeOrSplit(ctx, writer.Write, batch, &total)
		if opts.Progress != nil {
			opts.Progress(len(batch))
		}
		return err
	}
	var err error
	if load := func() error { return inEventBatches(d.Events.All(), write) }; d.Events.Len() > ingest.MaxBatch {
		err = writer.Bulk(ctx, load)
	} else {
		err = load() // too few to risk a rebuild for
	}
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
		}
		return writer.PutItems(ctx, batch)
	})
}

// StoreUsers stores the attributes of the users, and nothing else.
func (d *Dataset) StoreUsers(ctx context.Context, writer *ingest.Writer) error {
	err := writer.SettleUsers(ctx, d.AllUsers())
	if err == nil {
		err = inBatches(ctx, d.AllUsers(), catalogueBatch, writer.PutUsers)
	}
	if err != nil {
		return fmt.Errorf("store users: %w", err)
	}
	return nil
}

// inBatches passes rows to write, size at a time.
func inBatches[T any](ctx context.Context, rows iter.Seq2[T, error], size int, write func(context.Context, []T) error) error {
	batch := make([]T, 0, size)
	for row, err := range rows {
		if err != nil {
			return err
		}
		if batch = append(batch, row); len(batch) == size {
			if err := write(ctx, batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return write(ctx, batch)
}

// inEventBatches passes events to write in batches as long as a writer takes, and of at
// most batchItems items.
func inEventBatches(events iter.Seq2[ingest.Event, error], write func([]ingest.Event) error) error {
	var batch []ingest.Event
	items := map[string]bool{}
	for e, err := range events {
		if err != nil {
			return err
		}
		batch, items[e.Item] = append(batch, e), true
		if len(batch) == ingest.MaxBatch || len(items) == batchItems {
			if err := write(batch); err != nil {
				return err
			}
			batch = batch[:0]
			clear(items)
		}
	}
	return write(batch)
}

// writeOrSplit writes batch, and adds the result to total. What is refused is tried again
// in halves, since it may only have been too much for one commit.
func writeOrSplit(ctx context.Context, write func(context.Context, []ingest.Event) (ingest.Result, error), batch []ingest.Event, total *ingest.Result) error {
	result, err := write(ctx, batch)
	if half := len(batch) / 2; half > 0 && errors.Is(err, pipeline.ErrInvalid) {
		if err := writeOrSplit(ctx, write, batch[:half], total); err != nil {
			return err
		}
		return writeOrSplit(ctx, write, batch[half:], total)
	}
	total.Accepted += result.Accepted
	total.Duplicates += result.Duplicates
	total.TooOld += result.TooOld
	return err
}
