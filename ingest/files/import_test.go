package files

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/winnowfeed/winnow/ingest"
	"github.com/winnowfeed/winnow/pipeline"
)

func TestEventBatchesAreBoundedInEventsAndItems(t *testing.T) {
	for items, want := range map[int][]int{10: {100_000, 10_000}, 30_000: {25_000, 25_000, 25_000, 25_000, 10_000}} {
		var sizes []int
		err := inEventBatches(func(yield func(ingest.Event, error) bool) {
			for i := range 110_000 {
				if !yield(ingest.Event{Item: strconv.Itoa(i % items)}, nil) {
					return
				}
			}
		}, func(batch []ingest.Event) error {
			sizes = append(sizes, len(batch))
			return nil
		})
		if err != nil || !slices.Equal(sizes, want) {
			t.Errorf("with %d items the batches are %v, %v; want %v", items, sizes, err, want)
		}
	}
}

func TestRefusedBatchIsSplitInOrder(t *testing.T) {
	var (
		stored string
		total  ingest.Result
	)
	write := func(_ context.Context, batch []ingest.Event) (ingest.Result, error) {
		if len(batch) > 2 || slices.Contains(batch, ingest.Event{ID: "bad"}) {
			return ingest.Result{}, pipeline.ErrInvalid
		}
		for _, e := range batch {
			stored += e.ID
		}
		return ingest.Result{Accepted: len(batch)}, nil
	}
	batch := []ingest.Event{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "d"}, {ID: "e"}, {ID: "bad"}, {ID: "f"}}
	err := writeOrSplit(t.Context(), write, batch, &total)
	if !errors.Is(err, pipeline.ErrInvalid) || stored != "abcde" || total.Accepted != 5 {
		t.Errorf("stored %q, counted %d, and got %v", stored, total.Accepted, err)
	}
}
