package ingest

import (
	"context"
	"fmt"
	"iter"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/manifest"
	"github.com/winnowfeed/winnow/pipeline"
)

// SettleItems records the names and types of the items' attributes, as [Writer.PutItems] would,
// and stores nothing of the items. Call it before you write a catalogue in batches, so that each
// undeclared attribute gets the type that suits all of its values, and not only those of the first batch.
func (w *Writer) SettleItems(ctx context.Context, items iter.Seq2[Item, error]) error {
	rules, samples := w.current().checker.rules[featureclient.Item], map[string]manifest.Sample{}
	for item, err := range items {
		if err != nil {
			return err
		}
		if err := w.current().checker.Item(item); err != nil {
			return fmt.Errorf("%w: item %.64q: %w", pipeline.ErrInvalid, item.ID, err)
		}
		rules.sample(samples, item.Attributes)
		rules.sample(samples, item.published())
		if len(samples) > MaxAttributes {
			break // settle refuses them
		}
	}
	return w.settle(ctx, featureclient.Item, samples)
}

// SettleUsers is [Writer.SettleItems] for users.
func (w *Writer) SettleUsers(ctx context.Context, users iter.Seq2[User, error]) error {
	rules, samples := w.current().checker.rules[featureclient.User], map[string]manifest.Sample{}
	for u, err := range users {
		if err != nil {
			return err
		}
		if err := w.current().checker.User(u); err != nil {
			return fmt.Errorf("%w: user %.64q: %w", pipeline.ErrInvalid, u.ID, err)
		}
		rules.sample(samples, u.Attributes)
		if len(samples) > MaxAttributes {
			break // settle refuses them
		}
	}
	return w.settle(ctx, featureclient.User, samples)
}

func (w *Writer) settle(ctx context.Context, entity string, samples map[string]manifest.Sample) error {
	err := w.putSampled(ctx, entity, &edits{}, samples)
	if err != nil {
		return fmt.Errorf("announce %ss: %w", entity, err)
	}
	return nil
}
