package dedupclient

import (
	"context"
	"time"
)

// A Span is the rows of one of a user's histories from a time up to, but not including, another.
type Span struct {
	User     string
	Kind     Kind
	From, To time.Time
}

// SpanOf returns the span of any row that [AppendRows] may have put a view in.
func SpanOf(user string, kind Kind, millis int64) Span {
	from := time.UnixMilli(millis).Truncate(rowPeriod(kind))
	return Span{User: user, Kind: kind, From: from, To: from.Add(rowPeriod(kind))}
}

// A Pruner is a [Store] that can delete rows by when they were written. With one, a writer takes
// back the views and signals of an action that has changed its meaning, while it writes the new
// ones and feeds go on reading. The store in package scylla is one.
type Pruner interface {
	// MarkHistory returns a mark that comes after every earlier write, and before every later one.
	MarkHistory(ctx context.Context) (mark int64, err error)
	// PruneHistory deletes those rows in the spans that were written before a mark. It is safe to repeat.
	PruneHistory(ctx context.Context, spans []Span, mark int64) error
}

// Pruner returns the client's store if that is a [Pruner], and otherwise nil.
func (c *Client) Pruner() Pruner {
	pruner, _ := c.store.(Pruner)
	return pruner
}
