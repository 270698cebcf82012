package ingest

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
)

// Erase forgets what the writer's store knows a user was sent, viewed and signalled: the
// history, and the recent list that similar items start from. No rebuild brings
// them back. Counts stay, and a shared history has an Erase of its own. To forget the user
// altogether, call [Writer.DeleteUsers].
func (w *Writer) Erase(ctx context.Context, user string) error { return Erase(ctx, w.store, user) }

// Erase is [Writer.Erase] for a store that no writer has open. It needs no schema, and
// so leaves the store's own as it is, where [NewWriter] would change it to match another.
func Erase(ctx context.Context, store Store, user string) error {
	if err := pipeline.CheckID(user); err != nil {
		return fmt.Errorf("%w: user %w", pipeline.ErrInvalid, err)
	}
	if err := store.EraseHistory(ctx, user); err != nil {
		return fmt.Errorf("erase user: %w", err)
	}
	return nil
}
