package featureclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

const (
	negativeEntity = User + "+" + Item
	negativeName   = "negative_events"
)

// NegativeCounter returns the counter negative_events, of the times that a user took one of
// these actions on an item. If a schema has it, [RecentList] leaves out the items that the
// user has ever taken such an action on, so that nothing is recommended because of them.
func NegativeCounter(actions ...string) Counter {
	return Counter{Name: negativeName, Entity: negativeEntity, Actions: actions}
}

// dropNegative takes the items that a user has rejected out of the recent lists among lists.
func (c *Client) dropNegative(ctx context.Context, names []string, lists [][]Entry) error {
	if c.counters[feature{negativeEntity, negativeName}] == nil {
		return nil
	}
	for i, list := range lists {
		user, isRecent := strings.CutPrefix(names[i], ranking.RecentPrefix)
		if !isRecent || len(list) == 0 {
			continue
		}
		userID, pairs := pipeline.IDOf(user), make([]pipeline.ID, len(list))
		for j, e := range list {
			pairs[j] = PairID(userID, e.ID)
		}
		// The counter is for all time, so the time of the latest event serves as well as any.
		counts, at := pipeline.Data{Name: negativeName, Type: pipeline.TypeFloat}, time.Unix(int64(list[0].Score), 0)
		if err := c.Read(ctx, negativeEntity, pairs, at, &counts); err != nil && !errors.Is(err, ErrPartial) {
			return fmt.Errorf("read the negative events of a recent list: %w", err)
		}
		lists[i] = make([]Entry, 0, len(list)) // The list that was read is shared.
		for j, e := range list {
			if counts.Floats[j] == 0 { // An item whose count is missing may have been rejected.
				lists[i] = append(lists[i], e)
			}
		}
	}
	return nil
}
