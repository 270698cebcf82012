package ingest

import (
	"context"
	"fmt"
)

// A Deferral says which changes a write may return without having sent to a shared store. A row
// that changes many times while it waits is sent once. Nothing that waits is lost in a crash.
type Deferral int

const (
	// DeferNothing has each write send all of its changes. A new writer starts with it.
	DeferNothing Deferral = iota
	// DeferLists lets top lists and lists by attribute wait for up to 2 seconds, and similar
	// lists for up to 30. Each kind waits a second for every MiB that it last took.
	DeferLists
	// DeferAll lets every other change wait too, for up to a minute. Views and signals never wait.
	DeferAll
)

// Defer is for the reader of a busy stream. It sets what later writes may leave unsent. What has
// waited long enough goes with the next write, so call Defer with [DeferNothing] when the writes
// pause: that sends all that is waiting. Without a shared store, Defer changes nothing.
func (w *Writer) Defer(ctx context.Context, what Deferral) error {
	if err := w.locked(ctx, func(s *setup) error { return s.ledger.Defer(ctx, what) }); err != nil {
		return fmt.Errorf("send the changes that were waiting: %w", err)
	}
	return nil
}
