package featureclient

import (
	"context"
	"fmt"

	"github.com/winnowfeed/winnow/pipeline"
)

// A CellDeleter is a [FamilyStore] that can delete. A user's families must be kept in one for
// the user to be deleted. The stores of this module all are.
type CellDeleter interface {
	// DeleteCells deletes all the cells of an id in a table, if there are any.
	DeleteCells(ctx context.Context, table string, id pipeline.ID) error
}

// DeleteUserFamilies deletes a user's rows in every family of the schema.
func (c *Client) DeleteUserFamilies(ctx context.Context, user string) error {
	id := pipeline.IDOf(user)
	defer c.Forget(User, []pipeline.ID{id})
	for name, t := range c.familyTables {
		if t.Entity != User {
			continue
		}
		store, ok := c.familyStore.(CellDeleter)
		if !ok {
			return fmt.Errorf("family %s: its store, a %T, has no method DeleteCells", name, c.familyStore)
		}
		// The family may once have had the other layout, which has a table of its own.
		packed := t.Entity + "/" + t.Name
		for _, table := range []string{packed, packed + "/hash"} {
			if err := store.DeleteCells(ctx, table, id); err != nil {
				return fmt.Errorf("family %s: %w", name, err)
			}
		}
	}
	return nil
}
