package featureclient

import (
	"context"
	"fmt"
	"strconv"

	"github.com/winnowfeed/winnow/pipeline"
)

// cachedNames is how many id texts are kept. They never change.
const cachedNames = 1 << 16

// Names returns the text of each item id, in order, and "" for a hashed id that
// the store has never seen. It implements [pipeline.Namer]. For the elements of a
// list attribute, use [Client.ElementNames].
func (c *Client) Names(ctx context.Context, ids []pipeline.ID) ([]string, error) {
	names := c.namesAtHand(ids)
	var unknown []pipeline.ID
	for i, id := range ids {
		if names[i] == "" {
			unknown = append(unknown, id)
		}
	}
	if len(unknown) == 0 {
		return names, nil
	}
	texts, err := c.store.ReadNames(ctx, unknown)
	if err != nil {
		return nil, fmt.Errorf("read id texts: %w", err)
	}
	for i, id := range ids {
		if names[i] == "" {
			if names[i], texts = texts[0], texts[1:]; names[i] != "" {
				c.names.Add(id, names[i])
			}
		}
	}
	return names, nil
}

// namesAtHand returns the texts that take no read of the store, and "" for the rest.
func (c *Client) namesAtHand(ids []pipeline.ID) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		if !id.Hashed() {
			names[i] = strconv.FormatUint(uint64(id), 10)
		} else if names[i], _ = c.names.Get(id); names[i] == "" {
			names[i], _ = c.elements.Get(id)
		}
	}
	return names
}
