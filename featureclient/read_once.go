package featureclient

import (
	"context"
	"time"

	"github.com/winnowfeed/winnow/pipeline"
)

// ReadOnce is [Client.Read] for a pass over more ids than the cache should hold, such as the whole
// catalogue. It asks the store, one batch at a time, and leaves the cache to the requests. A client
// on a [ColumnReader] has no cache, and passes the read on as usual.
func (c *Client) ReadOnce(ctx context.Context, entity string, ids []pipeline.ID, at time.Time, into ...*pipeline.Data) error {
	if _, remote := c.store.(ColumnReader); remote {
		return c.Read(ctx, entity, ids, at, into...)
	}
	v, err := c.viewOf(ctx, entity, into)
	if err != nil {
		return err
	}
	rows := make([]*row, 0, len(ids))
	for from := 0; from < len(ids); from += loadSize {
		batch := &load{view: v, at: at, ids: ids[from:min(from+loadSize, len(ids))]}
		limited, cancel := context.WithTimeout(ctx, loadTimeout)
		err := c.fill(limited, batch)
		cancel()
		if err != nil {
			return err
		}
		rows = append(rows, batch.rows...)
	}
	for _, d := range into {
		d.Unread = nil
	}
	scatter(rows, into)
	return nil
}
