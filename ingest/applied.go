package ingest

import (
	"context"
	"fmt"
)

// MarkApplied records, for good, that the changes with these keys have been made. It
// is for the reader of a stream: an event counts once by itself, but an erasure or an
// edit that is read a second time would undo whatever came after it.
func (w *Writer) MarkApplied(ctx context.Context, keys []string) error {
	err := w.locked(ctx, func(s *setup) error { return s.ledger.Mark(ctx, apartFromEvents(keys)) })
	if err != nil {
		return fmt.Errorf("mark changes as applied: %w", err)
	}
	return nil
}

// Applied reports whether each key has been given to [Writer.MarkApplied].
func (w *Writer) Applied(ctx context.Context, keys []string) ([]bool, error) {
	applied, err := w.current().ledger.Marked(ctx, apartFromEvents(keys))
	if err != nil {
		return nil, fmt.Errorf("look up applied changes: %w", err)
	}
	return applied, nil
}

// apartFromEvents returns keys that no event can have.
func apartFromEvents(keys []string) []string {
	apart := make([]string, len(keys))
	for i, key := range keys {
		apart[i] = "\xff" + key // An event's id is UTF-8, so none begins with this byte.
	}
	return apart
}
